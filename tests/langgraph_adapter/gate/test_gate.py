"""Refusals, and effects that happen once however LangGraph runs a task again."""

import asyncio
import threading
from contextlib import suppress

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware, ToolRetryMiddleware
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.tools import BaseTool, StructuredTool, tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import MessagesState
from langgraph.prebuilt import ToolNode, ToolRuntime
from langgraph.types import Command, RetryPolicy, interrupt

import auditcore
from auditcore_langgraph import instrument
from support.bank import Bank, affordable, payment, read_budget
from support.graphs import THREAD, agent, all_runs, build, calls, only_run, user
from support.langchain_models import ScriptedModel, chat_openai
from support.openai_server import openai_server
from support.processes import output_of, start
from support.scripts import Script, asks, call, says

PATIENCE = 60
RETRIED = {"retry_policy": RetryPolicy(initial_interval=0, jitter=False)}


def free_bank(**options):
    """Its payments rely on nothing and have only the default key."""
    return Bank(**{"key": None, "relies_on": None, "policy": None, **options})


def asking(*requests):
    asked = [{"id": request.id, "name": request.name, "args": request.args} for request in requests]
    return lambda _: {"messages": [AIMessage("", tool_calls=asked)]}


def checkpoint_before(app, node):
    return next(state.config for state in app.get_state_history(THREAD) if node in state.next)


def test_the_quick_start_with_the_real_client(cli):
    budgets, paid = {}, []

    @tool
    @auditcore.reads("budget:{team}")
    def get_budget(team: str) -> float:
        """What the team may still spend."""
        return budgets[team]

    @tool
    @auditcore.writes(
        "invoice:{invoice}", relies_on={"budget": "budget:{team}"}, policy=affordable, key="{invoice}"
    )
    def pay(team: str, invoice: str, amount: float) -> str:
        """Pay an invoice."""
        paid.append(amount)
        return f"paid {invoice}"

    told = []
    for falls_to in (3000.0, 9000.0, 10_000.0):
        budgets["ops"] = 10_000.0
        moves = asks(payment(), before=lambda to=falls_to: budgets.update(ops=to), tokens_in=130)
        script = Script(asks(read_budget()), moves, says("Done.", tokens_in=170, tokens_out=3))
        with openai_server(script) as server:
            instrument(create_agent(chat_openai(server.url), [get_budget, pay])).invoke(user("Pay INV-1"))
        told.append(server.requests[-1]["messages"][-1]["content"])

    assert "was 10000.0 when it was read, and is now 3000.0" in told[0]
    assert (told[1:], paid) == (["paid INV-1"] * 2, [4200])
    shown = {run["id"]: run for run in cli("show", "--format", "json").json["runs"]}
    for run, status in zip(all_runs(), ["blocked", "ok", "duplicate"], strict=True):
        read, write = (step for step in shown[run.id]["steps"] if step["kind"] == "tool_call")
        usage = shown[run.id]["usage"]
        assert (write["status"], usage["input_tokens"], usage["output_tokens"]) == (status, 400, 23)
        assert (read["idx"], "observed") in [(edge["idx"], edge["grade"]) for edge in write["depends_on"]]


@pytest.mark.parametrize(
    "handling",
    [
        {},
        {"handle_tool_errors": True},
        {"handle_tool_errors": False},
        {"wrap_tool_call": lambda request, execute: execute(request)},
        {"awrap_tool_call": lambda request, execute: execute(request)},
    ],
)
def test_a_tool_node_gives_the_refusal_to_the_model_whatever_its_hooks(handling, invoke):
    tools = ToolNode([tool(Bank().pay)], **handling)

    state = invoke(
        instrument(build(MessagesState, ask=asking(payment()), tools=tools).compile()), user("Pay")
    )

    answer = state["messages"][-1]
    assert (answer.status, answer.text.startswith("pay did not run")) == ("error", True)
    assert calls(only_run()) == [("pay", "blocked")]


