"""Today's graph against a recorded run."""

import asyncio
from typing import Annotated

import pytest
from langchain.agents import create_agent
from langchain_core.language_models import FakeListLLM
from langchain_core.messages import ToolMessage
from langchain_core.tools import InjectedToolCallId, tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.func import entrypoint, task
from langgraph.graph import START, MessagesState
from langgraph.prebuilt import ToolNode
from langgraph.runtime import Runtime
from langgraph.store.memory import InMemoryStore
from langgraph.types import Command, RetryPolicy, Send, interrupt
from pydantic import BaseModel

import auditcore
from auditcore_langgraph import instrument, playback
from support.bank import Bank, payment, read_budget
from support.graphs import THREAD, agent, all_runs, build, calls, only_run, user
from support.langchain_models import ScriptedModel, chat_openai
from support.openai_server import openai_server
from support.scripts import ModelDown, Script, asks, call, fails, says


def test_models_and_tools_in_plain_nodes_are_answered_and_nothing_of_the_users_is_touched():
    sent, saver, store = [], InMemorySaver(), InMemoryStore()

    @tool
    def send(text: str) -> dict:
        """Send."""
        sent.append(text)
        return {"id": 7}

    with openai_server(Script(says("Dear Ann"))) as server:
        model, completer = chat_openai(server.url), FakeListLLM(responses=["!", "never"])

        def write(_, runtime: Runtime):
            text = "".join(chunk.text for chunk in model.stream("Greet")) + completer.invoke("End")
            runtime.store.put(("sent",), str(len(sent)), {})
            return {"log": [text], "a": send.invoke({"text": text})["id"]}

        app = instrument(build(write=write).compile(saver, store=store))
        output = app.invoke({}, THREAD)
        before = (list(saver.list(None)), store.search(("sent",)))

        played = playback(app, only_run())

    assert (played.departure, played.output, sent, len(server.requests)) == (None, output, ["Dear Ann!"], 1)
    assert (list(saver.list(None)), store.search(("sent",))) == before


def test_changed_arguments_and_a_changed_prompt_are_departures():
    bank = Bank(relies_on=None, policy=None)

    def paying(amount):
        return build(act=lambda _: {"log": [bank.pay("ops", "INV-1", amount)]}).compile()

    instrument(paying(49.99)).invoke({})
    agent(Script(says("Hi.")), [], system_prompt="Be kind.").invoke(user("Hello"))
    paid, greeted = all_runs()

    dearer = playback(paying(499.99), paid).departure
    ruder = playback(agent(Script(), [], system_prompt="Be curt."), greeted).departure

    assert (dearer.step, "499.99" in dearer.reason, len(bank.payments)) == (paid.tool_calls[0].idx, True, 1)
    assert (greeted.steps[ruder.step].kind, "system prompt" in ruder.reason) == ("decision", True)


def test_parallel_model_calls_each_get_their_own_answer():
    model = ScriptedModel(Script(**{word: [says(word.upper())] for word in ("alpha", "beta", "gamma")}))
    builder = build(edges="", shout=lambda word: {"log": [model.invoke(word).text]})
    builder.add_conditional_edges(
        START, lambda _: [Send("shout", w) for w in ("alpha", "beta", "gamma")], ["shout"]
    )
    app = instrument(builder.compile())
    app.invoke({})
    run = only_run()
    first, *_, last = (step for step in run.steps if step.kind == "decision")
    first.result, last.result = last.result, first.result
    first.node_attrs, last.node_attrs = last.node_attrs, first.node_attrs

    assert playback(app, run).output == {"log": ["ALPHA", "BETA", "GAMMA"]}


def test_a_later_turn_is_played_on_the_state_that_earlier_turns_left():
    model = ScriptedModel(Script(says("One."), says("Two.")))

    def talk(state):
        assert model.invoke(state["messages"])
        return {"messages": [("ai", f"seen {len(state['messages'])}")]}

    app = instrument(build(MessagesState, talk=talk).compile(InMemorySaver()))
    for text in ("First", "Second"):
        app.invoke(user(text), THREAD)

    played = playback(app, all_runs()[1].id)

    assert (played.departure, played.trace.final_output) == (None, "seen 3")


def test_interrupts_get_their_recorded_answers_and_static_pauses_are_passed():
    builder = build(ask=lambda _: {"a": interrupt("a?") + interrupt("more?")}, last=lambda s: {"b": s["a"]})
    app = instrument(builder.compile(InMemorySaver(), interrupt_before=["last"]))

    for given in ({}, Command(resume=1), Command(resume=2), None):
        output = app.invoke(given, THREAD)
        played = playback(app, only_run())
        assert (played.departure, played.trace.status) == (None, only_run().status)

    assert played.output == output == {"a": 3, "b": 3, "log": []}


