"""Repeats as the results file holds them. It has tracediff's fields, and more."""

import json
import math
import statistics
from collections import Counter
from collections.abc import Sequence
from typing import Any

from auditcore._ingest.results import FORMAT, FORMAT_KEY, Violation
from auditcore._inputs.files import write_file
from auditcore._model.display import display, readable
from auditcore._model.effects import delegate_of
from auditcore._model.settings import StrPath
from auditcore._model.trace import Grade, Step, Trace, agent_calls, is_users_call
from auditcore._model.version import __version__
from auditcore._regress.choices import MESSAGE_CHARS, OUTPUT_CHARS, RESULT_CHARS
from auditcore._regress.suite.checks import output_text
from auditcore._regress.suite.expectations import step_count
from auditcore._regress.suite.turns import exchanges, is_from_user

Record = dict[str, Any]


def repeat_record(
    trace: Trace, failures: list[str], seconds: float | None = None, violations: Sequence[Violation] = ()
) -> Record:
    failures = list(dict.fromkeys([*failures, *map(str, violations)]))
    usage, calls = trace.usage, agent_calls(trace)
    replies = {id(exchange.reply) for exchange in exchanges(trace)}
    return {
        "passed": not failures,
        "failures": failures,
        "tool_sequence": [call.name for call in calls],
        "tool_calls": [{"name": call.name, "args": readable(call.args), **_details(call)} for call in calls],
        "other_steps": [
            {
                "kind": step.kind,
                "name": step.name,
                **_details(step, is_from_user(step) or id(step.result) in replies),
            }
            for step in trace.steps
            if step.kind != "tool_call" or is_users_call(step)
        ],
        "metrics": {
            "steps": step_count(trace),
            "tool_calls": len(calls),
            "tokens_in": usage.input_tokens,
            "tokens_out": usage.output_tokens,
            "cost_usd": usage.cost_usd,
            "seconds": seconds and round(seconds, 6),
        },
        "output": output_text(trace)[:OUTPUT_CHARS],
        **({"violations": [violation.model_dump() for violation in violations]} if violations else {}),
        **({"labels": dict(trace.labels)} if trace.labels else {}),
        **({"error": True} if trace.status == "error" else {}),
    }


def crash_record(cause: str) -> Record:
    return repeat_record(Trace(status="error"), [cause])


def _details(step: Step, is_spoken: bool = False) -> Record:
    result, limit = readable(step.result), MESSAGE_CHARS if is_spoken else RESULT_CHARS
    details = {
        "idx": step.idx,
        "result": result if len(str(result)) <= limit else display(result, limit),
        "agent": None if step.agent == "agent" else step.agent,
        "status": None if step.status == "ok" else step.status,
        "error": step.error and display(step.error, RESULT_CHARS),
        "turn": step.turn,
        "effect": step.effect,
        "delegate": delegate_of(step),
        "reads": list(step.reads),
        "writes": list(step.writes),
        "depends_on": [
            {"idx": edge.src_idx, "grade": Grade(edge.grade).value, "resource": edge.resource}
            for edge in step.deps
        ],
    }
    return {key: value for key, value in details.items() if value is not None and value != []}


def task_record(repeats: Sequence[Record]) -> Record:
    sequences = Counter(tuple(repeat["tool_sequence"]) for repeat in repeats)
    modal = list(sequences.most_common(1)[0][0])
    calls = next(repeat["tool_calls"] for repeat in repeats if repeat["tool_sequence"] == modal)
    finished = [repeat["metrics"] for repeat in repeats if not repeat.get("error")]
    costs = [metrics["cost_usd"] for metrics in finished]
    priced = bool(costs) and None not in costs
    passes = sum(repeat["passed"] for repeat in repeats)
    return {
        "pass_rate": passes / len(repeats),
        "flaky": 0 < passes < len(repeats),
        "modal_tool_sequence": modal,
        "modal_tool_calls": [{"name": call["name"], "args": call["args"]} for call in calls],
        "sequence_variants": len(sequences),
        "mean_cost_usd": statistics.mean(costs) if priced else None,
        "stdev_cost_usd": (statistics.stdev(costs) if len(costs) > 1 else 0.0) if priced else None,
        "mean_steps": statistics.fmean(repeat["metrics"]["steps"] for repeat in repeats),
        "repeats": list(repeats),
    }


def _summary(tasks: dict[str, Record]) -> Record:
    rows = list(tasks.values())
    priced = bool(rows) and all(task["mean_cost_usd"] is not None for task in rows)
    tallies = [(sum(repeat["passed"] for repeat in task["repeats"]), len(task["repeats"])) for task in rows]
    return {
        "tasks": len(rows),
        "fully_passing": sum(task["pass_rate"] == 1 for task in rows),
        "mean_pass_rate": statistics.fmean(task["pass_rate"] for task in rows) if rows else None,
        "pass_hat_k": {
            str(k): statistics.fmean(math.comb(passes, k) / math.comb(runs, k) for passes, runs in tallies)
            for k in range(1, min((runs for _, runs in tallies), default=0) + 1)
        },
        "total_mean_cost_usd": math.fsum(task["mean_cost_usd"] for task in rows) if priced else None,
        "total_stdev_cost_usd": math.hypot(*(task["stdev_cost_usd"] for task in rows)) if priced else None,
        "flaky_tasks": [name for name, task in tasks.items() if task["flaky"]],
    }


def results_record(header: Record, tasks: dict[str, Record]) -> Record:
    stamp = {FORMAT_KEY: FORMAT, "auditcore_version": __version__}
    return {**stamp, **header, "summary": _summary(tasks), "tasks": tasks}


def write_results(path: StrPath, results: Record) -> None:
    write_file(path, json.dumps(results, indent=2) + "\n")
