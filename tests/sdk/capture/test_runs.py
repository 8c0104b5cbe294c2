import asyncio
import threading
import time
from contextlib import suppress
from pathlib import Path

import pytest

import auditcore
from auditcore import adapter
from auditcore._capture.isolation import isolated
from support.processes import python, start
from support.shop import Shop, chat


def test_two_runs_at_once_are_two_traces():
    @auditcore.reads("item:{number}")
    async def look(number):
        await asyncio.sleep(0)
        return number

    async def work(number):
        async with auditcore.capture("test") as run:
            await asyncio.gather(look(number), look(number))
        return [step.result for step in run.trace.steps]

    async def both():
        return await asyncio.gather(work(1), work(2))

    assert asyncio.run(both()) == [[1, 1], [2, 2]]


def test_parallel_steps_fork_and_join_and_keep_their_own_results():
    run = adapter.open_run("agent")
    run.message("hello")
    first, second = run.begin("tool_call", "a"), run.begin("tool_call", "b")
    second.finish("B")
    first.finish("A")
    run.begin("decision").finish("done", model="gpt-4o", tokens_in=1000, tokens_out=100)
    run.end("done")
    (trace,) = auditcore.runs()
    assert [(step.result, sorted(step.exec_preds)) for step in trace.steps] == [
        ("hello", []),
        ("A", [0]),
        ("B", [0]),
        ("done", [1, 2]),
    ]
    assert (trace.usage.input_tokens, trace.usage.cost_usd) == (1000, pytest.approx(0.0035))


def test_another_process_reads_a_run_as_soon_as_it_has_ended():
    with auditcore.capture("test", labels={"tenant": 7}):
        Shop().get_budget()
    assert python("import auditcore; print(auditcore.runs()[0].labels)") == "{'tenant': '7'}"


def test_a_read_outside_any_run_records_nothing():
    assert Shop().get_budget() == 10_000
    assert not Path(".auditcore").exists()


def test_a_runtime_object_a_cycle_and_a_broken_repr_do_not_break_a_run():
    class Broken:
        def __repr__(self):
            raise RuntimeError

    cycle = {}
    cycle["self"] = cycle
    value = [threading.Lock(), cycle, Broken()]
    with auditcore.capture("test") as run:
        assert auditcore.reads("thing")(lambda given: value)(Broken()) is value
    lock, looped, broken = run.trace.steps[0].result
    assert {lock.reason, looped["self"].reason, broken.reason} == {"lossy"}
    assert run.trace.status == "ok"


def test_a_step_that_cannot_be_recorded_warns_and_marks_the_run_incomplete():
    with pytest.warns(auditcore.AuditWarning, match="label 'tenant'"), auditcore.capture("test") as run:
        assert auditcore.reads("{labels.tenant}")(lambda: 5)() == 5
    assert run.trace.status == "incomplete"


def test_a_run_past_the_step_limit_goes_on_unrecorded():
    auditcore.configure(max_steps=3)
    shop = Shop()
    with pytest.warns(auditcore.AuditWarning, match="max_steps"), auditcore.capture("test") as run:
        for _ in range(5):
            shop.get_budget()
    assert (len(run.trace.steps), run.trace.status) == (3, "incomplete")


def test_broken_settings_do_not_break_a_read():
    Path("pyproject.toml").write_text("[tool.auditcore]\nstroe = 1\n")
    with pytest.warns(auditcore.AuditWarning, match="stroe"), auditcore.capture("test"):
        assert Shop().get_budget() == 10_000


def test_a_paused_run_is_resumed_as_one_run():
    run = adapter.open_run("agent", conversation="thread")
    run.begin("node", "first").finish()
    run.end(paused=True)
    paused = adapter.latest_run("thread")
    resumed = adapter.open_run("agent", conversation="thread", resume=paused.id)
    step = resumed.begin("node", "second")
    step.depends_on(resumed.earlier.steps[0], "state.x")
    step.finish()
    resumed.end()
    (trace,) = auditcore.runs()
    assert (paused.status, trace.status) == ("paused", "ok")
    assert trace.steps[1].deps == [auditcore.DependencyEdge(0, "observed", "state.x")]


def test_a_decorated_body_reports_on_its_tool_call_and_not_beside_it():
    shop = Shop()
    with chat() as agent:
        agent.turn(shop.get_budget)
    assert [(s.kind, s.effect) for s in auditcore.runs()[0].steps] == [
        ("decision", None),
        ("tool_call", "read"),
    ]


def test_an_isolated_run_touches_no_store_and_remembers_nothing():
    shop = Shop()
    for _ in range(2):
        with isolated() as scratch:
            shop.read_and_pay("A")
        assert [step.status for step in scratch.traces()[0].steps] == ["ok", "ok"]
    assert list(Path().iterdir()) == []


def test_a_run_that_hangs_or_never_ends_is_still_stored():
    program = "from auditcore import adapter; adapter.open_run('agent').message('hello'); input()"
    process = start(program)
    while not Path(".auditcore/log.db").exists() or not stored_runs():
        assert process.poll() is None
        time.sleep(0.1)
    process.kill()
    process.communicate()
    python(program.removesuffix("; input()"))
    assert [(run.status, len(run.steps)) for run in auditcore.runs()] == [("incomplete", 1)] * 2


def stored_runs():
    with suppress(auditcore.InputError):  # The store is still being made.
        return auditcore.runs()
