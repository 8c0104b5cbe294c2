"""`auditcore run`, with real worker processes."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

AUDITCORE = Path(sys.executable).with_name("auditcore")
ROOT = Path(__file__).parents[4]

AGENT = """
import asyncio, itertools, os, sys, threading, time
from pathlib import Path
import auditcore
from auditcore import Step, Trace

turns = itertools.count()

@auditcore.reads("budget")
def get_budget():
    return 100

@auditcore.writes("invoice:{invoice}", relies_on={"budget": "budget"}, key="{invoice}")
def pay(invoice):
    return "paid"

def pinged(cost=0.01, **args):
    return Trace([Step("tool_call", "ping", args), Step("llm", cost_usd=cost)], "pong")

async def later():
    await asyncio.sleep(0)
    return pinged()

def block():
    Path(f"blocked-{os.getpid()}").touch()
    while not Path("go").exists():
        time.sleep(0.02)
    return pinged()

def agent(task):
    print("the agent is talking")
    with open("calls", "a") as calls:
        print(task, file=calls)
    call = {"id": "1", "function": {"name": "ping", "arguments": "{}"}}
    messages = [{"role": "assistant", "tool_calls": [call]}, {"role": "assistant", "content": "pong"}]
    usage = {"model": "gpt-4o", "input_tokens": 1000, "output_tokens": 0}
    match task:
        case "messages": return messages
        case "usage": return {"messages": messages, "usage": usage}
        case "steps": return {"steps": [{"kind": "tool_call", "name": "ping"}], "final_output": "pong"}
        case "async": return later()
        case "flaky": return pinged(0.01) if next(turns) % 2 else Trace([Step("llm", cost_usd=0.03)])
        case "raises": raise ValueError("no such order")
        case "exits": sys.exit(3)
        case "dies": os._exit(7)
        case "hangs": threading.Event().wait()
        case "blocks": return block()
        case "unknown": return {"answer": 42}
        case "gated":
            with auditcore.capture("payer"):
                get_budget()
                return pay("INV-1")
        case {"items": items}:
            items.append(1)
            return pinged(seen=len(items))
    return pinged()
"""


def setup_suite(*inputs, expect=None):
    Path("bot.py").write_text(AGENT)
    expect = {"tools": ["ping"]} if expect is None else expect
    tasks = [
        {"id": given if isinstance(given, str) else "mutates", "input": given, "expect": expect}
        for given in inputs
    ]
    Path("suite.json").write_text(json.dumps({"holdout_fraction": 0, "tasks": tasks}))
    return "run", "--suite", "suite.json", "--agent", "bot:agent"


def results(path="results.json"):
    return json.loads(Path(path).read_text())


def until(condition):
    deadline = time.monotonic() + 120
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return found


def blocked():
    return [int(path.name.partition("-")[2]) for path in Path().glob("blocked-*")]


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_each_shape_and_each_repeat_on_its_own(cli):
    run = setup_suite("trace", "messages", "usage", "steps", "async", {"items": []}, "flaky", "gated")
    finished = cli(*run, "--repeats", "2", "--format", "json")
    assert (finished.code, finished.json) == (0, results())
    tasks, summary = finished.json["tasks"], finished.json["summary"]
    assert [task["pass_rate"] for task in tasks.values()] == [1, 1, 1, 1, 1, 1, 0.5, 0]
    assert [repeat["tool_calls"][0]["args"] for repeat in tasks["mutates"]["repeats"]] == [{"seen": 1}] * 2
    assert (tasks["usage"]["mean_cost_usd"], tasks["messages"]["mean_cost_usd"]) == (0.0025, None)
    assert tasks["flaky"]["stdev_cost_usd"] == pytest.approx(0.01 * 2**0.5)
    assert (summary["pass_hat_k"], summary["flaky_tasks"]) == ({"1": 6.5 / 8, "2": 6 / 8}, ["flaky"])
    for repeat in tasks["gated"]["repeats"]:
        assert [(call["name"], call.get("status")) for call in repeat["tool_calls"]] == [
            ("get_budget", None),
            ("pay", None),
        ]
        assert repeat["output"] == "paid"
    assert not Path(".auditcore").exists()
    assert not Path("home").exists()


def test_a_failure_costs_one_repeat(cli):
    finished = cli(*setup_suite("raises", "exits", "unknown", "dies", "hangs", "fine"), "--timeout", "4")
    assert finished.code == 0
    for cause in (
        "raised ValueError: no such order (bot.py",
        "SystemExit: 3",
        "not a trace",
        "code 7",
        "out after 4 s",
    ):
        assert cause in finished.out
    assert [task["repeats"][0].get("error") for task in results()["tasks"].values()] == [True] * 5 + [None]
    assert "1 of 6 tasks always passed" in finished.out


def test_an_agent_that_cannot_be_used_leaves_earlier_results(cli):
    Path("results.json").write_text("earlier")
    run = setup_suite("fine")
    for agent, message in (("absent:agent", "cannot import absent"), ("bot:turns", "expected module:object")):
        finished = cli(*run[:-1], agent)
        assert (finished.code, message in finished.err) == (2, True)
    for flags in (["--out", "."], ["--confirm", "absent.json"], ["--confirm", "results.json"], ["--resume"]):
        assert cli(*run, "--split", "all", *flags).code == 2
    assert "no task is in the holdout split" in cli(*run, "--split", "holdout").err
    assert Path("results.json").read_text() == "earlier"
    assert not Path(".tracediff-state.json").exists()


def test_jobs_run_at_the_same_time():
    with subprocess.Popen([AUDITCORE, *setup_suite("blocks"), "--repeats", "2", "--jobs", "2"]) as process:
        until(lambda: len(blocked()) == 2)
        Path("go").touch()
    assert (process.returncode, results()["summary"]["fully_passing"]) == (0, 1)


@pytest.mark.parametrize(("stop", "code"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_a_stopped_run_keeps_what_finished_and_resumes(cli, stop, code):
    run = [*setup_suite("one", "two", "blocks"), "--split", "all"]
    # A shell that starts the tests in the background has them ignore Ctrl-C.
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    with subprocess.Popen([AUDITCORE, *run]) as process:
        signal.signal(signal.SIGINT, previous)
        (worker,) = until(blocked)
        until(lambda: Path("results.json").exists() and len(results()["tasks"]) == 2)
        process.send_signal(stop)
    assert (process.returncode, results()["complete"]) == (code, False)
    until(lambda: is_gone(worker))
    assert "unfinished run" in cli("diff", "results.json", "results.json").out
    assert "its repeats is 1" in cli(*run, "--resume", "--repeats", "2").err

    Path("go").touch()
    assert cli(*run, "--resume").code == 0
    assert Path("calls").read_text().split() == ["one", "two", "blocks", "blocks"]
    assert (results()["complete"], results()["summary"]["fully_passing"]) == (True, 3)
    assert cli("suite", "suite.json", "--format", "json").json["holdout_reveals"] == 1


NOISY = """
import collections, os
from auditcore import Step, Trace

