"""The failed runs whose root causes the AgentRx authors labelled, and rankings to compare on them."""

import json
import math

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


def hits(labelled, top):
    """For each method, the runs with the root cause among its first `top`. Chance gets its expectation."""
    totals = {}
    for run, right in labelled:
        for method, order in rankings(auditcore.analyze_run(run), run).items():
            totals[method] = totals.get(method, 0) + (not right.isdisjoint(order[:top]))
        steps = len(run.steps)
        missed = math.comb(steps - len(right), top) / math.comb(steps, top)
        totals["random step"] = totals.get("random step", 0) + 1 - missed
    return totals