def test_a_run_that_waited_for_a_review_plays_through():
    bank = Bank(relies_on=None, policy=None, review=lambda action: action.arguments["amount"] > 100)
    model = ScriptedModel(Script(asks(payment("A", 1), payment("B", 500))))
    builder = build(
        MessagesState,
        model=lambda s: {"messages": model.invoke(s["messages"])},
        tools=ToolNode([tool(bank.pay)]),
    )
    app = instrument(builder.compile(InMemorySaver()))
    (asked,) = app.invoke(user("Pay"), THREAD)["__interrupt__"]
    app.invoke(Command(resume={asked.id: True}), THREAD)

    assert (playback(app, only_run()).departure, len(bank.payments)) == (None, 2)


def test_a_refusal_a_failure_and_its_retry_are_played_as_they_happened():
    failures = [ConnectionError("reset")]

    def ping() -> str:
        """Ping."""
        if failures:
            raise failures.pop()
        return "pong"

    model = ScriptedModel(Script(asks(payment()), asks(call("ping"))))
    tools = (
        ToolNode([tool(Bank().pay), tool(ping)]),
        {"retry_policy": RetryPolicy(initial_interval=0, jitter=False)},
    )

    def think(state):
        return {"messages": model.invoke(state["messages"])}

    app = instrument(build(MessagesState, one=think, first=tools, two=think, second=tools).compile())
    app.invoke(user("Go"))

    played = playback(app, only_run())

    assert (played.departure, calls(played.trace)) == (
        None,
        [("pay", "blocked"), ("ping", "error"), ("ping", "ok")],
    )


def test_a_tool_that_hands_off_with_a_command_is_played():
    def hand_off(call_id: Annotated[str, InjectedToolCallId]) -> Command:
        """Hand off."""
        return Command(
            graph=Command.PARENT, goto="other", update={"messages": [ToolMessage("ok", tool_call_id=call_id)]}
        )

    first = create_agent(ScriptedModel(Script(asks(call("hand_off")))), [tool(hand_off)])
    builder = build(
        MessagesState, edges="START>first", first=first, other=lambda _: {"messages": [("ai", "Mine.")]}
    )
    app = instrument(builder.compile())
    app.invoke(user("Go"))

    played = playback(app, only_run())

    assert {step.status for step in only_run().steps} == {"ok"}
    assert (played.departure, played.trace.final_output) == (None, "Mine.")


def test_structured_output_is_played():
    class Verdict(BaseModel):
        ok: bool

    with openai_server(Script(says('{"ok": true}'))) as server:
        judge = chat_openai(server.url).with_structured_output(Verdict)
        app = instrument(build(judge=lambda _: {"a": int(judge.invoke("Well?").ok)}).compile())
        app.invoke({})

    assert playback(app, only_run()).output == {"a": 1, "log": []}


def test_an_async_entrypoint_is_played_even_inside_an_event_loop():
    model = ScriptedModel(Script(says("Hi.")))

    @task
    async def greet(name):
        return (await model.ainvoke(name)).text

    @entrypoint()
    async def main(name):
        return await greet(name)

    async def record_and_play():
        await instrument(main).ainvoke("Ann")
        return playback(main, only_run())

    played = asyncio.run(record_and_play())

    assert (played.departure, played.output) == (None, "Hi.")


def test_a_redacted_input_is_an_error_that_says_so():
    app = instrument(build(dict, keep=lambda _: None).compile())
    app.invoke({"password": "correct horse battery staple"})

    with pytest.raises(auditcore.InputError, match="input is redacted"):
        playback(app, only_run())


def test_after_a_playback_models_and_tools_are_real_again():
    bank = Bank()
    script = Script(asks(read_budget()), says("5000."), asks(read_budget()), says("Still 5000."))
    app = agent(script, bank.functions)
    app.invoke(user("Left?"))
    playback(app, only_run())

    assert (app.invoke(user("Now?"))["messages"][-1].text, bank.reads) == ("Still 5000.", 2)


def test_a_run_that_a_capture_opened_is_played_from_its_graph():
    app = agent(Script(asks(read_budget()), says("5000.")), Bank().functions, checkpointer=InMemorySaver())
    with auditcore.capture("request"):
        app.invoke(user("Left?"), THREAD)

    played = playback(app, only_run())

    assert (played.departure, played.output["messages"][-1].text) == (None, "5000.")


def test_a_run_that_began_by_time_travel_says_why_it_cannot_be_played():
    app = instrument(build(wa=lambda _: {"a": 1}).compile(InMemorySaver()))
    app.invoke({}, THREAD)
    app.invoke(None, list(app.get_state_history(THREAD))[1].config)

    with pytest.raises(auditcore.InputError, match="does not begin with an input"):
        playback(app, all_runs()[1])


class OutOfStock(Exception):
    def __init__(self, item, *, left):
        super().__init__(f"{left} of {item}")


def test_a_tool_and_a_model_raise_what_they_raised_as_its_own_type():
    @tool
    def reserve(item: str) -> str:
        """Reserve."""
        raise OutOfStock(item, left=0)

    model = ScriptedModel(Script(fails()))

    def act(_):
        with pytest.raises(OutOfStock, match="0 of tea"):
            reserve.invoke({"item": "tea"})
        with pytest.raises(ModelDown):
            model.invoke("What now?")
        return {"a": 1}

    app = instrument(build(act=act).compile())
    app.invoke({})

    assert playback(app, only_run()).departure is None
