"""`stale_read`: a write that rests on a read which another write had outdated."""

import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import combinations, islice

from auditcore._graph.field_values import WITHHELD, fields
from auditcore._model.display import display
from auditcore._model.effects import name_words
from auditcore._model.trace import DependencyEdge, Grade, Step
from auditcore._rank.checks.check import Check
from auditcore._rank.checks.sight import Sight
from auditcore._rank.results import Finding
from auditcore._rank.tool_uses import OVERWRITES, REVERSES, ToolUse

_Thing = str | frozenset[str] | tuple[str, ...]
"""What a call is about: a declared resource, else the ids in its arguments, else its noun and argument."""
_MOST_IDS = 16
_INDEX = re.compile(r"\[\d+\]")
_QUANTITIES = frozenset(
    ["amount", "available", "balance", "budget", "count", "quantity", "remaining", "seat", "stock", "total"]
)


class StaleRead(Check):
    def __init__(self, sight: Sight) -> None:
        super().__init__(sight)
        self._written: dict[_Thing, ToolUse] = {}
        self._shown: dict[_Thing, ToolUse] = {}

    def take(self, step: Step, call: ToolUse | None) -> Iterable[Finding]:
        if call and call.effect == "read" and step.status == "ok":
            self._shown.update(dict.fromkeys(_read(call), call))
        if not (call and call.effect == "write" and call.ran):
            return ()
        found = list(_check(call, self.sight.calls, self._written, self._shown))
        for thing in _written(call) if call.took_effect else ():
            self._written[thing] = self._shown[thing] = call
        return found


def _check(
    call: ToolUse,
    calls: Mapping[int, ToolUse],
    written: Mapping[_Thing, ToolUse],
    shown: Mapping[_Thing, ToolUse],
) -> Iterator[Finding]:
    guard = call.step.guard
    facts = guard.evidence if guard and guard.decision == "allowed" else ()
    read_again = {fact.resource for fact in facts if fact.live_at is not None}
    reported = set()
    for edge in call.step.deps:
        read = calls.get(edge.src_idx)
        if not read or read.effect != "read" or edge.grade == Grade.INFERRED or edge.src_idx in reported:
            continue
        if edge.value and edge.value.isalpha() and edge.value.istitle():
            continue  # A name in common is too weak a link to call a write stale.
        for thing in _read(read):
            write = written.get(thing)
            if not write or write.step.idx < read.step.idx or thing in read_again:
                continue
            if _outdated(edge, call, read, write, thing, shown[thing]):
                reported.add(edge.src_idx)
                yield _finding(call, edge, read, write, thing)
                break


def _read(call: ToolUse) -> list[_Thing]:
    if call.step.reads or call.subject:
        return [*call.step.reads] or [call.subject]
    named = _by_noun(call)
    return named[-1:] if len(named) <= 2 else []


def _by_noun(call: ToolUse) -> list[_Thing]:
    """The noun alone, and then with each argument."""
    arguments = islice(fields(call.step.args), _MOST_IDS)
    return [(call.noun,), *((call.noun, field.text, field.path) for field in arguments)] if call.noun else []


def _written(call: ToolUse) -> list[_Thing]:
    ids = sorted(call.subject)
    return [
        *call.step.writes,
        call.subject,
        *(frozenset([one]) for one in ids),
        *map(frozenset, combinations(ids[:_MOST_IDS], 2)),
        *_by_noun(call),
    ]


def _outdated(
    edge: DependencyEdge, call: ToolUse, read: ToolUse, write: ToolUse, thing: _Thing, latest: ToolUse
) -> bool:
    """The latest sight of the thing decides, which may be what a write returned. Else the write does."""
    if edge.value is None:
        return latest.effect != "read"
    value, path = edge.value.lower(), edge.source_path or "result"
    if latest.returns_record:
        if any(value in text for text in latest.returned):
            return False
        places = {_INDEX.sub("", field.path) for field in fields(latest.step.result, "result")}
        if _INDEX.sub("", path) in places and (latest.effect != "read" or latest.noun == read.noun):
            return True
    if value in write.passed:
        # A card can be used again and a voucher cannot. Only the refusal tells which this is.
        return call.failed and value in display(call.step.error or call.step.result).lower()
    return isinstance(thing, str) or _aims_at(write, read, path)


def _aims_at(write: ToolUse, read: ToolUse, path: str) -> bool:
    """Whether the write's name or arguments say that it changes this field of what was read."""
    field = _words(path.removeprefix("result")) or _words(read.noun)
    details = [f for f in fields(write.step.args) if f.text.lower().lstrip("#") not in read.passed]
    given = {word for detail in details for word in _words(detail.path)}
    if field & _QUANTITIES and given & _QUANTITIES:
        return True
    if (OVERWRITES | REVERSES).isdisjoint(name_words(write.step.name or "")):
        return False
    return not details or bool(field & (given | _words(write.noun)))


def _words(name: str) -> set[str]:
    return {word.removesuffix("s") for word in name_words(name)} - {"id"}


def _finding(call: ToolUse, edge: DependencyEdge, read: ToolUse, write: ToolUse, thing: _Thing) -> Finding:
    if isinstance(thing, tuple):
        name = f"the {thing[0]}" + "".join(
            f" ({text})" for text in thing[1:2] if not text.startswith(WITHHELD)
        )
    else:
        name = thing if isinstance(thing, str) else " and ".join(read.spelt_ids)
    used = f"uses {edge.value} from" if edge.value else "rests on"
    return Finding(
        "stale_read",
        call.step.idx,
        call.step.name,
        f"{used} {read.place}, but {write.place} had changed {name} since",
        edge.target_path and edge.target_path.removeprefix("args."),
        (read.step.idx, write.step.idx),
    )
