"""A resume does not make the event loop wait for the store."""

import asyncio

from agents import Runner, RunState

import auditcore
from auditcore._log.reading import traces
from auditcore._model.threads import on_event_loop
from auditcore_openai_agents import apply_reviews, instrument
from support.bank import Bank, payment, read_budget
from support.scripts import Script, asks, says
from support.sdk_agents import agent


def test_the_paused_run_is_read_in_a_thread(monkeypatch):
    bank, on_the_loop = Bank(review=True), []
    app = instrument(agent(Script(asks(read_budget()), asks(payment()), says("Paid.")), bank.functions))
    state = asyncio.run(RunState.from_string(app, asyncio.run(Runner.run(app, "Pay")).to_state().to_string()))
    auditcore.approve(auditcore.reviews()[0].id, by="reviewer")
    apply_reviews(state)

    def read_trace(log, run):
        on_the_loop.append(on_event_loop())
        return traces.read_trace(log, run)

    for module in ("auditcore._capture.run_state", "auditcore._kit.resuming"):
        monkeypatch.setattr(f"{module}.read_trace", read_trace)
    asyncio.run(Runner.run(app, state))

    assert (on_the_loop, len(bank.payments)) == ([False], 1)
