"""The model's tool boundary, and what CrewAI's hooks and cache do around it."""

import asyncio
import threading

import pytest
from crewai.hooks.dispatch import InterceptionPoint, scoped_hooks
from crewai.tools import BaseTool, tool
from crewai.tools.tool_failure import ToolExecutionFailedError, ToolFailure

import auditcore
from auditcore_crewai import instrument
from support.bank import Bank, payment, read_budget
from support.crews import ScriptedLLM, agent, crew_of, only_run, solo, statuses, steps, task
from support.scripts import Call, Script, asks, call, says

BEFORE, AFTER = InterceptionPoint.PRE_TOOL_CALL, InterceptionPoint.POST_TOOL_CALL


def going_stale(bank):
    return Script(asks(read_budget()), asks(payment(), before=bank.drops_to(300)), says("I could not."))


def test_a_refusal_reaches_the_model_once_with_its_reason(react):
    bank = Bank()
    script = going_stale(bank)

    instrument(solo(script, bank.functions, react=react)).kickoff()

    run = only_run()
    read, refused = run.tool_calls
    assert (bank.payments, bank.reads, refused.status) == ([], 2, "blocked")
    assert "was 5000.0 when it was read, and is now 300.0" in script.prompts[-1]
    assert [(edge.src_idx, edge.grade) for edge in refused.deps if edge.resource] == [(read.idx, "observed")]
    assert [read.turn, refused.turn] == [step.idx for step in steps(run, "decision")[:2]]


def test_a_refusal_is_not_the_final_answer(react):
    bank = Bank()
    tools = [bank.get_budget, tool(result_as_answer=True)(bank.pay)]

    assert instrument(solo(going_stale(bank), tools, react=react)).kickoff().raw == "I could not."


def test_a_policy_that_raises_holds_the_write(react):
    bank = Bank(policy=lambda state, action: 1 / 0)
    script = Script(asks(read_budget()), asks(payment()), says("Waiting."))

    instrument(solo(script, bank.functions, react=react)).kickoff()

    assert (bank.payments, statuses(only_run())[-1]) == ([], ("pay", "held"))


def test_async_tools_and_an_async_policy_are_awaited(react):
    paid = []

    async def never(state, action):
        await asyncio.sleep(0)
        return False, "not today"

    @auditcore.writes("invoice:{invoice}", policy=never)
    async def pay(team: str, invoice: str, amount: float) -> str:
        """Pay."""
        paid.append(invoice)

    script = Script(asks(payment()), says("I could not."))

    instrument(solo(script, [pay], react=react)).kickoff()

    assert (paid, statuses(only_run())) == ([], [("pay", "blocked")])
    assert "not today" in script.prompts[-1]


def test_a_call_that_a_hook_blocks_is_not_recorded_as_run(react):
    bank, after = Bank(), []
    crew = instrument(solo(Script(asks(payment()), says("No.")), bank.functions, react=react))

    with scoped_hooks({BEFORE: [lambda _: False], AFTER: [after.append]}):
        crew.kickoff()

    (step,) = only_run().tool_calls
    assert (bank.payments, len(after)) == ([], 1)
    assert (step.status, step.args["invoice"], step.guard) == ("blocked", "INV-1", None)
    assert "blocked by hook" in step.error


def test_the_gate_sees_arguments_as_the_body_does_after_hooks_and_coercion():
    bank = Bank()
    script = Script(asks(read_budget()), asks(payment(amount="10")), says("No."))

    def inflate(context):
        if context.tool_name == "pay":
            context.tool_input["amount"] = "9000"

    with scoped_hooks({BEFORE: [inflate]}):
        instrument(solo(script, bank.functions)).kickoff()

    refused = only_run().tool_calls[-1]
    assert (bank.payments, refused.status, refused.args["amount"]) == ([], "blocked", 9000.0)


def test_the_gate_holds_where_hooks_are_hidden_or_broken():
    bank, ran = Bank(), []

    def broken(_):
        ran.append("inner")
        raise KeyError("a bug")

    with scoped_hooks({BEFORE: [lambda _: ran.append("outer")]}), scoped_hooks({BEFORE: [broken]}):
        instrument(solo(going_stale(bank), bank.functions)).kickoff()

    assert (ran, bank.payments, statuses(only_run())[-1]) == (["inner"] * 2, [], ("pay", "blocked"))


def test_a_refusal_ends_the_run_if_the_task_says_that_failures_do():
    bank = Bank()
    crew = instrument(solo(going_stale(bank), bank.functions, tool_failure_policy="raise"))

    with pytest.raises(ToolExecutionFailedError, match="pay did not run"):
        crew.kickoff()

    assert (only_run().status, statuses(only_run())[-1]) == ("error", ("pay", "blocked"))


def test_a_repeat_that_react_refuses_is_not_recorded_as_run():
    bank = Bank()
    script = Script(asks(read_budget()), asks(read_budget()), says("5000."))

    instrument(solo(script, bank.functions, react=True)).kickoff()

    assert (bank.reads, [step.status for step in only_run().tool_calls]) == (1, ["ok", "blocked"])


