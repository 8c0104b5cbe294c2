"""Runs that do not go straight from kickoff to result."""

import asyncio
import threading
from pathlib import Path

import pytest
from crewai import LLM, CheckpointConfig
from crewai.events import crewai_event_bus
from crewai.flow.flow import Flow, start

import auditcore
from auditcore_crewai import instrument
from support.crews import agent, crew_of, node, only_run, solo, statuses, steps, task
from support.openai_server import openai_server
from support.scripts import MODEL, Script, asks, call, says


def test_a_flow_that_is_cancelled_during_a_write_leaves_it_in_doubt():
    began = asyncio.Event()

    @auditcore.writes("mail")
    async def send():
        began.set()
        await asyncio.Event().wait()

    class Remind(Flow):
        @start()
        async def remind(self):
            await send()

    async def cancel():
        running = asyncio.create_task(instrument(Remind()).kickoff_async())
        await began.wait()
        running.cancel()
        await running

    with pytest.raises(asyncio.CancelledError):
        asyncio.run(cancel())

    assert (only_run().status, statuses(only_run())) == ("error", [("send", "in_doubt")])


def test_a_time_limit_keeps_the_run_together():
    def where() -> bool:
        """Whether this is the main thread."""
        return threading.current_thread() is threading.main_thread()

    worker = agent(Script(asks(call("where")), says("Done.")), [where], max_execution_time=200)

    instrument(crew_of(task(worker, name="job"))).kickoff()

    run = only_run()
    assert [(step.result, step.parent) for step in run.tool_calls] == [(False, node(run, "job").idx)]


def test_a_crew_restored_from_a_checkpoint_is_still_recorded(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "none")
    with openai_server(Script(says("First."), says("Second."), says("Again."))) as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        worker = agent(LLM(model=f"openai/{MODEL}", base_url=server.url))
        tasks = [task(worker, name, name=name) for name in ("first", "second")]
        crew = instrument(crew_of(*tasks, checkpoint=CheckpointConfig(location="saved")), name="monthly")
        crew.kickoff()
        crewai_event_bus.flush()
        earliest = min(Path("saved").rglob("*.json"), key=lambda path: path.stat().st_mtime_ns)

        crew.kickoff(from_checkpoint=CheckpointConfig(restore_from=str(earliest)))

    _, restored = sorted(auditcore.runs(), key=lambda run: run.started_at)
    assert (restored.name, restored.status) == ("monthly", "ok")
    assert "first" not in [step.name for step in steps(restored, "node")]


def test_an_instrumented_agent_in_a_plain_crew_warns():
    crew = solo(Script(says("Done.")))
    instrument(crew.agents[0])

    with pytest.warns(auditcore.AuditWarning, match=r"instrument\(crew\)"):
        crew.kickoff()
