"""A held write as a native interrupt, and in the queue."""

import asyncio
import gc
from pathlib import Path

import pytest
from langchain.agents import create_agent
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.func import entrypoint, task
from langgraph.graph import MessagesState
from langgraph.prebuilt import ToolNode
from langgraph.types import Command, interrupt

import auditcore
from auditcore_langgraph import instrument, playback
from auditcore_langgraph._context.frames import lingering
from support.bank import Bank, payment, read_budget
from support.graphs import THREAD, agent, all_runs, build, calls, edges, only_run, user
from support.langchain_models import ScriptedModel
from support.processes import python
from support.scripts import Script, asks, call, says


def questions(state):
    return [asked.value for asked in state.get("__interrupt__", ())]


def answer(state, approve=True, **more):
    return Command(resume={"review": questions(state)[0]["review"], "approve": approve, **more})


def paused_agent(invoke, *last_turns, saver=None, **options):
    bank = Bank(review=True)
    script = Script(asks(read_budget()), asks(payment()), *(last_turns or [says("Done.")]))
    app = agent(script, bank.functions, options=options, checkpointer=saver or InMemorySaver())
    return bank, script, app, invoke(app, user("Pay"), THREAD)


def free_bank(review=True):
    return Bank(key=None, relies_on=None, policy=None, review=review)


def test_the_interrupt_shows_the_action_and_an_answer_is_recorded_with_who_and_why(invoke):
    bank, _, app, state = paused_agent(invoke)
    (question,) = questions(state)
    assert (question["tool"], question["arguments"]) == ("pay", payment().args)
    assert (question["relies_on"], only_run().status, bank.payments) == ({"budget:ops": 5000.0}, "paused", [])

    invoke(app, answer(state, by="dana", reason="as agreed"), THREAD)

    review = auditcore.review(question["review"])
    assert (review.state, review.decided_by, review.note) == ("executed", "dana", "as agreed")
    assert (only_run().status, len(bank.payments)) == ("ok", 1)
    assert calls(only_run()) == [("get_budget", "ok"), ("pay", "held"), ("pay", "ok")]


def test_a_rejection_reaches_the_model_and_takes_back_an_earlier_approval(invoke):
    bank, script, app, state = paused_agent(invoke)
    auditcore.approve(questions(state)[0]["review"])

    invoke(app, answer(state, False, reason="wrong vendor"), THREAD)

    assert (bank.payments, "wrong vendor" in script.prompts[-1]) == ([], True)


@pytest.mark.parametrize(
    "value", [True, "approve", {"approve": True}, {}, {"review": "0" * 16, "approve": True}]
)
def test_an_answer_that_does_not_name_the_review_decides_nothing(value, invoke):
    bank, _, app, state = paused_agent(invoke)

    again = invoke(app, Command(resume=value), THREAD)

    assert (questions(again), bank.payments, only_run().status) == (questions(state), [], "paused")
    invoke(app, answer(again), THREAD)
    assert len(bank.payments) == 1


@pytest.mark.parametrize("resume", [None, Command(resume="go on"), Command(resume=True)])
def test_a_decision_by_the_command_is_followed_by_any_resume(resume, cli, invoke):
    bank, _, app, state = paused_agent(invoke)

    assert cli("review", "approve", questions(state)[0]["review"]).code == 0
    invoke(app, resume, THREAD)

    assert (len(bank.payments), only_run().status) == (1, "ok")


def test_the_policy_is_checked_again_after_the_wait(invoke):
    bank, script, app, state = paused_agent(invoke)
    bank.budget = 300.0

    invoke(app, answer(state), THREAD)

    assert (bank.payments, "is now 300.0" in script.prompts[-1]) == ([], True)


def test_the_resume_may_come_from_another_process():
    with SqliteSaver.from_conn_string("threads.db") as saver:
        *_, state = paused_agent(lambda app, *given: app.invoke(*given), saver=saver)
    resuming = """
        import sys
        sys.path.insert(0, sys.argv[2])
        from langgraph.checkpoint.sqlite import SqliteSaver
        from langgraph.types import Command
        from support.bank import Bank
        from support.graphs import THREAD, agent
        from support.scripts import Script, says

        bank = Bank(review=True)
        with SqliteSaver.from_conn_string("threads.db") as saver:
            app = agent(Script(says("Paid.")), bank.functions, checkpointer=saver)
            app.invoke(Command(resume={sys.argv[1]: True}), THREAD)
        print(bank.payments)
    """

    paid = python(resuming, state["__interrupt__"][0].id, Path(__file__).parents[2])

    run = only_run()
    assert (paid, run.status, run.usage.input_tokens) == ("[('INV-1', 4200.0)]", "ok", 300)
    assert "error" not in {step.status for step in run.steps}
    assert edges(run).count("get_budget>pay:budget:ops") == 2


