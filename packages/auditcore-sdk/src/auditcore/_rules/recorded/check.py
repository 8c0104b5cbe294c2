"""Judging recorded runs by a rule file: what `auditcore check`, suites and tests call."""

import heapq
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress

from auditcore._model.errors import suggestion
from auditcore._model.trace import Step, Trace, agent_calls
from auditcore._rules.contributions import argument
from auditcore._rules.recorded.conversation import Conversation, Totals
from auditcore._rules.recorded.findings import Check, Finding, Tally
from auditcore._rules.recorded.replay import JudgedCall, RunReplay
from auditcore._rules.ruleset import RELIES_ON, Rules, Sourced
from auditcore._rules.values import Missing, Unknown


def check_trace(rules: Rules, trace: Trace, earlier: Sequence[Trace] = ()) -> Check:
    """Judge one run. `earlier` are the runs before it in its conversation. A test asks `fails_a_test`."""
    return check_traces(rules, [trace], earlier)


def check_traces(rules: Rules, traces: Sequence[Trace], context: Sequence[Trace] = ()) -> Check:
    """Judge every call of `traces`. Other runs in `context` count as history, and are not reported.

    Runs go by their times. Those that have none go in the order of `context`, and then of `traces`.
    """
    check = Check(rules.source, rules.digest, {trace.id: trace.passed for trace in traces})
    tallies = {name: Tally(name) for name in (*(rule.name for rule in rules.rules), RELIES_ON)}
    sourced = {
        (rule.name, name)
        for rule in rules.rules
        if isinstance(rule.test, Sourced)
        for name in rule.test.arguments
    }
    chosen = {trace.id: trace for trace in traces}
    in_context = {trace.id for trace in context}
    runs = [chosen.get(t.id, t) if t.id else t for t in context]
    runs += [trace for trace in traces if not (trace.id and trace.id in in_context)]
    reported = set(map(id, traces))
    for place, call in judged_calls(rules, runs):
        if id(runs[place]) in reported:
            _count(check, tallies, runs[place], call)
            sourced -= {pair for pair in sourced if _has_argument(call, *pair)}
    order = {run: place for place, run in enumerate(check.runs)}
    for findings in (check.violations, check.unknown):
        findings.sort(key=lambda finding: (order[finding.run], finding.step))
    check.rules = [t for t in tallies.values() if t.name != RELIES_ON or t.violations or t.unknown]
    called = {step.name for trace in runs for step in agent_calls(trace) if step.name}
    check.notes = [_uncalled(name, called) for name in rules.unmatched(called)]
    check.notes += [
        f"No call that {rule!r} applied to has the argument {name!r}."
        for rule, name in sorted(sourced)
        if tallies[rule].applied
    ]
    return check


def judged_calls(rules: Rules, runs: Sequence[Trace]) -> Iterator[tuple[int, JudgedCall]]:
    """The steps of all runs are merged by time, because runs that overlap share their limits."""
    names = [trace.conversation or place for place, trace in enumerate(runs)]
    steps_left = Counter[str | int]()
    for name, trace in zip(names, runs, strict=True):
        steps_left[name] += len(trace.steps)
    conversations: dict[str | int, Conversation] = {}
    replays: dict[int, RunReplay] = {}
    totals = Totals()
    merged = heapq.merge(
        *(_timed(place, trace) for place, trace in enumerate(runs)), key=lambda row: row[0] or 0
    )
    for position, (now, place, step) in enumerate(merged):
        name, trace = names[place], runs[place]
        if place not in replays:
            replays[place] = RunReplay(rules, trace, conversations.setdefault(name, Conversation()), totals)
        if call := replays[place].take(step, position, now):
            yield place, call
        steps_left[name] -= 1
        if step is trace.steps[-1]:
            del replays[place]
        if not steps_left[name]:
            del conversations[name]


def _timed(place: int, trace: Trace) -> Iterator[tuple[float | None, int, Step]]:
    """A step with no time has that of the step before it."""
    now = trace.started_at
    for step in trace.steps:
        now = (step.guard.at if step.guard else step.started_at) or now
        yield now, place, step


def _count(check: Check, tallies: dict[str, Tally], trace: Trace, call: JudgedCall) -> None:
    check.calls += 1
    for result in call.results:
        tally, failed = tallies[result.rule], result.status == "failed"
        tally.applied += 1
        tally.violations += failed
        tally.unknown += result.status == "unknown"
        if trace.passed is not None:
            share = tally.in_passed_runs if trace.passed else tally.in_failed_runs
            share.applied += 1
            share.violations += failed
        if outcome := result.effect:
            # A `review` test that failed has weighed the approvals already, and found them too few.
            approved = call.approved and not (failed and result.reviewers)
            step = call.step
            finding = Finding(
                trace.id, step.idx, step.name or "", result.rule, outcome, result.reason, call.ran, approved
            )
            (check.violations if failed else check.unknown).append(finding)


def _has_argument(call: JudgedCall, rule: str, name: str) -> bool:
    if not any(result.rule == rule for result in call.results):
        return False
    with suppress(Unknown):
        try:
            argument(call.args, name)
        except Missing:
            return False
    return True


def _uncalled(name: str, called: set[str]) -> str:
    advice = suggestion(name, called)
    return f"No call matches {name!r}" + (f"; {advice}" if advice.endswith("?") else ".")
