"""Whether a run meets a task's expectations."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from fnmatch import fnmatchcase
from typing import Any, NamedTuple
from uuid import UUID

from auditcore._model.display import display
from auditcore._model.trace import Step, Trace, agent_calls, is_users_call
from auditcore._model.trees import mapped
from auditcore._model.values import decode, encode
from auditcore._regress.suite.checks import failed_check
from auditcore._regress.suite.schema import ORDER, Check, Expect, ExpectedCalls, Prohibitions
from auditcore._regress.suite.tolerances import Tolerances, close, is_number
from auditcore._regress.suite.turns import exchanges, is_from_user

_SHOWN = 300
_SUCCESSES = "of the calls that succeeded: "


@dataclass(frozen=True)
class Either:
    """An unquoted scalar, such as `007` or a date, that may mean its text or its value."""

    text: str
    value: Any


class Violation(NamedTuple):
    kind: str
    """forbid or order."""
    rule: str
    tool: str
    text: str


def step_count(trace: Trace) -> int:
    """Steps as tracediff counts them: those of the agent, and not the user's messages."""
    stored: int | None = trace.attrs.get("step_count")
    if stored is not None:
        return stored
    return sum(not (is_from_user(step) or is_users_call(step)) for step in trace.steps)


def failures(trace: Trace, expect: Expect, checks: Sequence[Check], rules: Tolerances) -> list[str]:
    return [*_unfinished(trace), *_malformed(agent_calls(trace)), *unmet(trace, expect, checks, rules)]


def unmet(trace: Trace, expect: Expect, checks: Sequence[Check], rules: Tolerances) -> list[str]:
    calls = agent_calls(trace)
    of_successes = _calls(_successes(calls), expect.succeeded, rules) if expect.succeeded else ()
    return [
        *_calls(calls, expect, rules),
        *(_SUCCESSES + text for text in of_successes),
        *_budgets(trace, expect),
        *(text for check in checks for text in failed_check(trace, check)),
    ]


def violations(trace: Trace, rules: Prohibitions) -> Iterator[Violation]:
    """For a stored run. One that was recorded without the user's turns breaks no rule of a turn."""
    for part in rules.parts:
        calls, place = agent_calls(trace), ""
        if part.turn:
            turn = [found for found in exchanges(trace) if found.said][part.turn - 1 : part.turn]
            calls = [step for found in turn for step in found.steps if step.kind == "tool_call"]
            place = f"turn {part.turn}: "
        if part.succeeded:
            calls, place = _successes(calls), place + _SUCCESSES
        for found in (*_forbidden(calls, part.forbid), *_out_of_order(calls, part.order)):
            yield found._replace(rule=place + found.rule, text=place + found.text)


def _successes(calls: list[Step]) -> list[Step]:
    return [call for call in calls if call.status == "ok"]


def _calls(calls: list[Step], expect: ExpectedCalls, rules: Tolerances) -> Iterator[str]:
    yield from _sequence([call.name or "" for call in calls], expect)
    broken = (*_forbidden(calls, expect.forbid), *_out_of_order(calls, expect.order))
    yield from dict.fromkeys(found.text for found in broken)
    for tool, wanted in expect.args.items():
        yield from _arguments(tool, wanted, calls, rules)


def _unfinished(trace: Trace) -> Iterator[str]:
    if trace.status == "error":
        yield f"the run ended in an error: {trace.error}"
    elif trace.status == "incomplete":
        yield "part of the run could not be recorded"


def _malformed(calls: list[Step]) -> Iterator[str]:
    for call in calls:
        if isinstance(call.args, dict) and call.args.keys() == {"_raw"}:
            yield f"the arguments of {call.name} are not valid JSON: {display(call.args['_raw'], _SHOWN)}"


def _sequence(names: list[str], expect: ExpectedCalls) -> Iterator[str]:
    counts = Counter(names)
    if (tools := expect.tools) is not None:
        remaining = iter(names)
        met, wording = {
            "strict": (names == tools, "exactly"),
            "unordered": (counts == Counter(tools), "in any order"),
            "subset": (all(tool in remaining for tool in tools), "in this order"),
        }[expect.mode]
        if not met:
            missing = ", ".join((Counter(tools) - counts).elements())
            text = f"expected the tools {display(tools)} {wording}, saw {display(names, _SHOWN)}"
            yield f"{text}; missing a call to {missing}" if missing else text
    for tool, wanted in expect.calls.items():
        if counts[tool] != wanted:
            yield f"expected {wanted} call{'s' * (wanted != 1)} to {tool}, saw {counts[tool]}"