def batch_in_one_node(script, bank):
    model = ScriptedModel(script)
    builder = build(
        MessagesState,
        model=lambda s: {"messages": model.invoke(s["messages"])},
        tools=ToolNode([tool(bank.pay)]),
    )
    return instrument(builder.compile(InMemorySaver()))


def batch_in_an_agent(script, bank):
    return agent(script, [bank.pay], checkpointer=InMemorySaver())


@pytest.mark.parametrize("make", [batch_in_one_node, batch_in_an_agent])
def test_a_batch_that_pays_1_and_pauses_on_500_pays_each_once_also_after_time_travel(make, invoke):
    bank = free_bank(lambda action: action.arguments["amount"] > 100)
    app = make(Script(asks(payment("A", 1), payment("B", 500)), says("Done."), says("Done.")), bank)

    state = invoke(app, user("Pay both"), THREAD)
    assert bank.payments == [("A", 1)]
    invoke(app, answer(state), THREAD)
    old = next(state.config for state in app.get_state_history(THREAD) if "tools" in state.next)
    invoke(app, None, old)

    assert bank.payments == [("A", 1), ("B", 500)]
    assert calls(all_runs()[1]) == [("pay", "duplicate")] * 2


@pytest.mark.parametrize("make", [batch_in_one_node, batch_in_an_agent])
def test_of_two_pending_actions_an_approval_fits_one(make, invoke):
    bank = free_bank()
    app = make(Script(asks(payment("A", 1), payment("B", 2)), says("Done.")), bank)
    state = invoke(app, user("Pay both"), THREAD)

    first, invoice = answer(state), questions(state)[0]["arguments"]["invoice"]
    invoke(app, first, THREAD)
    state = invoke(app, first, THREAD)
    assert [question["arguments"]["invoice"] for question in questions(state)] == list({"A", "B"} - {invoice})
    invoke(app, Command(resume={state["__interrupt__"][0].id: {"approve": False}}), THREAD)

    assert ([paid for paid, _ in bank.payments], only_run().status) == ([invoice], "ok")


def test_a_sibling_that_is_still_running_when_the_batch_pauses_pays_once():
    bank = free_bank(lambda action: action.arguments["amount"] > 100)

    async def main():
        paused, paid = asyncio.Event(), asyncio.Event()

        async def slow_small_call(request, execute):
            if request.tool_call["args"]["amount"] > 100:
                return await execute(request)
            await paused.wait()
            result = await execute(request)
            paid.set()
            return result

        model = ScriptedModel(Script(asks(payment("A", 1), payment("B", 500))))
        tools = ToolNode([tool(bank.pay)], awrap_tool_call=slow_small_call)
        builder = build(MessagesState, model=lambda s: {"messages": model.invoke(s["messages"])}, tools=tools)
        app = instrument(builder.compile(InMemorySaver()))
        state = await app.ainvoke(user("Pay both"), THREAD)
        gc.collect()
        paused.set()
        await paid.wait()
        await app.ainvoke(answer(state), THREAD)

    asyncio.run(main())

    assert bank.payments == [("A", 1), ("B", 500)]
    assert sorted(status for _, status in calls(only_run())) == ["duplicate", "held", "ok", "ok"]
    gc.collect()
    assert not lingering


@pytest.mark.parametrize("through_the_queue", [False, True])
def test_an_approval_does_not_answer_the_next_question_of_the_node(through_the_queue, invoke):
    bank = free_bank()

    def act(_):
        before = interrupt("which invoice?")
        bank.pay("ops", before, 1)
        return {"log": [before, interrupt("send a receipt?")]}

    app = instrument(build(act=act).compile(InMemorySaver()))
    invoke(app, {}, THREAD)
    state = invoke(app, Command(resume="INV-7"), THREAD)
    if through_the_queue:
        auditcore.approve(questions(state)[0]["review"])

    state = invoke(app, Command(resume=True) if through_the_queue else answer(state), THREAD)

    assert questions(state) == ["send a receipt?"]
    assert (invoke(app, Command(resume="no"), THREAD)["log"], bank.payments) == (
        ["INV-7", "no"],
        [("INV-7", 1)],
    )


def test_a_review_beside_the_apps_own_interrupt_is_answered_by_id(invoke):
    bank = free_bank()
    builder = build(
        edges="START>act START>ask",
        act=lambda _: {"log": [bank.pay("ops", "A", 1)]},
        ask=lambda _: {"a": interrupt("a?")},
    )
    app = instrument(builder.compile(InMemorySaver()))
    waiting = invoke(app, {}, THREAD)["__interrupt__"]

    state = invoke(
        app, Command(resume={asked.id: 7 if asked.value == "a?" else True for asked in waiting}), THREAD
    )

    assert state == {"a": 7, "log": ["paid A"]}


