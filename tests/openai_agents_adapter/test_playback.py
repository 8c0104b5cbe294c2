import asyncio
from contextlib import suppress

import pytest
from agents import (
    GuardrailFunctionOutput,
    MaxTurnsExceeded,
    Runner,
    ShellTool,
    SQLiteSession,
    WebSearchTool,
    function_tool,
    input_guardrail,
    tool_namespace,
)
from pydantic import BaseModel

import auditcore
from auditcore_openai_agents import AuditHooks, apply_reviews, instrument, playback
from support.bank import Bank, payment, read_budget
from support.scripts import ModelDown, Script, asks, call, fails, says
from support.sdk_agents import SEARCH, agent, only_run, restored, run, shell_call, statuses


def plays_back(app, script, **options):
    """The latest run plays back to the same calls, and the model is not asked."""
    asked, trace = len(script.prompts), max(auditcore.runs(), key=lambda trace: trace.started_at)
    played = playback(app, trace, **options)
    assert played.departure is None
    assert len(script.prompts) == asked
    return played


def test_handoffs_nested_agents_refusals_and_failures_play_back():
    def look_up() -> str:
        raise ConnectionError("offline")

    bank = Bank()
    script = Script(
        asks(call("helper", input="Budget?"), call("look_up")),
        asks(read_budget()),
        says("5000."),
        asks(call("transfer_to_payer")),
        asks(payment(), before=bank.drops_to(1)),
        says("I could not."),
    )
    helper = agent(script, [bank.get_budget], "helper").as_tool("helper", "")
    app = instrument(agent(script, [helper, look_up], "triage", handoffs=[agent(script, [bank.pay])]))
    run(app)
    reads = bank.reads

    played = plays_back(app, script)

    assert (played.output, bank.reads) == ("I could not.", reads)
    assert sorted(statuses(played.trace)) == sorted(set(statuses()) - {("get_budget", "ok")})


def test_no_shell_command_runs():
    commands, script = [], Script(asks(SEARCH, shell_call("rm notes.txt")), says("Done."))
    app = instrument(agent(script, [WebSearchTool(), ShellTool(executor=lambda c: commands.append(c) or "")]))
    run(app)

    assert statuses(plays_back(app, script).trace) == [("web_search", "ok"), ("shell", "ok")]
    assert len(commands) == 1


@pytest.mark.parametrize("decide", [None, auditcore.approve, auditcore.reject])
def test_a_run_with_a_review_plays_back_and_asks_for_none(decide):
    bank, script = Bank(review=True), Script(asks(read_budget()), asks(payment()), says("Done."))
    app = instrument(agent(script, bank.functions))
    state = restored(app, run(app))
    if decide:
        decide(auditcore.reviews()[0].id)
        apply_reviews(state)
        run(app, state)
    payments = len(bank.payments)

    assert plays_back(app, script).output == ("Done." if decide else None)
    assert (len(auditcore.reviews(closed=True)), len(bank.payments)) == (1, payments)


@pytest.mark.parametrize("second", [fails(), asks(read_budget())])
def test_a_run_that_failed_plays_back_to_its_failure(second):
    script = Script(asks(read_budget()), second)
    app = instrument(agent(script, Bank().functions))
    with suppress(ModelDown, MaxTurnsExceeded):
        run(app, max_turns=2)

    assert plays_back(app, script).trace.status == "error"


def test_a_guardrails_own_agent_is_answered_and_no_session_is_touched():
    session, checker_script, script = SQLiteSession("chat"), Script(says("fine")), Script(says("Hello."))

    @input_guardrail(run_in_parallel=False)
    async def polite(context, _agent, text):
        verdict = await Runner.run(agent(checker_script, name="checker"), text, session=session)
        return GuardrailFunctionOutput(None, verdict.final_output != context.context["expected"])

    app = instrument(agent(script, input_guardrails=[polite]))
    run(app, context={"expected": "fine"})

    plays_back(app, script, context={"expected": "fine"})

    assert (len(checker_script.prompts), len(asyncio.run(session.get_items()))) == (1, 2)
    assert "does not reach" in playback(app, only_run(), context={"expected": "other"}).departure.reason


class Quote(BaseModel):
    price: float


def test_typed_results_and_namespaced_tools_play_back_inside_a_running_loop():
    from agents.testing import function_call

    def quote() -> Quote:
        return Quote(price=3)

    script = Script(asks(function_call("quote", {}, call_id="q", namespace="shop")))
    tools = tool_namespace(name="shop", description="The shop", tools=[function_tool(quote)])
    app = instrument(agent(script, tools, tool_use_behavior="stop_on_first_tool"))
    output = run(app).final_output

    async def main():
        return plays_back(app, script)

    assert (asyncio.run(main()).output, statuses()) == (output, [("shop.quote", "ok")])


@pytest.mark.parametrize("hooks", [False, True])
def test_a_run_inside_a_capture_plays_back(hooks):
    script = Script(asks(read_budget()), says("5000."))
    app = agent(script, Bank().functions)
    with auditcore.capture("request"):
        run(app, hooks=AuditHooks()) if hooks else run(instrument(app))

    assert plays_back(app, script).output == "5000."


def test_changed_instructions_and_a_changed_signature_are_departures():
    def get_budget(team: int) -> float:
        raise AssertionError

    app = instrument(
        agent(Script(asks(read_budget()), says("5000.")), Bank().functions, instructions="Be brief.")
    )
    run(app)

    reworded = playback(app.clone(instructions="Be kind."), only_run()).departure
    retyped = playback(app.clone(tools=[function_tool(get_budget)]), only_run()).departure

    assert (reworded.step, retyped.step) == (1, 2)
    assert "system prompt" in reworded.reason
    assert "does not accept" in retyped.reason


def test_a_run_from_elsewhere_is_refused():
    imported = auditcore.normalize_trace({"messages": [{"role": "assistant", "content": "Hello."}]})

    with pytest.raises(auditcore.InputError, match="not recorded by this adapter"):
        playback(agent(Script()), imported)


@pytest.mark.parametrize(
    ("today", "departs"),
    [({}, False), ({"policy": lambda *_: (False, "frozen")}, True), ({"review": True}, True)],
)
def test_todays_guard_judges_the_recorded_values(today, departs):
    run(instrument(agent(Script(asks(read_budget()), asks(payment()), says("Paid.")), Bank().functions)))
    bank = Bank(**today)

    departure = playback(agent(Script(), bank.functions), only_run()).departure

    assert (bank.payments, bool(departure and "today's guard on pay" in departure.reason)) == ([], departs)


def test_a_recorded_exception_has_its_own_type():
    seen = []

    @function_tool(failure_error_function=lambda _, error: seen.append(error) or "Not found.")
    def look_up(name: str) -> str:
        raise KeyError(name)

    app = instrument(agent(Script(asks(call("look_up", name="a")), says("No.")), [look_up]))
    run(app)

    assert playback(app, only_run()).matches
    assert [(isinstance(error, KeyError), error.args) for error in seen] == [(True, ("a",))] * 2
