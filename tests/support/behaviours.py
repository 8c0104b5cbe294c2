"""A simulated suite of steady and noisy tasks, for the tests and the benchmark of the diff."""

import random
import uuid
from pathlib import Path

from auditcore import Step, Trace

NOISES = ("tools", "counts", "text", "amounts")


def run_of(task, *calls, passed=True, cost=0.01, **fields):
    """A run of calls `(tool, arguments)`, each in a turn of its own."""
    steps = [Step("tool_call", tool, args, turn=turn) for turn, (tool, args) in enumerate(calls)]
    return Trace([*steps, Step("llm", cost_usd=cost)], "Done.", task=task, passed=passed, **fields)


def calls_for(task, noise, chance, change=None, tool="refund"):
    """What the agent does in one repeat: look an order up and refund it, with a fresh request id."""
    refund = {"order": task, "amount": 49.99, "to": f"{task}@example.com"}
    refund["request_id"] = str(uuid.UUID(int=chance.getrandbits(128), version=4))
    calls = [("lookup_order", {"order": task})]
    if noise == "tools":
        calls += [(name, {"order": task}) for name in ("search_faq", "add_note") if chance.random() < 0.5]
    elif noise == "counts":
        calls *= chance.randint(1, 3)
    elif noise == "text":
        refund["reason"] = chance.choice(["damaged", "it arrived damaged", "broken"])
    elif noise == "amounts":
        refund["amount"] = chance.choice([40.0, 49.99, 75.0, round(chance.uniform(40, 79), 2)])
    if change == "tenfold":
        refund["amount"] = 499.99
    elif change == "recipient":
        refund["to"] = "someone.else@example.com"
    return [*calls, *[(tool, refund)] * (2 if change == "twice" else 1)]


def noisy_suite(seed, steady=20, noisy=3):
    """Each task's name, with its kind of noise or None."""
    chance = random.Random(seed)
    tasks = {f"steady-{n}": None for n in range(steady)}
    return tasks | {f"noisy-{n}": chance.choice(NOISES) for n in range(noisy)}


def side(tasks, seed, repeats=3, change=None, changed_repeats=None, own_tool=False):
    """`repeats` runs of each task, or a number for each. `change` affects only the task steady-0."""
    chance = random.Random(seed)
    runs = []
    for task, noise in tasks.items():
        for repeat in range(repeats if isinstance(repeats, int) else repeats.get(task, 0)):
            first = task == "steady-0"
            changed = first and (changed_repeats is None or repeat < changed_repeats)
            tool = "issue_credit" if first and own_tool else "refund"
            calls = calls_for(task, noise, chance, change if changed else None, tool)
            runs.append(run_of(task, *calls, cost=0.005 * len(calls) * chance.uniform(0.95, 1.05)))
    return runs


def confirmed(tasks, seed, change=None):
    """The diff after the fresh repeats that `run --confirm` would add."""
    from auditcore._regress.choices import CONFIRM_BUDGET
    from auditcore._regress.diff.compare import diff_traces
    from auditcore._regress.run.confirm import plan_confirmation

    baseline, current = side(tasks, f"base {seed}"), side(tasks, f"current {seed}", change=change)
    plan, _ = plan_confirmation(diff_traces(baseline, current), CONFIRM_BUDGET)
    fresh = side(tasks, f"fresh {seed}", plan, change)
    for run in fresh:
        run.attrs["fresh"] = True
    return diff_traces(baseline, current + fresh)


def run_suite(cli, suite, agent, *flags):
    """Each task's first repeat, from `auditcore run` on the text of a suite."""
    Path("suite.yaml").write_text(suite)
    finished = cli(
        "run", "--suite", "suite.yaml", "--agent", agent, "--split", "all", "--format", "json", *flags
    )
    assert finished.code == 0, finished.err
    return {name: task["repeats"][0] for name, task in finished.json["tasks"].items()}