def test_a_review_inside_an_agent_that_is_a_tool_pauses_the_outer_run(invoke):
    bank = free_bank()
    script = Script(asks(call("delegate")), asks(payment()), says("Paid."), says("It paid."))
    inner = create_agent(ScriptedModel(script), [tool(bank.pay)])

    def delegate() -> str:
        """Have it paid."""
        return inner.invoke(user("Pay"))["messages"][-1].text

    app = agent(script, [delegate], checkpointer=InMemorySaver())

    state = invoke(app, answer(invoke(app, user("Go"), THREAD)), THREAD)

    assert (state["messages"][-1].text, len(bank.payments), only_run().status) == ("It paid.", 1, "ok")
    assert calls(only_run()) == [("delegate", "held"), ("pay", "held"), ("delegate", "ok"), ("pay", "ok")]


def test_an_agent_inside_a_graph_that_is_not_instrumented_pauses_and_resumes_as_one_run(invoke):
    bank = free_bank()
    outer = build(MessagesState, payer=agent(Script(asks(payment()), says("Paid.")), [bank.pay]))
    app = outer.compile(InMemorySaver())

    (asked,) = invoke(app, user("Pay"), THREAD)["__interrupt__"]
    invoke(app, Command(resume={asked.id: True}), THREAD)

    assert (only_run().status, calls(only_run())) == ("ok", [("pay", "held"), ("pay", "ok")])
    assert [step.kind for step in only_run().steps].count("message") == 1


def test_a_review_in_a_task_pauses_its_entrypoint():
    bank = free_bank()
    pay = task(bank.pay)

    @entrypoint(checkpointer=InMemorySaver())
    def main(invoice):
        return pay("ops", invoice, 1).result()

    app = instrument(main)

    assert app.invoke(answer(app.invoke("INV-1", THREAD)), THREAD) == "paid INV-1"
    assert (len(bank.payments), only_run().status) == (1, "ok")


def test_a_resume_after_a_new_message_runs_nothing_and_says_so(invoke):
    bank, _, app, state = paused_agent(invoke, says("Hello."))
    invoke(app, user("Are you there?"), THREAD)

    with pytest.warns(auditcore.AuditWarning, match=r"no longer paused.*auditcore\.execute"):
        invoke(app, answer(state), THREAD)

    (review,) = auditcore.reviews()
    assert (bank.payments, review.state) == ([], "pending")


def test_in_queue_mode_the_turn_ends_the_chat_goes_on_and_any_worker_runs_the_action_once(invoke):
    bank, script, app, state = paused_agent(invoke, says("It waits."), says("Still waiting."), review="queue")
    invoke(app, user("Any news?"), THREAD)
    (review,) = auditcore.reviews(conversation="t1")
    assert (questions(state), review.id in script.prompts[2], bank.payments) == ([], True, [])

    auditcore.approve(review.id)
    auditcore.execute(review.id)

    assert (len(bank.payments), auditcore.review(review.id).state) == (1, "executed")


def test_without_a_checkpointer_a_review_is_queued(invoke):
    script = Script(asks(payment()), says("It waits."))

    state = invoke(agent(script, [free_bank().pay]), user("Pay"))

    assert (questions(state), len(auditcore.reviews()), only_run().status) == ([], 1, "ok")


def test_a_resume_without_the_context_keeps_the_labels_and_pays(invoke):
    tenants = []

    @auditcore.writes("invoice:{labels.tenant}:{invoice}", review=True)
    def pay(invoice: str) -> str:
        """Pay an invoice."""
        tenants.append(auditcore.current_action().labels["tenant"])
        return "paid"

    script = Script(asks(call("pay", invoice="INV-1")), says("Done."))
    options = {"labels": lambda config, context: {"tenant": context["tenant"]}}
    app = agent(script, [pay], options=options, checkpointer=InMemorySaver())
    state = invoke(app, user("Pay"), THREAD, context={"tenant": "north"})

    invoke(app, answer(state), THREAD)

    assert (tenants, only_run().status) == (["north"], "ok")


def test_a_paused_write_that_is_executed_from_the_queue_and_then_resumed_is_one_run(invoke):
    bank, script, app, state = paused_agent(invoke)
    auditcore.approve(review := questions(state)[0]["review"])
    auditcore.execute(review)
    assert only_run().status == "paused"

    invoke(app, None, THREAD)

    assert (len(bank.payments), only_run().status, script.finished) == (1, "ok", True)
    assert calls(only_run())[1:] == [("pay", "held"), ("pay", "ok"), ("pay", "duplicate")]
    assert playback(app, only_run()).departure is None