def test_a_refusal_in_a_plain_node_propagates_and_is_not_retried(invoke):
    bank = Bank()

    def act(_):
        bank.get_budget("ops")
        bank.budget = 10
        bank.pay("ops", "INV-1", 4200)

    with pytest.raises(auditcore.ActionBlocked):
        invoke(instrument(build(act=(act, RETRIED)).compile()), {})

    assert calls(only_run()) == [("get_budget", "ok"), ("pay", "blocked")]


def test_retrying_middleware_does_not_see_a_refusal_as_a_failure(invoke):
    script = Script(asks(payment()), says("No."))

    invoke(agent(script, Bank().functions, middleware=[ToolRetryMiddleware(initial_delay=0)]), user("Pay"))

    assert calls(only_run()) == [("pay", "blocked")]


def test_the_gate_judges_the_arguments_that_a_person_edited(invoke):
    bank = Bank()
    script = Script(asks(read_budget()), asks(payment(amount=5)), says("No."))
    middleware = [HumanInTheLoopMiddleware({"pay": True})]
    app = agent(script, bank.functions, middleware=middleware, checkpointer=InMemorySaver())
    edit = {"type": "edit", "edited_action": {"name": "pay", "args": payment(amount=9999).args}}

    invoke(app, user("Pay"), THREAD)
    invoke(app, Command(resume={"decisions": [edit]}), THREAD)

    refused = only_run().tool_calls[-1]
    assert (bank.payments, refused.status, refused.args["amount"]) == ([], "blocked", 9999)


def test_a_hand_written_tool_node_is_tied_to_the_turn_that_asked(invoke):
    bank = Bank()
    tools = {function.__name__: tool(function) for function in bank.functions}
    model = ScriptedModel(Script(asks(read_budget(), payment())))

    def run_tools(state):
        for asked in state["messages"][-1].tool_calls:
            with suppress(auditcore.ActionBlocked):
                yield ToolMessage(tools[asked["name"]].invoke(asked["args"]), tool_call_id=asked["id"])

    builder = build(
        MessagesState,
        think=lambda state: {"messages": model.invoke(state["messages"])},
        act=lambda state: {"messages": list(run_tools(state))},
    )
    invoke(instrument(builder.compile()), user("Pay"))

    assert (calls(only_run()), bank.payments) == ([("get_budget", "ok"), ("pay", "blocked")], [])


def test_a_read_in_an_earlier_turn_of_the_thread_is_the_snapshot(invoke):
    bank = Bank()
    script = Script(asks(read_budget()), says("Shall I?"), asks(payment()), says("It has moved."))
    app = agent(script, bank.functions, checkpointer=InMemorySaver())

    invoke(app, user("Pay INV-1"), THREAD)
    bank.budget = 300.0
    invoke(app, user("Yes"), THREAD)

    assert (bank.payments, "was 5000.0 when it was read" in script.prompts[-1]) == ([], True)


def test_renamed_async_and_class_tools_are_one_step_each_without_injected_arguments():
    @tool("look_up")
    @auditcore.reads("stock")
    async def count_stock(runtime: ToolRuntime) -> int:
        """Count."""
        return len(runtime.state["messages"])

    class Order(BaseTool):
        name: str = "place_order"
        description: str = "Order."

        @auditcore.writes("order:{item}")
        def _run(self, item: str) -> str:
            return "ordered"

    script = Script(asks(call("look_up")), asks(call("place_order", item="tea")), says("Done."))
    asyncio.run(agent(script, [count_stock, Order()], options={"undeclared": "block"}).ainvoke(user("Go")))

    assert [(step.name, step.args, step.result, step.effect) for step in only_run().tool_calls] == [
        ("look_up", {}, 2, "read"),
        ("place_order", {"item": "tea"}, "ordered", "write"),
    ]


