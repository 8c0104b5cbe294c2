"""CrewAI starts work over in several ways. None of them pays twice, also with no `key=`."""

import asyncio

import pytest
from crewai import Process

import auditcore
from auditcore_crewai import instrument
from auditcore_crewai._capture import models as _models
from support.bank import Bank, payment, read_budget
from support.crews import ScriptedLLM, agent, crew_of, delegates, only_run, solo, statuses, steps, task
from support.scripts import ModelDown, Script, asks, call, fails, says

PAID_ONCE = [("INV-1", 4200)]


def paying():
    return [asks(read_budget()), asks(payment())]


def payments(run):
    return [status for name, status in statuses(run) if name == "pay"]


def once_bad():
    verdicts = iter([False, True])
    return lambda output: (next(verdicts), output.raw)


def test_without_the_adapter_a_restart_pays_again():
    paid = []

    def pay(team: str, invoice: str, amount: float) -> str:
        """Pay."""
        paid.append(invoice)
        return "paid"

    solo(Script(asks(payment()), fails(), asks(payment()), says("Paid.")), [pay]).kickoff()

    assert paid == ["INV-1", "INV-1"]


def test_a_model_error_after_the_payment(react):
    bank = Bank(key=None)
    script = Script(*paying(), fails(), *paying(), says("Paid."))

    instrument(solo(script, bank.functions, react=react)).kickoff()

    run = only_run()
    first, second = steps(run, "node")
    assert (bank.payments, payments(run), run.status) == (PAID_ONCE, ["ok", "duplicate"], "ok")
    assert "paid INV-1" in script.prompts[-1]
    assert (first.status, first.error) == ("error", "ModelDown: the provider is down")
    assert (second.status, second.result, second.exec_preds) == ("ok", "Paid.", [first.idx])
    assert second.parent is None
    assert [step.parent for step in run.tool_calls] == [first.idx] * 2 + [second.idx] * 2


def test_a_model_error_in_akickoff():
    bank = Bank(key=None)
    crew = instrument(solo(Script(*paying(), fails(), *paying(), says("Paid.")), bank.functions))

    asyncio.run(crew.akickoff())

    assert (bank.payments, payments(only_run())) == (PAID_ONCE, ["ok", "duplicate"])


def test_a_guardrail_that_sends_the_task_back():
    bank = Bank(key=None)
    script = Script(*paying(), says("Hm."), *paying(), says("Paid."))

    instrument(solo(script, bank.functions, guardrail=once_bad())).kickoff()

    run = only_run()
    assert (bank.payments, payments(run)) == (PAID_ONCE, ["ok", "duplicate"])
    assert "guardrail" in steps(run, "node")[0].error


def test_a_guardrail_on_an_agents_own_kickoff():
    bank = Bank(key=None)
    script = Script(*paying(), says("Hm."), *paying(), says("Paid."))

    instrument(agent(script, bank.functions, guardrail=once_bad())).kickoff("Pay INV-1")

    assert (bank.payments, payments(only_run())) == (PAID_ONCE, ["ok", "duplicate"])


def test_a_task_that_fails_for_good_ends_the_run_with_its_error():
    crew = instrument(solo(Script(fails(), fails(), fails())))

    with pytest.raises(ModelDown):
        crew.kickoff()

    run = only_run()
    assert (run.status, run.error) == ("error", "ModelDown: the provider is down")
    assert [step.status for step in steps(run, "node")] == ["error"] * 3


def test_a_coworker_that_restarts():
    bank = Bank(key=None)
    script = Script(asks(delegates("Pay")), *paying(), fails(), *paying(), says("Paid."), says("Done."))
    lead, helper = agent(script, allow_delegation=True), agent(script, bank.functions, "Helper")

    instrument(crew_of(task(lead), also=[helper])).kickoff()

    assert (bank.payments, payments(only_run())) == (PAID_ONCE, ["ok", "duplicate"])


