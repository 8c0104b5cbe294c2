"""The agent's tool calls, as plain data and by conversation."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from auditcore._ingest.calls import reports_error
from auditcore._learn.failures import ANY_TEXT, sign_of_failure
from auditcore._learn.paths import DEEPEST, Path, Scalar, is_single, names_in, scalars
from auditcore._learn.privacy import Holder
from auditcore._model.effects import delegate_of, name_words
from auditcore._model.trace import Step, Trace, agent_calls
from auditcore._rules.contributions import answer, parsed
from auditcore._rules.values import Unknown, plain, spelling

HELD = 0.98
"""The share of successful calls for which a rule must hold."""
NEARLY = 0.9
"""The share of one tool's calls for which a rule must hold, to be counted together with other tools'."""
FEW = 3
"""The conversations that one tool must bring to a rule that it shares with others."""
LOOK_BACK = 200
"""The earlier calls from which rules are guessed, so that a long conversation costs no more for each call."""
_ID_NAMES = frozenset(
    {"id", "ids", "uuid", "guid", "sku", "skus", "iban", "email", "url", "path", "filename"}
)
_ID_SHAPE = re.compile(r"(?!\d{4}-\d\d-\d\d)(?=.*[\d@])\S{2,128}")


@dataclass(eq=False)
class Call:
    """A call that ran and has an answer."""

    tool: str
    args: dict[str, Any]
    result: Any
    failed: bool
    sign: str | None
    """A CEL expression by which its result is known for a failure."""
    step: Step
    trace: Trace
    conversation: int
    place: tuple[int, int]
    """Its run's place among the runs, and its step."""
    decided: tuple[int, int]
    """The place of the model turn that asked for it."""

    @cached_property
    def given(self) -> dict[Path, list[Scalar]]:
        return {path: found for path, found in scalars(self.args).items() if is_single(path[:1])}

    @cached_property
    def listed(self) -> set[Scalar]:
        """The values in the lists and tables of its result."""
        return {
            value for path, found in scalars(self.result).items() if not is_single(path) for value in found
        }

    def holder(self, name: object, record: Any) -> Holder:
        return Holder(repr(name), record, self.trace.labels.get("subject"))

    def spelt(self, path: Path) -> list[str]:
        """The values of an argument, as a resource's name would have them."""
        return [spelling(value) for value in self.given.get(path, ())]


class Recordings:
    def __init__(self, traces: Sequence[Trace]) -> None:
        self.traces = sorted(traces, key=lambda trace: trace.started_at or 0)
        self.conversations: dict[int, list[Call]] = defaultdict(list)
        self.by_tool: dict[str, list[Call]] = defaultdict(list)
        numbers: dict[str | int, int] = {}
        for run, trace in enumerate(self.traces):
            number = numbers.setdefault(trace.conversation or run, run)
            for step in filter(_answered, agent_calls(trace)):
                call = _call(step, trace, number, run)
                self.conversations[number].append(call)
                self.by_tool[call.tool].append(call)
        for calls in self.by_tool.values():
            _mark_prose_among_records(calls)
        self.successes = {
            tool: good
            for tool, calls in sorted(self.by_tool.items())
            if (good := [call for call in calls if not call.failed])
        }

    def before(self, call: Call) -> list[Call]:
        """The successful calls whose results the model had when it decided on this one."""
        calls = self.conversations[call.conversation]
        end = bisect_left(calls, call.decided, key=lambda other: other.place)
        return [other for other in calls[max(end - LOOK_BACK, 0) : end] if not other.failed]


def conversations_of(calls: Iterable[Call]) -> int:
    return len({call.conversation for call in calls})


def identifiers(calls: Sequence[Call]) -> list[Path]:
    """The arguments that name something: by their own name, or because their values look like ids."""
    values: dict[Path, set[Scalar]] = defaultdict(set)
    for call in calls:
        for path, found in call.given.items():
            values[path].update(found)
    return sorted(path for path, found in values.items() if names_in(path) and _identifies(path, found))


def _identifies(path: Path, values: set[Scalar]) -> bool:
    if _ID_NAMES.intersection(name_words(names_in(path)[-1])[-1:]):
        return not any(isinstance(value, bool) for value in values)
    return sum(isinstance(v, str) and bool(_ID_SHAPE.fullmatch(v)) for v in values) >= 0.9 * len(values)


def data(value: Any, depth: int = DEEPEST) -> Any:
    """As rules see it, with None for what is withheld or lies too deep."""
    if type(value) is dict:
        return {str(key): data(item, depth - 1) for key, item in value.items()} if depth else None
    if type(value) in (list, tuple):
        return [data(item, depth - 1) for item in value] if depth else None
    try:
        simple = plain(value)
    except (Unknown, RecursionError):
        return None
    return data(simple, depth) if isinstance(simple, dict | list) else simple


def _answered(step: Step) -> bool:
    lost = step.node_attrs.keys() & {"erased", "no_result", "no_call"} or (step.guard and step.guard.erased)
    # In a rule file, these characters would make a list or a glob of the name.
    name = step.name or ""
    nameable = name.isprintable() and re.fullmatch(r"(?! )[^,*?\[]{1,128}(?<! )", name)
    ran = step.status in ("ok", "error", "in_doubt")
    return bool(nameable and ran and not lost and not delegate_of(step))


def _call(step: Step, trace: Trace, conversation: int, run: int) -> Call:
    args = data(step.guard.arguments if step.guard else step.args)
    result = data(parsed(answer(step.result, step.error), step.node_attrs))
    sign = sign_of_failure(result)
    failed = step.status != "ok" or "failed" in step.node_attrs or reports_error(result)
    return Call(
        step.name or "",
        args if isinstance(args, dict) and "_raw" not in args else {},
        result,
        bool(failed or sign or (step.guard and step.guard.state == "no_effect")),
        sign,
        step,
        trace,
        conversation,
        (run, step.idx),
        (run, step.idx if step.turn is None else step.turn),
    )


def _mark_prose_among_records(calls: Sequence[Call]) -> None:
    """A tool that mostly answers with a record, and now and then with a sentence, is then refusing."""
    prose = [call for call in calls if isinstance(call.result, str) and not call.sign]
    if sum(isinstance(call.result, dict) and not call.failed for call in calls) >= 3 * len(prose):
        for call in prose:
            call.failed, call.sign = True, ANY_TEXT