def test_undeclared_tools_are_blocked_in_nested_agents_and_behind_a_second_body(invoke):
    ran = []

    def wipe() -> str:
        """Wipe."""
        ran.append("sync")

    async def wipe_async() -> str:
        ran.append("async")

    half = StructuredTool.from_function(auditcore.writes("table")(wipe), wipe_async, name="half")
    script = Script(asks(call("wipe")), asks(call("half")), says("I could not."))
    held = {"inner": create_agent(ScriptedModel(script), [tool(wipe), half])}
    outer = build(MessagesState, delegate=lambda state: held["inner"].invoke(state))

    invoke(instrument(outer.compile(), undeclared="block"), user("Clean up"))

    assert (ran, calls(only_run())) == ([], [("wipe", "blocked"), ("half", "blocked")])


def test_outside_an_audited_run_a_tool_raises_its_refusal():
    instrument(build(wa=lambda _: None).compile()).invoke({})

    with pytest.raises(auditcore.ActionBlocked):
        tool(Bank().pay).invoke({"type": "tool_call", "id": "c1", "name": "pay", "args": payment().args})


def pays_then_fails(bank):
    failures = [ConnectionError()]

    def act(_):
        bank.pay("ops", "INV-1", 1)
        if failures:
            raise failures.pop()

    return act


def test_a_retried_node_pays_once(invoke):
    bank = free_bank()

    invoke(instrument(build(act=(pays_then_fails(bank), RETRIED)).compile()), {})

    assert (len(bank.payments), calls(only_run())) == (1, [("pay", "ok"), ("pay", "duplicate")])


def test_a_failed_thread_that_is_taken_up_again_pays_once(invoke):
    bank = free_bank()
    app = instrument(build(act=pays_then_fails(bank)).compile(InMemorySaver()))

    with pytest.raises(ConnectionError):
        invoke(app, {}, THREAD)
    invoke(app, None, THREAD)

    assert (len(bank.payments), [run.status for run in all_runs()]) == (1, ["error", "ok"])


def test_a_node_that_pays_and_then_interrupts_pays_once_but_each_pass_of_a_loop_pays(invoke):
    bank = free_bank()

    def act(_):
        bank.pay("ops", "INV-1", 1)
        return Command(goto="act" if interrupt("again?") == "yes" else "__end__")

    app = instrument(build(act=act).compile(InMemorySaver()))
    for given in ({}, Command(resume="yes"), Command(resume="no")):
        invoke(app, given, THREAD)

    assert [status for _, status in calls(only_run())] == ["ok", "duplicate", "ok", "duplicate"]


@pytest.mark.parametrize(("key", "payments"), [("{invoice}", 1), (None, 2)])
def test_a_subgraph_retry_and_time_travel_into_a_plain_node_need_a_business_key(key, payments, invoke):
    retried, travelled = free_bank(key=key), free_bank(key=key and "other {invoice}")
    inner = build(act=pays_then_fails(retried)).compile()
    app = instrument(
        build(act=lambda _: {"log": [travelled.pay("ops", "INV-1", 1)]}).compile(InMemorySaver())
    )

    invoke(instrument(build(inner=(inner, RETRIED)).compile()), {})
    invoke(app, {}, THREAD)
    invoke(app, None, checkpoint_before(app, "act"))

    assert (len(retried.payments), len(travelled.payments)) == (payments, payments)


def test_time_travel_and_an_edit_before_the_tools_do_not_pay_again_even_after_an_undo(invoke):
    refunds = []
    bank = free_bank(undo=refunds.append)
    script = Script(asks(payment()), *[says("Done.")] * 4)
    app = agent(script, [bank.pay], checkpointer=InMemorySaver())
    invoke(app, user("Pay"), THREAD)
    old = checkpoint_before(app, "tools")

    invoke(app, None, old)
    invoke(app, None, app.update_state(old, {"messages": []}, as_node="model"))
    auditcore.undo(all_runs()[0].tool_calls[0].guard.action_id)
    invoke(app, None, old)

    assert (len(bank.payments), len(refunds)) == (1, 1)
    assert [calls(run)[0][1] for run in all_runs() if run.name == "LangGraph"][1:] == ["duplicate"] * 2 + [
        "undone"
    ]
    assert "undone" in script.prompts[-1]