def test_a_manager_that_restarts_and_delegates_in_other_words():
    bank = Bank(key=None)
    first = [asks(delegates("Pay INV-1")), *paying(), says("Paid."), fails()]
    second = [asks(delegates("Anything new?")), says("No."), asks(delegates("Settle it")), *paying()]
    script = Script(*first, *second, says("Paid."), says("Done."))
    helper = agent(script, bank.functions, "Helper")
    crew = crew_of(task(None), also=[helper], process=Process.hierarchical, manager_llm=ScriptedLLM(script))

    instrument(crew).kickoff()

    assert (bank.payments, payments(only_run())) == (PAID_ONCE, ["ok", "duplicate"])


def test_equal_calls_made_on_purpose_all_run_and_none_runs_again():
    bank = Bank(key=None)
    twice = [asks(read_budget()), asks(payment(amount=10), payment(amount=10))]

    instrument(solo(Script(*twice, fails(), *twice, says("Paid.")), bank.functions)).kickoff()

    assert bank.payments == [("INV-1", 10)] * 2
    assert payments(only_run()) == ["ok", "ok", "duplicate", "duplicate"]


def test_on_off_and_on_again_through_three_delegations():
    states = []

    @auditcore.writes("lamp")
    def switch(to: str) -> str:
        """Switch the lamp."""
        states.append(to)
        return to

    wishes = ["on", "off", "on"]
    turns = [t for to in wishes for t in (asks(delegates(to)), asks(call("switch", to=to)), says("Done."))]
    script = Script(*turns, says("Done."))
    lead, helper = agent(script, allow_delegation=True), agent(script, [switch], "Helper")

    instrument(crew_of(task(lead), also=[helper])).kickoff()

    assert states == wishes


def test_twin_tasks_and_a_new_kickoff_are_not_retries():
    bank = Bank(key=None)
    worker = agent(Script(*[turn for _ in range(4) for turn in (*paying(), says("Paid."))]), bank.functions)
    crew = instrument(crew_of(task(worker), task(worker)), conversation=lambda _: "same")

    crew.kickoff()
    crew.kickoff()

    assert crew.tasks[0].key == crew.tasks[1].key
    assert len(bank.payments) == 4


def test_react_does_not_run_a_raising_write_six_times():
    sent = []

    @auditcore.writes("mail:{to}")
    def send(to: str) -> str:
        """Send."""
        sent.append(to)
        raise TimeoutError("no answer from the mail server")

    script = Script(asks(call("send", to="billing")), says("Unsure."))

    instrument(solo(script, [send], react=True)).kickoff()

    assert (sent, statuses(only_run())) == (["billing"], [("send", "in_doubt")])
    assert "no answer from the mail server" in script.prompts[-1]


def test_each_time_that_react_runs_a_plain_tool_is_recorded():
    tries = []

    def ping() -> str:
        """Ping."""
        tries.append(1)
        if len(tries) < 3:
            raise ConnectionError("no route")
        return "pong"

    instrument(solo(Script(asks(call("ping")), says("Up.")), [ping], react=True)).kickoff()

    assert [step.status for step in only_run().tool_calls] == ["error", "error", "ok"]


@pytest.mark.filterwarnings("ignore::auditcore.AuditWarning")
@pytest.mark.parametrize("part", ["__init__", "hear", "leave"])
def test_a_fault_in_the_adapter_does_not_restart_the_task(monkeypatch, part):
    def broken(*_, **__):
        raise KeyError("a bug")

    bank = Bank()
    script = Script(*paying(), says("Paid."))
    crew = instrument(crew_of(task(agent(ScriptedLLM(script, emits=True), bank.functions))))
    monkeypatch.setattr(_models.Turn, part, broken)

    with pytest.warns(auditcore.AuditWarning, match="a bug"):
        assert crew.kickoff().raw == "Paid."

    assert (bank.payments, len(script.prompts), only_run().status) == (PAID_ONCE, 3, "incomplete")
