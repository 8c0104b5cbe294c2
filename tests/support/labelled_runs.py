"""The failed runs whose root causes the AgentRx authors labelled, and rankings to compare on them."""

import json
import math
import zlib

import auditcore
from auditcore._model.effects import Effects


def retail(traces):
    """Each run, with the steps of its labelled message: a user message, or a turn and the calls in it."""
    labels = json.loads((traces / "tau-bench/retail-failed-labels.json").read_text("utf-8"))
    roots = {}
    for entry in labels:
        root = next(f for f in entry["failures"] if f["failure_id"] == entry["root_cause"]["failure_id"])
        roots[str(entry["trajectory_id"])] = root["step_number"] - 1
    for run in auditcore.runs(traces / "tau-bench/retail-failed.json"):
        own = {step.idx for step in run.steps if step.node_attrs["message"] == roots[run.task]}
        yield run, own | {step.idx for step in run.steps if step.turn in own}


def other_retail_runs(traces):
    """Two other models' runs of the same tasks."""
    return [run for name in SPLIT_BY_CUSTOMER[2:] for run in auditcore.runs(traces / name)]


def magentic(traces):
    roots = json.loads((traces / "multi-agent/magentic-failed-labels.json").read_text("utf-8"))
    for run in auditcore.runs(traces / "multi-agent/magentic-failed.jsonl"):
        yield run, {roots[run.id]}


def rankings(report, run):
    """Each method's steps, best first. A method with no answer for a run has none."""
    effects = Effects()
    return {
        "suspects": [suspect.idx for suspect in report.suspects],
        "last step": [step.idx for step in reversed(run.steps)],
        "first write": [step.idx for step in run.steps if effects.of(step) == "write"],
        "keystone": [row.idx for row in report.ranked] if report.scored else [],
    }


def hits(labelled, top, others=()):
    """For each method, the runs with the root cause among its first `top`. Chance gets its expectation."""
    totals = {}
    for run, right in labelled:
        for method, order in rankings(auditcore.analyze_run(run, others=others), run).items():
            totals[method] = totals.get(method, 0) + (not right.isdisjoint(order[:top]))
        steps = len(run.steps)
        missed = math.comb(steps - len(right), top) / math.comb(steps, top)
        totals["random step"] = totals.get("random step", 0) + 1 - missed
    return totals


ADJUSTED_ON = ["tau-bench/gpt-4o-airline.json"]
SPLIT_BY_CUSTOMER = [
    "tau-bench/grok-4-fast-airline.json",
    "more/tau-bench/retail-agentrx.json",
    "more/tau-bench/retail-grok-4-1-reasoning.json",
    "more/tau-bench/retail-grok-4-plain.json",
]


def part(traces, held_out):
    """The runs that the checks were adjusted on, or those that they were only measured on, with their files.

    Runs of one customer resemble each other, so two customers in three are held out whole.
    """
    for name in ADJUSTED_ON + SPLIT_BY_CUSTOMER:
        bodies = json.loads((traces / name).read_text("utf-8"))
        for body, run in zip(bodies, auditcore.runs(traces / name), strict=True):
            customer = body["info"].get("task", {}).get("user_id", "")
            if held_out == (name in SPLIT_BY_CUSTOMER and zlib.crc32(customer.encode()) % 3 > 0):
                yield name, run
    for run, _ in magentic(traces):
        if held_out == (zlib.crc32(run.id.encode()) % 3 > 0):
            yield "multi-agent/magentic-failed.jsonl", run
