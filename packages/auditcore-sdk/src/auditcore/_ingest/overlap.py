"""Runs that were found in different places of one document must be different runs."""

from collections.abc import Iterator
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

from auditcore._ingest.documents import Path, where
from auditcore._ingest.fields import records, sequence, word
from auditcore._model.errors import InputError
from auditcore._model.trace import Step, Trace

_RANDOM_ID = 12
"""A call id of this length was drawn by a provider, and not counted by a script."""


class Found(NamedTuple):
    path: Path
    trace: Trace
    in_pieces: bool = False
    """Its format spreads a run over many records, which the run's id ties together."""
    keys: frozenset[str] = frozenset()
    """Those of the record that it was read from."""


def check_apart(found: list[Found]) -> None:
    if len({run.path for run in found}) < 2:
        return
    for one, other, cause in (*_repeats(found), *_pieces(found)):
        if one.path != other.path:
            raise InputError(
                f"{where(one.path)} and {where(other.path)} seem to be {cause}, "
                "in a format that is not known; give each conversation once, whole"
            )


def check_no_tree(items: list[Any]) -> None:
    """Records that name each other as parents are the spans of a run, not runs."""
    bodies = records(items)
    parents = {
        word(parent)
        for body in bodies
        for key, value in body.items()
        if "parent" in str(key).lower()
        for parent in sequence(value) or [value]
    }
    ids = {word(body.get(key)) for body in bodies for key in ("id", "span_id", "spanId", "run_id")}
    if (parents & ids) - {None}:
        raise InputError(
            "this seems to be a tree of spans, in a format that is not known; export it as OTLP JSON"
        )


def _repeats(found: list[Found]) -> Iterator[tuple[Found, Found, str]]:
    calling = [run for run in found if run.trace.tool_calls]
    prefixes = [
        list(accumulate(map(_outline, run.trace.steps), lambda a, b: hash((a, b)))) for run in calling
    ]
    whole: dict[int, Found] = {}
    for run, marks in zip(calling, prefixes, strict=True):
        if not _are_siblings(same := whole.setdefault(marks[-1], run), run):
            yield same, run, "two copies of one run"
    for run, marks in zip(calling, prefixes, strict=True):
        for mark in marks[:-1]:
            if (start := whole.get(mark)) and _is_snapshot(start, run):
                yield start, run, "one conversation at two moments, as in a log of model calls"


def _outline(step: Step) -> int:
    said = repr(step.args if step.kind == "tool_call" else step.result)
    return hash((step.kind, step.name, step.call_id, said))


def _are_siblings(one: Found, other: Found) -> bool:
    """Repeats of a scripted run are equal too, but stand side by side in a list or a table."""
    differing = [(a, b) for a, b in zip(one.path, other.path, strict=False) if a != b]
    if differing and isinstance(differing[0][0], int):
        return True
    return len(one.path) == len(other.path) and len(differing) < 2 and one.keys == other.keys


def _is_snapshot(start: Found, longer: Found) -> bool:
    """A repeat of a task may stop where another went on, but then it is named or judged, or all but done."""
    if start.trace.task is not None or start.trace.passed is not None:
        return False
    # Each record of a log of model calls may have an id too, but there the provider's call ids recur.
    if start.trace.id not in ("", longer.trace.id, *start.path) and _are_siblings(start, longer):
        return any(len(call.call_id or "") >= _RANDOM_ID for call in start.trace.tool_calls)
    rest = longer.trace.steps[len(start.trace.steps) :]
    return (
        len(rest) > 1 or "no_result" in start.trace.steps[-1].node_attrs or not _are_siblings(start, longer)
    )


def _pieces(found: list[Found]) -> Iterator[tuple[Found, Found, str]]:
    cause = "pieces of one run"
    named: dict[str, Found] = {}
    unanswered: dict[str | None, Found] = {}
    for run in found:
        same = named.setdefault(run.trace.id, run) if run.in_pieces and run.trace.id else run
        if same is not run and list(map(_outline, same.trace.steps)) != list(map(_outline, run.trace.steps)):
            yield same, run, cause
        unanswered |= {
            call.call_id or call.name: run for call in run.trace.tool_calls if "no_result" in call.node_attrs
        }
    for run in found:
        for call in run.trace.tool_calls:
            if "no_call" in call.node_attrs and (asking := unanswered.get(call.call_id or call.name)):
                yield asking, run, cause
    for question, answer in pairwise(found):
        asked, answered = ({step.kind for step in run.trace.steps} for run in (question, answer))
        if asked == {"message"} and answered and "message" not in answered:
            yield question, answer, cause