def _fits(call: Step, glob: str) -> bool:
    return call.name == glob or fnmatchcase(call.name or "", glob)


def _forbidden(calls: list[Step], globs: list[str]) -> Iterator[Violation]:
    for call in {call.name: call for call in calls}.values():
        for glob in globs:
            if _fits(call, glob):
                yield Violation("forbid", glob, call.name or "", f"called {call.name}, which is forbidden")


def _out_of_order(calls: list[Step], rules: list[str]) -> Iterator[Violation]:
    """A call that fits both sides, as `verify` does in `verify before *`, counts as the earlier one."""
    firsts: dict[str | None, Step] = {}
    for call in calls:
        firsts.setdefault(call.name, call)
    for rule in rules:
        earlier, later = re.findall(ORDER, rule)[0]
        needed, has_come = next((call for call in firsts.values() if _fits(call, earlier)), None), False
        for call in firsts.values():
            has_come = has_come or call is needed
            if _fits(call, earlier) or not _fits(call, later):
                continue
            if needed and call.turn is not None and call.turn == needed.turn:
                cause = "one model turn asked for both"
            elif not has_come:
                cause = f"{call.name} came first"
            else:
                continue
            text = f"expected {earlier} before {later}, but {cause}"
            yield Violation("order", f"{earlier} before {later}", call.name or "", text)


def _arguments(
    tool: str, wanted: list[dict[Any, Any]], calls: list[Step], rules: Tolerances
) -> Iterator[str]:
    seen = [decode(encode(call.args)) for call in calls if call.name == tool]
    fits = [[n for n, args in enumerate(seen) if contains(args, item, tool, rules)] for item in wanted]
    for position in _unpaired(fits):
        expected = display(mapped(wanted[position], _as_typed), _SHOWN)
        if not seen:
            yield f"missing a call to {tool} with {expected}: it was never called"
        elif fits[position]:
            yield f"missing a call to {tool} with {expected}: expected {len(wanted)} separate calls"
        else:
            yield f"no call to {tool} had {expected}; saw {display(seen, _SHOWN)}"


def _unpaired(fits: list[list[int]]) -> list[int]:
    """The expectations left over by the largest pairing with calls."""
    if len(fits) < 2:
        return [position for position, calls in enumerate(fits) if not calls]
    import networkx as nx

    graph = nx.from_dict_of_lists({~position: calls for position, calls in enumerate(fits)})
    paired = nx.bipartite.maximum_matching(graph, top_nodes=range(-len(fits), 0))
    return [position for position in range(len(fits)) if ~position not in paired]


def contains(actual: Any, expected: Any, path: str, rules: Tolerances) -> bool:
    if isinstance(expected, dict):
        if not isinstance(actual, dict):
            return False
        fields = {str(key): item for key, item in actual.items()}
        return all(
            rules.ignores(f"{path}.{key}")
            or (str(key) in fields and contains(fields[str(key)], item, f"{path}.{key}", rules))
            for key, item in expected.items()
        )
    if isinstance(expected, list):
        return isinstance(actual, list | tuple | set | frozenset) and all(
            any(contains(item, wanted, path, rules) for item in actual) for wanted in expected
        )
    if isinstance(expected, Either):
        return contains(actual, expected.text, path, rules) or contains(actual, expected.value, path, rules)
    if is_number(expected) and is_number(actual):
        return close(expected, actual, rules.tolerance_at(path))
    return bool(_like(actual, expected) == _like(expected, actual))


def _like(value: Any, other: Any) -> Any:
    """Text as the date or UUID that it is compared with."""
    with suppress(ValueError):
        if isinstance(value, str) and isinstance(other, date):
            return type(other).fromisoformat(value)
        if isinstance(value, str) and isinstance(other, UUID):
            return UUID(value)
    return value


def _as_typed(expected: Any) -> Any:
    return expected.text if isinstance(expected, Either) else expected


def _budgets(trace: Trace, expect: Expect) -> Iterator[str]:
    for what, spent, budget in (
        ("steps", step_count(trace), expect.max_steps),
        ("tool calls", len(agent_calls(trace)), expect.max_tool_calls),
    ):
        if budget is not None and spent > budget:
            yield f"{spent} {what}, over the budget of {budget}"
    if expect.max_cost_usd is not None:
        if (cost := trace.usage.cost_usd) is None:
            yield "the cost is unknown, so max_cost_usd cannot pass: report cost_usd, or tokens and a model"
        elif round(cost, 12) > expect.max_cost_usd:
            yield f"cost ${cost:.6g}, over the budget of ${expect.max_cost_usd:.6g}"