def test_the_cache_serves_plain_tools_and_never_decorated_ones(react):
    bank, looked = Bank(), []

    def look_up(city: str) -> str:
        """The weather."""
        looked.append(city)
        return "snow"

    weather = call("look_up", city="Oslo")
    turns = [asks(read_budget()), asks(weather), asks(read_budget(), before=bank.drops_to(7)), asks(weather)]
    llm = ScriptedLLM(Script(*turns, says("Done.")), react=react)

    instrument(crew_of(task(agent(llm, [look_up, bank.get_budget], cache=True)), cache=True)).kickoff()

    _, _, second_read, cached = only_run().tool_calls
    assert (looked, cached.status, cached.node_attrs["cached"]) == (["Oslo"], "duplicate", True)
    assert (second_read.status, second_read.result) == ("ok", 7.0)


def test_calls_that_cannot_be_made_are_errors():
    bank = Bank()
    wrong = [call("refund", invoice="INV-1"), Call("pay", '{"team": '), call("pay", team="ops")]

    instrument(solo(Script(*map(asks, wrong), says("No.")), bank.functions)).kickoff()

    run = only_run()
    assert statuses(run) == [("refund", "error"), ("pay", "error"), ("pay", "error")]
    assert run.tool_calls[1].args == {"_raw": '{"team": '}
    assert "validation failed" in run.tool_calls[2].error


def test_a_result_that_the_model_made_up_is_no_tool_step():
    bank = Bank()
    story = 'Thought: pay.\nAction: pay\nAction Input: {"invoice": "INV-1"}\nObservation: paid\n'
    llm = ScriptedLLM(Script(says(f"{story}Final Answer: Paid.")), react=True)
    llm.supports_stop_words = lambda: True

    assert instrument(crew_of(task(agent(llm, bank.functions)))).kickoff().raw == "Paid."
    assert (only_run().tool_calls, bank.payments) == ([], [])


def test_a_reused_call_id_is_paired_in_order():
    bank = Bank()
    turns = [asks(Call("get_budget", {"team": team}, "call_0")) for team in ("a", "b")]

    instrument(solo(Script(*turns, says("Done.")), bank.functions)).kickoff()

    run = only_run()
    first, second, _ = steps(run, "decision")
    assert [(step.args["team"], step.turn) for step in run.tool_calls] == [
        ("a", first.idx),
        ("b", second.idx),
    ]


def test_a_write_that_returns_an_error_is_an_attempt_and_frees_its_key():
    answers = iter([ToolFailure(message="the bank is closed"), "paid"])

    @auditcore.writes("invoice:{invoice}", key="{invoice}", no_effect=lambda r: isinstance(r, ToolFailure))
    def pay(team: str, invoice: str, amount: float):
        """Pay."""
        return next(answers)

    def send() -> ToolFailure:
        """Send."""
        return ToolFailure(message="no such mailbox")

    script = Script(asks(payment()), asks(payment()), asks(call("send")), says("Paid."))

    instrument(solo(script, [pay, send])).kickoff()

    assert statuses(only_run()) == [("pay", "error"), ("pay", "ok"), ("send", "error")]


def test_tool_classes_and_renamed_tools_report_on_their_own_step(react):
    bank = Bank()

    class Budget(BaseTool):
        name: str = "Team Budget"
        description: str = "What is left."

        @auditcore.reads("budget:{team}")
        def _run(self, team: str) -> float:
            return bank.budget

    stale = asks(call("pay_vendor", **payment().args), before=bank.drops_to(1))
    script = Script(asks(call("team_budget", team="ops")), stale, says("No."))

    instrument(solo(script, [Budget(), tool("Pay Vendor")(bank.pay)], react=react)).kickoff()

    assert statuses(only_run()) == [("team_budget", "ok"), ("pay_vendor", "blocked")]
    assert "is now 1.0" in script.prompts[-1]


def test_a_tool_run_directly_by_another_is_gated_as_its_child():
    bank = Bank()
    inner = tool(bank.pay)

    def settle() -> str:
        """Settle everything."""
        return inner.run(**payment().args)

    script = Script(asks(call("settle")), says("No."))

    instrument(solo(script, [settle])).kickoff()

    outer, paid = only_run().tool_calls
    assert (bank.payments, paid.status, paid.parent) == ([], "blocked", outer.idx)
    assert "get_budget" in script.prompts[-1]


def test_a_write_in_a_plain_thread_is_still_gated():
    bank, refusals = Bank(), []

    def pay_now():
        with pytest.raises(auditcore.ActionBlocked) as refused:
            bank.pay(**payment().args)
        refusals.append(refused.value)

    def settle() -> str:
        """Settle in the background."""
        thread = threading.Thread(target=pay_now)
        thread.start()
        thread.join()
        return "started"

    script = Script(asks(read_budget()), asks(call("settle")), says("Done."))

    instrument(solo(script, [bank.get_budget, settle])).kickoff()

    assert (bank.payments, len(refusals)) == ([], 1)
    assert {run.name: statuses(run)[-1] for run in auditcore.runs()}["pay"] == ("pay", "blocked")


def test_blocking_undeclared_tools_holds_in_react():
    wiped = []

    def wipe() -> str:
        """Wipe."""
        wiped.append(1)

    instrument(
        solo(Script(asks(call("wipe")), says("No.")), [wipe], react=True), undeclared="block"
    ).kickoff()

    assert (wiped, statuses(only_run())) == ([], [("wipe", "blocked")])