turns = collections.Counter()

def agent(task):
    turns[task] += 1
    to = os.environ.get("RECIPIENT", "ann") if task == "changed" else "ann"
    query = turns[task] % 2 if task == "noisy" else 0
    return Trace([Step("tool_call", "search", {"q": query}), Step("tool_call", "refund", {"to": to})])
"""


def test_confirm_repeats_only_the_doubtful_tasks(cli, monkeypatch):
    run = [*setup_suite("steady", "noisy", "changed", expect={}), "--repeats", "3"]
    Path("bot.py").write_text(NOISY)
    cli(*run, "--out", "base.json")
    monkeypatch.setenv("RECIPIENT", "bob")
    finished = cli(*run, "--confirm", "base.json")
    assert (finished.code, "confirming 1 of 1 tasks" in finished.err) == (0, True)
    document = results()
    assert [bool(task["fresh_repeats"]) for task in document["tasks"].values()] == [False, False, True]
    (finding,) = cli("diff", "base.json", "results.json", "--format", "json").json["findings"]
    assert (finding["tasks"], finding["argument"], finding["basis"]) == (["changed"], "to", "fresh_repeats")

    document["tasks"]["changed"]["fresh_repeats"] = []
    Path("first.json").write_text(json.dumps(document))
    assert cli("diff", "base.json", "first.json").code == 0


def test_a_dask_cluster_runs_the_repeats_and_survives_a_dead_worker():
    distributed = pytest.importorskip("distributed")
    run = setup_suite("blocks", "gated", "raises", {"items": []})
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1, "silence_logs": 50}
    with distributed.LocalCluster(n_workers=1, **options) as cluster:
        command = [AUDITCORE, *run, "--repeats", "2", "--dask", cluster.scheduler_address]
        with subprocess.Popen(command) as process:
            (agent,) = until(blocked)
            os.kill(psutil.Process(agent).ppid(), signal.SIGKILL)
            until(lambda: is_gone(agent))
            Path("go").touch()
    tasks = results()["tasks"]
    assert process.returncode == 0
    assert [(task["pass_rate"], len(task["repeats"])) for task in tasks.values()] == [
        (1, 2),
        (0, 2),
        (0, 2),
        (1, 2),
    ]
    assert [repeat["tool_calls"][1].get("status") for repeat in tasks["gated"]["repeats"]] == [None, None]


def test_the_example_shows_its_three_changes():
    example = ROOT / "examples" / "behaviour_diff" / "main.py"
    out = subprocess.run([sys.executable, "-B", example], capture_output=True, text=True, check=True).stdout
    for expected in ("Regression:", "amount: 49.99 → 499.99", "Cost regression:", "exit code 1"):
        assert expected in out