CRASHING = """
    import os, sys
    from langgraph.checkpoint.sqlite import SqliteSaver
    from langgraph.graph import START, StateGraph
    import auditcore
    from auditcore_langgraph import instrument

    @auditcore.writes("invoice")
    def pay():
        print("paid", flush=True)

    def act(state):
        pay()
        if sys.argv[1] == "crash":
            os._exit(0)

    with SqliteSaver.from_conn_string("threads.db") as saver:
        app = instrument(StateGraph(dict).add_node(act).add_edge(START, "act").compile(saver))
        given = {"go": 1} if sys.argv[1] == "crash" else None
        app.invoke(given, {"configurable": {"thread_id": "t1"}}, durability="sync")
"""


def test_a_crash_after_the_payment_with_sync_durability_pays_once():
    assert [output_of(start(CRASHING, how)) for how in ("crash", "recover")] == ["paid", ""]
    assert [(run.status, calls(run)) for run in all_runs()] == [
        ("incomplete", [("pay", "ok")]),
        ("ok", [("pay", "duplicate")]),
    ]


def test_a_request_that_is_cancelled_while_the_tool_runs_leaves_it_in_doubt():
    async def main():
        started = asyncio.Event()

        @auditcore.writes("refund")
        async def refund() -> str:
            """Refund."""
            started.set()
            await asyncio.Event().wait()

        request = asyncio.create_task(agent(Script(asks(call("refund"))), [refund]).ainvoke(user("Go")))
        await started.wait()
        request.cancel()
        with pytest.raises(asyncio.CancelledError):
            await request

    asyncio.run(main())

    assert (only_run().status, calls(only_run())) == ("error", [("refund", "in_doubt")])


def test_a_tool_that_outlives_its_cancelled_request_stays_in_its_run():
    bank, started, cancelled = free_bank(key="{labels.tenant}"), threading.Event(), threading.Event()

    def slow() -> str:
        """Think, then pay."""
        started.set()
        assert cancelled.wait(PATIENCE)
        return bank.pay("ops", "INV-1", 1)

    async def main():
        app = agent(Script(asks(call("slow"))), [slow], options={"labels": {"tenant": "north"}})
        request = asyncio.create_task(app.ainvoke(user("Go"), THREAD))
        await asyncio.to_thread(started.wait, PATIENCE)
        request.cancel()
        with suppress(asyncio.CancelledError):
            await request
        cancelled.set()

    asyncio.run(main())

    assert (bank.payments, calls(only_run())[-1]) == ([("INV-1", 1)], ("pay", "ok"))


def by_hand(script, *functions, **options):
    """A tool node as LangGraph's own tutorial writes it."""
    model, tools = ScriptedModel(script), {function.__name__: tool(function) for function in functions}

    def run_tools(state):
        (asked,) = state["messages"][-1].tool_calls
        result = tools[asked["name"]].invoke(asked["args"])
        return {"messages": [ToolMessage(result, tool_call_id=asked["id"])]}

    def ask(state):
        return {"messages": model.invoke(state["messages"])}

    return instrument(build(MessagesState, ask=ask, tools=run_tools, answer=ask).compile(), **options)


def test_a_hand_written_tool_node_can_get_a_refusal_as_the_result(invoke):
    bank, script = Bank(), Script(asks(payment()), asks(payment()), says("I must look first."))
    with pytest.raises(auditcore.ActionBlocked):
        invoke(by_hand(script, bank.pay), user("Pay"))

    invoke(by_hand(script, bank.pay, refusals="return"), user("Pay"))

    assert ("pay did not run" in script.prompts[-1], bank.payments) == (True, [])
    assert (all_runs()[1].status, calls(all_runs()[1])) == ("ok", [("pay", "blocked")])


def test_a_refusal_is_never_returned_into_the_body_of_another_tool(invoke):
    pay = tool(Bank().pay)

    def settle() -> str:
        """Settle up."""
        pay.invoke(payment().args)
        return "settled"

    script = Script(asks(call("settle")), says("It failed."))

    invoke(by_hand(script, settle, refusals="return"), user("Go"))

    assert calls(only_run()) == [("settle", "blocked"), ("pay", "blocked")]
