"""`unsourced_argument`: an id passed to a write that nothing before it gave."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from auditcore._graph.field_values import WITHHELD, Field, fields
from auditcore._graph.matching import could_see, is_turn
from auditcore._model.trace import Step, Trace
from auditcore._model.values import find_withheld
from auditcore._rank.results import Finding
from auditcore._rank.tool_uses import ONE_TIME, ToolUse, argument_words

_Pieces = tuple[str, ...]
_PIECE = re.compile(r"\\[nrt]|([a-z\d]+)", re.ASCII)
_DIGITS = re.compile(r"\d+", re.ASCII)
# The caller is meant to make these up.
_FRESH = ONE_TIME | {"password"}


def unsourced_argument(trace: Trace, calls: Mapping[int, ToolUse]) -> Iterator[Finding]:
    if not _shows_its_start(trace):
        return
    open_ids = {call.step.idx: ids for call in _by_a_model(trace, calls) if (ids := _untraced(call))}
    if not open_ids:
        return
    seen = _Sightings({_pieces(field.text) for ids in open_ids.values() for field in ids})
    carriers = _around(trace, {*calls, *(call.step.turn for call in calls.values())})
    seen.note([trace.system, trace.input, trace.labels], None)
    for step in trace.steps:
        for field in open_ids.get(step.idx, ()):
            if not seen.before(_pieces(field.text), step):
                seen.forget_carried(_pieces(field.text))
                evidence = f"{field.text} appears in no earlier message or result"
                yield Finding("unsourced_argument", step.idx, step.name, evidence, field.path)
        if step.kind == "node":
            seen.note(step.args, step)
            if step.idx in carriers:
                continue
        if _hides(step.result) or _lacks_result(step, trace):
            return  # From here on, an id may have come from what we cannot see.
        if step.status == "ok":
            seen.note(step.result, step)
        else:
            echoes = {_pieces(field.text) for field in fields(step.args)}
            seen.note([step.result, step.error], step, but=echoes)


def _by_a_model(trace: Trace, calls: Mapping[int, ToolUse]) -> Iterator[ToolUse]:
    """In our own log, a call with no model turn beside it got its arguments from the program."""
    with_turns = {step.parent for step in trace.steps if is_turn(step)}
    for call in calls.values():
        if trace.format != "auditcore" or call.step.turn is not None or call.step.parent in with_turns:
            yield call


def _around(trace: Trace, inner: set[int | None]) -> set[int | None]:
    """The steps that hold any of these. Their results only carry along what happened inside."""
    around: set[int | None] = set()
    for step in reversed(trace.steps):
        if step.idx in inner or step.idx in around:
            around.add(step.parent)
    return around


def _shows_its_start(trace: Trace) -> bool:
    """Whether we can see what the run was told. A program's own variables, for one, are not in its trace."""
    told = [trace.system, trace.input, *(step.result for step in trace.steps if step.kind == "message")]
    is_part = trace.attrs.get("continues") or trace.attrs.get("abridged")
    return not is_part and any(told) and not _hides(told[:2])


def _hides(content: Any) -> bool:
    withheld = find_withheld(content)
    return withheld is not None and withheld.reason != "redacted"


def _lacks_result(step: Step, trace: Trace) -> bool:
    """In our own log, None is what the tool returned. Elsewhere it means that the result was not kept."""
    is_empty = step.kind == "tool_call" and step.status == "ok" and step.result is None
    return is_empty and trace.format != "auditcore"


def _untraced(call: ToolUse) -> list[Field]:
    if call.effect != "write":
        return []
    traced = {(edge.target_path, edge.value) for edge in call.step.deps if edge.src_idx != call.step.turn}
    return [
        field
        for field in call.ids
        if (f"args.{field.path}", field.text) not in traced
        and not field.text.startswith(WITHHELD)
        and _pieces(field.text)
        and _FRESH.isdisjoint(argument_words(field.path))
    ]


def _pieces(text: str) -> _Pieces:
    return tuple(filter(None, _PIECE.findall(text.lower())))


class _Sightings:
    """The first step to show each of the wanted ids, in whatever case and punctuation."""

    def __init__(self, wanted: set[_Pieces]) -> None:
        self._wanted = wanted
        self._lengths: dict[str, set[int]] = {}
        for pieces in wanted:
            self._lengths.setdefault(pieces[0], set()).add(len(pieces))
        self._first: dict[_Pieces, Step | None] = {}

    def note(self, content: Any, step: Step | None, but: set[_Pieces] | None = None) -> None:
        text = " ".join(field.text for field in fields(content))
        pieces = _pieces(text)
        shown = {pieces[at : at + n] for at, piece in enumerate(pieces) for n in self._lengths.get(piece, ())}
        shown.update((digits,) for digits in _DIGITS.findall(text))
        for found in (shown & self._wanted).difference(but or ()):
            self._first.setdefault(found, step)

    def before(self, pieces: _Pieces, step: Step) -> bool:
        if pieces not in self._first:
            return False
        source = self._first[pieces]
        decided = step.idx if step.turn is None else step.turn
        return source is None or (source.idx < decided and could_see(step, source))

    def forget_carried(self, pieces: _Pieces) -> None:
        """A node that carried a made-up id to its call is no source for the next try."""
        if (source := self._first.get(pieces)) and source.kind == "node":
            del self._first[pieces]
