"""`unsourced_argument` and `unsourced_id`: an id that nothing gave, in a write or in a reply."""

import re
from collections.abc import Iterator, Mapping
from itertools import groupby
from typing import Any

from auditcore._graph.field_values import WITHHELD, Field, fields
from auditcore._graph.matching import could_see
from auditcore._model.trace import Step, Trace, is_turn
from auditcore._rank.checks.sight import is_hidden, replies, shows_its_start
from auditcore._rank.results import Finding
from auditcore._rank.tool_uses import ONE_TIME, ToolUse, argument_words, has_id_shape

_Pieces = tuple[str, ...]
_PIECE = re.compile(r"\\[nrt]|([a-z\d]+)", re.ASCII)
_DIGITS = re.compile(r"\d+", re.ASCII)
# The caller is meant to make these up.
_FRESH = ONE_TIME | {"password"}
_QUOTED_ID = re.compile(
    r"\b(?:id|number|reference|confirmation(?: code)?|ticket|order|booking|reservation|case|invoice)"
    r"(?: is)?[ :*`#(\"']{1,8}((?=(?:[a-z_-]{0,30}\d){3})[a-z\d][\w-]{3,60}[a-z\d])(?![\w-]|[.,]\d)",
    re.IGNORECASE | re.ASCII,
)
_EXAMPLE = re.compile(r"\b(?:e\.g|example|for instance|such as|like|format|starts? with)", re.IGNORECASE)


def unsourced_argument(trace: Trace, calls: Mapping[int, ToolUse]) -> Iterator[Finding]:
    open_ids = {call.step.idx: ids for call in _by_a_model(trace, calls) if (ids := _untraced(call))}
    for step, field in _unseen(trace, calls, open_ids):
        evidence = f"{field.text} appears in no earlier message or result"
        yield Finding("unsourced_argument", step.idx, step.name, evidence, field.path)


def unsourced_id(trace: Trace, calls: Mapping[int, ToolUse]) -> Iterator[Finding]:
    told = replies(trace, calls) if calls else ()
    open_ids = {step.idx: ids for step in trace.steps if step.idx in told and (ids := _quoted(step.result))}
    for idx, unseen in groupby(_unseen(trace, calls, open_ids), lambda pair: pair[0].idx):
        first, *more = (field.text for _, field in unseen)
        quoted = f"{first} and {len(more):,} more, which appear" if more else f"{first}, which appears"
        yield Finding("unsourced_id", idx, None, f"quotes {quoted} in no earlier message or result")


def _quoted(text: str) -> list[Field]:
    """What a reply calls an id or a number, unless it gives it as an example of one."""
    found = (
        match[1]
        for match in _QUOTED_ID.finditer(text)
        if not _EXAMPLE.search(text[max(0, match.start() - 60) : match.start()])
        and (has_id_shape(match[1]) or (match[1].isdigit() and not match[0].lower().startswith("number")))
    )
    return [Field("", quoted) for quoted in dict.fromkeys(found)]


def _unseen(
    trace: Trace, calls: Mapping[int, ToolUse], open_ids: Mapping[int, list[Field]]
) -> Iterator[tuple[Step, Field]]:
    """Those of each step's ids that nothing before the step showed."""
    if not open_ids or not shows_its_start(trace):
        return
    seen = _Sightings({_pieces(field.text) for ids in open_ids.values() for field in ids})
    carriers = _around(trace, {*calls, *(call.step.turn for call in calls.values())})
    seen.note([trace.system, trace.input, trace.labels], None)
    for step in trace.steps:
        for field in open_ids.get(step.idx, ()):
            if not seen.before(_pieces(field.text), step):
                seen.forget_carried(_pieces(field.text))
                yield step, field
        if step.kind == "node":
            seen.note(step.args, step)
            if step.idx in carriers:
                continue
        if is_hidden(step, trace):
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
