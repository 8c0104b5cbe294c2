import asyncio
import gc

import pytest
from agents import Runner

import auditcore
from auditcore_openai_agents import AuditHooks, instrument
from support.bank import Bank, payment, read_budget
from support.scripts import ModelDown, Script, asks, call, fails, says
from support.sdk_agents import agent, every_way, only_run, restored, run, statuses


@every_way
def test_hooks_alone_record_a_run_and_give_the_gate_its_context(run):
    bank = Bank()
    script = Script(
        asks(read_budget(), payment("early")),
        asks(payment()),
        asks(payment("late"), before=bank.drops_to(1)),
        says("Done."),
    )

    run(agent(script, bank.functions), "Pay", hooks=AuditHooks("desk", labels={"tenant": "north"}))

    trace = only_run()
    assert (trace.name, trace.labels, trace.status) == ("desk", {"tenant": "north"}, "ok")
    assert (trace.steps[0].result, trace.final_output, trace.usage.input_tokens) == ("Pay", "Done.", 400)
    assert {step.args.get("invoice"): step.status for step in trace.tool_calls} == {
        None: "ok",
        "early": "blocked",
        "INV-1": "ok",
        "late": "blocked",
    }


def test_one_instance_keeps_concurrent_runs_apart_and_forgets_them():
    hooks, teams = AuditHooks(), ("alpha", "bravo")
    app = agent(Script(**{team: [asks(read_budget(team)), says(team)] for team in teams}), Bank().functions)

    async def main():
        await asyncio.gather(*(Runner.run(app, team, hooks=hooks) for team in teams))

    asyncio.run(main())
    gc.collect()

    seen = {
        trace.final_output: [step.args["team"] for step in trace.tool_calls] for trace in auditcore.runs()
    }
    assert seen == {team: [team] for team in teams}
    assert hooks._recorders == {}


def test_only_a_capture_block_can_end_a_run_that_fails():
    with pytest.raises(ModelDown):
        run(agent(Script(fails())), hooks=AuditHooks("bare"))
    with pytest.raises(ModelDown), auditcore.capture("wrapped"):
        run(agent(Script(fails())), hooks=AuditHooks())

    assert {trace.name: trace.status for trace in auditcore.runs()} == {
        "bare": "incomplete",
        "wrapped": "error",
    }


@pytest.mark.parametrize("passed_on", [False, True])
def test_a_nested_agent_is_seen_only_if_it_is_given_the_hooks(passed_on):
    def look_up() -> str:
        raise ConnectionError

    hooks = AuditHooks()
    script = Script(
        asks(call("helper", input="Look")),
        asks(call("look_up")),
        says("No."),
        asks(call("transfer_to_other")),
        says("Done."),
    )
    helper = agent(script, [look_up], "helper").as_tool("helper", "", hooks=hooks if passed_on else None)

    run(agent(script, [helper], handoffs=[agent(script, name="other")]), hooks=hooks)

    inner = [("look_up", "error")] if passed_on else []
    assert statuses() == [("helper", "ok"), *inner, ("transfer_to_other", "ok")]
    assert (only_run().status, only_run().final_output) == ("ok", "Done.")


@pytest.mark.parametrize("again", [False, True])
def test_a_resume_needs_the_hooks_again_and_fails_closed_without_them(again):
    bank, hooks = Bank(), AuditHooks(conversation="chat")
    app = agent(Script(asks(read_budget()), asks(payment()), says("Done.")), bank.functions)
    app.tools[1].needs_approval = True
    state = restored(app, run(app, hooks=hooks))

    state.approve(*state.get_interruptions())
    run(app, state, hooks=hooks if again else None)

    assert len(bank.payments) == again


def test_a_review_is_queued():
    script = Script(asks(read_budget()), asks(payment()), says("Done."))

    result = run(agent(script, Bank(review=True).functions), hooks=AuditHooks())

    assert (result.interruptions, len(auditcore.reviews()), statuses()[-1]) == ([], 1, ("pay", "held"))


def test_under_instrument_the_hooks_add_nothing():
    run(instrument(agent(Script(asks(read_budget()), says("5000.")), Bank().functions)), hooks=AuditHooks())

    assert len(only_run().steps) == 4
