"""Whether each tool reads or writes."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from auditcore._learn.calls import LOOK_BACK, Call, Recordings, identifiers
from auditcore._learn.paths import Path, fields, is_single
from auditcore._model.effects import Effects, name_words
from auditcore._model.settings import settings
from auditcore._model.trace import Effect
from auditcore._rules.ruleset import matches

_RUNNERS = frozenset({"eval", "exec", "execute", "run"})
_CLOCK_WORDS = frozenset({"at", "time", "timestamp", "etag", "request", "trace", "latency", "elapsed"})


class Kind(NamedTuple):
    effect: Effect | None
    why: str
    changes: str | None = None
    """The tool that returns the record which this one changes."""


@dataclass
class _Signs:
    changed: Counter[str] = field(default_factory=Counter)
    """By the tool that had returned the record."""
    unchanged: int = 0


def kinds(recordings: Recordings) -> dict[str, Kind]:
    """By its declaration, else by what it did to a record, else by the verb in its name."""
    effects, signs = Effects(), _signs(recordings)
    changers = {
        tool: found.changed.most_common(1)[0][0]
        for tool, found in signs.items()
        if found.changed.total() > max(found.unchanged, 1 if effects.of_tool(tool) != "write" else 0)
    }
    originals = {reader for tool in changers for reader in signs[tool].changed}
    found = {}
    for tool, calls in recordings.successes.items():
        declared = next((call.step.effect for call in reversed(calls) if call.step.effect), None)
        if declared:
            found[tool] = Kind(declared, "it is declared", changers.get(tool))
        elif tool in changers:
            found[tool] = Kind("write", "it changes a record", changers[tool])
        elif (named := effects.of_tool(tool)) == "read" and _runs_anything(tool):
            found[tool] = Kind(None, "")
        elif named:
            found[tool] = Kind(named, "by its name")
        elif tool in originals and {path for call in calls for path in call.given} <= set(identifiers(calls)):
            found[tool] = Kind("read", "it returns a record that others change")
        else:
            found[tool] = Kind(None, "")
    return found


def _runs_anything(tool: str) -> bool:
    """`execute_query` may well write, unless the settings say that it reads."""
    return not _RUNNERS.isdisjoint(name_words(tool)[:1]) and not matches(tool, settings().reads)


def changed_fields(before: Any, after: Any) -> set[Path]:
    old, new = fields(before), fields(after)
    return {path for path, value in old.items() if not isinstance(value, dict) and new.get(path) != value}


def _signs(recordings: Recordings) -> dict[str, _Signs]:
    """Follows each record by its id. A change is put down to the one other tool that had the id."""
    ids = {tool: list(filter(is_single, identifiers(calls))) for tool, calls in recordings.successes.items()}
    signs: dict[str, _Signs] = defaultdict(_Signs)
    for calls in recordings.conversations.values():
        histories: dict[str, list[Call]] = defaultdict(list)
        for call in calls:
            for name in () if call.failed else sorted({v for p in ids[call.tool] for v in call.spelt(p)}):
                _compare(call, histories[name][-LOOK_BACK:], signs)
                histories[name].append(call)
    return signs


def _compare(call: Call, history: list[Call], signs: dict[str, _Signs]) -> None:
    versions = [at for at, other in enumerate(history) if _same_shape(other.result, call.result)]
    if not versions:
        return
    first, last = history[versions[0]], history[versions[-1]]
    between = {other.tool for other in history[versions[-1] + 1 :]}
    suspects = between if call.tool == first.tool else {call.tool}
    if len(suspects) != 1 or (between and call.tool != first.tool):
        return
    found = signs[suspects.pop()]
    changes = changed_fields(last.result, call.result)
    if any(_CLOCK_WORDS.isdisjoint(name_words(path[-1])) for path in changes if path):
        found.changed[first.tool] += 1
    else:
        found.unchanged += 1


def _same_shape(record: Any, later: Any) -> bool:
    if not (isinstance(record, dict) and isinstance(later, dict)):
        return False
    shared = len(record.keys() & later.keys())
    return shared >= 2 and shared >= 0.75 * len(record)
