"""Runs, model turns and tool calls, under each way to call a graph."""

import asyncio
import threading

import pytest
from langchain.agents import create_agent
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.documents import Document
from langchain_core.language_models import FakeListLLM, FakeMessagesListChatModel
from langchain_core.messages import AIMessage, HumanMessage
from langchain_core.output_parsers import StrOutputParser
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.retrievers import BaseRetriever
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.func import entrypoint, task
from langgraph.graph import MessagesState, StateGraph
from langgraph.types import Command, RetryPolicy, interrupt

import auditcore
import auditcore_langgraph
from auditcore._log.opening import current_log
from auditcore.adapter import current
from auditcore_langgraph import AuditCallbackHandler, instrument
from support.bank import Bank, payment, read_budget
from support.graphs import (
    THREAD,
    agent,
    all_runs,
    build,
    calls,
    edges,
    handoffs,
    named,
    nodes,
    only_run,
    user,
)
from support.langchain_models import ScriptedModel, chat_openai
from support.openai_server import SERVED_MODEL, openai_server
from support.scripts import Script, asks, call, says

PATIENCE = 60
AT_ONCE = RetryPolicy(initial_interval=0, jitter=False)


async def collect(stream):
    return [chunk async for chunk in stream]


def event_names(app, given):
    return [(e["event"], e["name"]) for e in asyncio.run(collect(app.astream_events(given, version="v2")))]


WAYS = {
    "invoke": lambda app, given: app.invoke(given),
    "stream": lambda app, given: list(app.stream(given, stream_mode=["updates", "values"], subgraphs=True)),
    "batch": lambda app, given: app.batch([given]),
    "ainvoke": lambda app, given: asyncio.run(app.ainvoke(given)),
    "astream": lambda app, given: asyncio.run(collect(app.astream(given))),
    "abatch": lambda app, given: asyncio.run(app.abatch([given])),
    "astream_events": event_names,
    "v2": lambda app, given: app.invoke(given, version="v2"),
}


@pytest.mark.parametrize("way", WAYS.values(), ids=WAYS)
def test_every_way_to_call_returns_the_same_and_records_the_same(way):
    graph = build(wa=lambda _: {"a": 1}, reader=lambda state: {"b": state["a"]}).compile()

    assert way(instrument(graph), {"c": 3}) == way(graph, {"c": 3})

    run = only_run()
    assert (run.status, run.input, run.final_output) == ("ok", {"c": 3}, {"a": 1, "b": 1, "c": 3, "log": []})
    assert (nodes(run), edges(run)) == ([("wa", "ok"), ("reader", "ok")], ["wa>reader:a"])
    assert current() is None


def test_runs_that_overlap_in_a_batch_stay_apart():
    both = threading.Barrier(2, timeout=PATIENCE)

    def meet(state):
        both.wait()
        return {"b": state["a"]}

    app = instrument(build(meet=meet, reader=lambda state: {"c": state["b"]}).compile())

    app.batch([{"a": 1}, {"a": 2}])

    assert sorted([step.result for step in run.steps] for run in all_runs() if run.input["a"] == 2) == [
        [{"b": 2}, {"c": 2}]
    ]
    assert [edges(run) for run in all_runs()] == [["meet>reader:b"]] * 2


def test_a_failed_attempt_and_its_retry_are_both_steps_also_in_a_subgraph(invoke):
    failures = [ConnectionError("reset")]

    def flaky(state):
        if failures:
            raise failures.pop()
        return {"b": state["a"]}

    inner = build(flaky=flaky).compile()
    outer = build(wa=lambda _: {"a": 1}, inner=(inner, {"retry_policy": AT_ONCE}))

    invoke(instrument(outer.compile(InMemorySaver())), {}, THREAD)

    run = only_run()
    assert nodes(run)[1:] == [
        ("inner", "error"),
        ("inner/flaky", "error"),
        ("inner", "ok"),
        ("inner/flaky", "ok"),
    ]
    assert (run.status, run.steps[2].error, run.steps[3].exec_preds) == ("ok", "ConnectionError: reset", [1])


def test_a_failing_node_fails_the_run(invoke):
    with pytest.raises(ZeroDivisionError):
        invoke(instrument(build(wa=lambda _: {"a": 0}, divide=lambda s: {"b": 1 / s["a"]}).compile()), {})

    run = only_run()
    assert (run.status, nodes(run)[1], edges(run)) == ("error", ("divide", "error"), ["wa>divide:a"])


def test_a_stream_that_is_closed_early_is_no_error_and_stays_paused_if_it_paused():
    app = instrument(
        build(wa=lambda _: {"a": 1}, ask=lambda _: {"b": interrupt("b?")}).compile(InMemorySaver())
    )

    for thread, last in (("early", "wa"), ("paused", "__interrupt__")):
        stream = app.stream({}, {"configurable": {"thread_id": thread}})
        next(chunk for chunk in stream if last in chunk)
        assert current() is None
        stream.close()

    assert [(run.status, nodes(run)[-1]) for run in all_runs()] == [
        ("ok", ("wa", "ok")),
        ("paused", ("ask", "held")),
    ]


def test_an_interrupt_in_a_subgraph_and_its_resume_are_one_run_with_edges_across_the_pause(invoke):
    inner = build(wb=lambda _: {"b": 2}, ask=lambda s: {"c": s["a"] + s["b"] + interrupt("more?")}).compile()
    outer = build(wa=lambda _: {"a": 1}, inner=inner, reader=lambda s: {"log": [s["b"], s["c"]]})
    app = instrument(outer.compile(InMemorySaver()))

    invoke(app, {}, THREAD)
    assert invoke(app, Command(resume=10), THREAD)["log"] == [2, 13]

    run = only_run()
    assert (run.status, {step.status for step in run.steps}) == ("ok", {"ok", "held"})
    assert [step.result for step in run.steps if step.kind == "message"] == [10]
    assert edges(run) == [
        "inner/ask>reader:c",
        *["inner/wb>inner/ask:b"] * 2,
        "inner/wb>reader:b",
        *["wa>inner/ask:a"] * 2,
    ]


def test_the_functional_api_records_tasks_once_across_a_resume():
    @task
    def double(number):
        return number * 2

    @entrypoint(checkpointer=InMemorySaver())
    def main(given):
        doubled = [future.result() for future in [double(n) for n in given["numbers"]]]
        return sum(doubled) + interrupt("more?")

    app = instrument(main)
    app.invoke({"numbers": [1, 2]}, THREAD)

    assert app.invoke(Command(resume=10), THREAD) == 16
    run = only_run()
    assert nodes(run) == [("main", "held"), ("main/double", "ok"), ("main/double", "ok"), ("main", "ok")]
    assert sorted((step.args["number"], step.result) for step in named(run, "main/double")) == [
        (1, 2),
        (2, 4),
    ]
    assert (run.steps[-1].args, run.final_output) == ({"numbers": [1, 2]}, 16)


def test_an_agent_run_has_the_message_the_prompt_the_turns_and_the_calls(invoke):
    script = Script(asks(read_budget()), says("5000."))

    invoke(agent(script, Bank().functions, system_prompt="Be brief.", name="payer"), user("What is left?"))

    run = only_run()
    assert [(step.kind, step.name, step.agent) for step in run.steps] == [
        ("message", None, "user"),
        ("node", "model", "payer"),
        ("decision", None, "payer"),
        ("node", "tools", "payer"),
        ("tool_call", "get_budget", "payer"),
        ("node", "model", "payer"),
        ("decision", None, "payer"),
    ]
    assert (run.name, run.system, run.steps[0].result) == ("payer", "Be brief.", "What is left?")
    assert (run.final_output, "decision>get_budget" in handoffs(run)) == ("5000.", True)
    assert [[edge.src_idx for edge in step.deps] for step in run.steps if step.kind == "node"] == [
        [0],
        [1],
        [1, 3],
    ]
    assert (edges(run, "inferred"), run.steps[1].result) == ([], {"messages": [{"type": "ai"}]})


def test_a_value_that_the_model_made_up_has_no_source_among_the_nodes(cli):
    script = Script(asks(read_budget()), asks(payment("INV-88213")), says("Paid."))
    agent(script, Bank().functions).invoke(user("Pay the open invoice"))

    (run,) = cli("rank", "--format", "json").json["runs"]

    assert "invoice" in [finding["argument"] for finding in run["findings"]]


def test_instrumenting_again_keeps_the_options_that_it_does_not_give():
    app = instrument(build(wa=lambda _: None).compile(), labels={"tenant": "north"})

    assert instrument(app) is app
    instrument(app, name="renamed").invoke({})

    assert (only_run().name, only_run().labels, len(only_run().steps)) == ("renamed", {"tenant": "north"}, 1)


@pytest.mark.parametrize(("stream_usage", "tokens"), [(True, 200), (False, None)])
def test_streamed_turns_have_their_usage_or_none(stream_usage, tokens):
    with openai_server(Script(asks(read_budget()), says("5000 left."))) as server:
        model = chat_openai(server.url, stream_usage=stream_usage)
        app = instrument(create_agent(model, [tool(Bank().get_budget)]))
        chunks = [chunk.text for chunk, _ in app.stream(user("Left?"), stream_mode="messages")]

    run = only_run()
    assert ("5000 " in chunks, run.usage.input_tokens, calls(run)) == (True, tokens, [("get_budget", "ok")])
    assert (run.steps[-1].result, run.steps[-1].model) == ("5000 left.", SERVED_MODEL)
    assert (run.usage.cost_usd is None) == (tokens is None)


def test_a_hosted_tool_is_recorded_as_not_gated():
    answer = AIMessage(
        content_blocks=[
            {"type": "server_tool_call", "id": "s1", "name": "web_search", "args": {"query": "rates"}},
            {"type": "server_tool_result", "tool_call_id": "s1", "status": "success", "output": "4%"},
            {"type": "text", "text": "It is 4%."},
        ]
    )
    app = instrument(create_agent(FakeMessagesListChatModel(responses=[answer])))

    app.invoke(user("Rates?"))

    (search,) = only_run().tool_calls
    assert (search.name, search.args, search.result) == ("web_search", {"query": "rates"}, "4%")
    assert search.node_attrs == {"hosted": True, "gated": False}
    assert auditcore_langgraph.playback(app, only_run()).departure is None


def test_a_result_that_no_tool_gave_is_no_tool_step():
    bank = Bank()

    agent(Script(says("Observation: paid INV-1"), says("")), bank.functions).invoke(user("Pay"))
    agent(Script(asks(call("missing")), says("Sorry.")), bank.functions).invoke(user("Pay"))

    assert [run.tool_calls for run in all_runs()] == [[], []]


def test_a_reused_call_id_pairs_in_order_and_each_call_runs(invoke):
    bank, asked = Bank(key=None, relies_on=None, policy=None), payment()

    invoke(agent(Script(asks(asked), asks(asked), says("Twice.")), bank.functions), user("Pay twice"))

    run = only_run()
    assert [step.turn for step in run.tool_calls] == [step.idx for step in named(run, "decision")[:2]]
    assert len(bank.payments) == 2


def test_a_write_that_returns_an_error_is_an_attempt():
    @auditcore.writes("order", no_effect=lambda result: str(result).startswith("Error"))
    def cancel() -> str:
        """Cancel the order."""
        return "Error: it has shipped"

    agent(Script(asks(call("cancel")), says("Too late.")), [cancel]).invoke(user("Cancel"))

    (step,) = only_run().tool_calls
    assert (step.status, step.guard.state) == ("error", "no_effect")


def test_several_handlers_and_instrument_together_record_each_step_once(invoke):
    handler = AuditCallbackHandler()
    app = agent(Script(says("Hi.")), [], options={"name": "mine"}).with_config(callbacks=[handler])

    invoke(app, user("Hello"), {"callbacks": [handler, AuditCallbackHandler()]})

    assert (only_run().name, [step.kind for step in only_run().steps]) == (
        "mine",
        ["message", "node", "decision"],
    )


def test_a_call_with_its_own_callbacks_is_still_recorded_and_they_still_fire(invoke):
    class Counting(BaseCallbackHandler):
        ends = 0

        def on_llm_end(self, *_, **__):
            self.ends += 1

    model, counting = ScriptedModel(Script(says("Hi."))), Counting()
    graph = build(
        MessagesState, talk=lambda s: {"messages": model.invoke(s["messages"], {"callbacks": [counting]})}
    )

    invoke(instrument(graph.compile()), user("Hello"))

    turn = only_run().steps[-1]
    assert (turn.kind, turn.parent, turn.tokens_in, counting.ends) == ("decision", 1, 100, 1)


def test_openinference_and_the_adapter_see_the_same_run():
    instrumentation = pytest.importorskip("openinference.instrumentation.langchain")
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import SimpleSpanProcessor
    from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

    provider, spans = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(spans))
    instrumentor = instrumentation.LangChainInstrumentor()
    instrumentor.instrument(tracer_provider=provider)
    try:
        instrument(build(wa=lambda _: {"a": 1, "c": 1}, reader=lambda s: {"b": s["a"]}).compile()).invoke({})
    finally:
        instrumentor.uninstrument()

    assert [span.name for span in spans.get_finished_spans()] == ["wa", "reader", "LangGraph"]
    assert (edges(only_run()), edges(only_run(), "inferred")) == (["wa>reader:a"], [])


def test_the_handler_serves_plain_runnables(invoke):
    class Library(BaseRetriever):
        def _get_relevant_documents(self, query, **_):
            return [Document("Tea is at four.")]

    prompt = ChatPromptTemplate([("system", "Use the notes."), ("user", "{notes}")])
    chain = {"notes": Library()} | prompt | ScriptedModel(Script(says("At four."))) | StrOutputParser()
    config = {"callbacks": [AuditCallbackHandler(labels={"tenant": "north"}, name="faq")]}

    assert invoke(chain, "When is tea?", config) == "At four."
    invoke(FakeListLLM(responses=["Done."]), "Finish", config)
    invoke(tool(Bank().get_budget), {"team": "ops"}, config)

    asked, completed, looked = all_runs()
    assert (asked.name, asked.labels, asked.system) == ("faq", {"tenant": "north"}, "Use the notes.")
    assert (nodes(asked), asked.usage.input_tokens) == ([("Library", "ok")], 100)
    assert (completed.final_output, calls(looked), looked.status) == ("Done.", [("get_budget", "ok")], "ok")


def test_the_handler_gates_an_agent_and_queues_its_reviews(invoke):
    bank = Bank(review=True)
    script = Script(asks(read_budget()), asks(payment()), says("It waits."))
    app = create_agent(ScriptedModel(script), [tool(f) for f in bank.functions], checkpointer=InMemorySaver())

    invoke(app, user("Pay"), {**THREAD, "callbacks": [AuditCallbackHandler()]})

    assert (calls(only_run()), only_run().conversation) == ([("get_budget", "ok"), ("pay", "held")], "t1")
    assert "waits for a person" in script.prompts[-1]


def test_labels_come_from_the_config_or_the_context():
    graph = build(wa=lambda _: {"a": 1}).compile()

    instrument(graph, labels=lambda config: {"actor": config["configurable"]["who"]}).invoke(
        {}, {"who": "ann"}
    )
    instrument(graph, labels=lambda _, context: {"tenant": context}).invoke({}, context="north")

    assert [run.labels for run in all_runs()] == [{"actor": "ann"}, {"tenant": "north"}]


@pytest.mark.filterwarnings("ignore::auditcore.AuditWarning")
def test_broken_labels_block_only_the_writes_that_need_them():
    needs, free = Bank(key="{labels.tenant}/{invoice}"), Bank()

    for bank in (needs, free):
        script = Script(asks(read_budget()), asks(payment()), says("Done."))
        with pytest.warns(auditcore.AuditWarning, match="KeyError"):
            agent(script, bank.functions, options={"labels": lambda config: config["nope"]}).invoke(
                user("Pay")
            )

    assert (needs.payments, len(free.payments)) == ([], 1)


def test_an_instrumented_app_inside_a_capture_or_another_app_joins_that_run(invoke):
    inner = instrument(build(leaf=lambda _: {"a": 1}).compile(), labels={"tenant": "north"}, name="helper")
    outer = instrument(build(inner=inner, reader=lambda state: {"b": state["a"]}).compile())

    with auditcore.capture("request"):
        invoke(outer, {})

    run = only_run()
    assert (run.name, run.labels, run.status) == ("request", {"tenant": "north"}, "ok")
    assert [step.name for step in run.steps] == ["LangGraph", "inner", "helper", "leaf", "reader"]
    assert edges(run) == ["inner/leaf>reader:a"]


def resend_history(turns):
    app, history = agent(Script(*[says(f"answer {n:04}") for n in range(turns)]), []), []
    for n in range(turns):
        history = app.invoke({"messages": [*history, HumanMessage(f"question {n:04}")]})["messages"]
        yield


def echo_whole_state_from_a_subgraph(turns):
    model = ScriptedModel(Script(*[says(f"answer {n:04}") for n in range(turns)]))
    inner = build(MessagesState, talk=lambda s: {"messages": [*s["messages"], model.invoke(s["messages"])]})
    app = instrument(build(MessagesState, inner=inner.compile(), same=lambda s: s).compile(InMemorySaver()))
    for n in range(turns):
        yield app.invoke(user(f"question {n:04}"), THREAD)


@pytest.mark.parametrize("conversation", [resend_history, echo_whole_state_from_a_subgraph])
def test_a_turn_stores_only_what_is_new(conversation):
    for _ in conversation(12):
        pass

    last = repr(all_runs()[-1])
    assert ("question 0011" in last, "answer 0011" in last, " 0010" in last) == (True, True, False)
    assert current_log().store.size() <= 12 * 8


@pytest.mark.parametrize(
    ("app", "options", "message"),
    [
        (StateGraph(MessagesState), {}, "not compiled"),
        (StrOutputParser(), {}, "AuditCallbackHandler"),
        (None, {"undeclared": "deny"}, "'allow' or 'block'"),
        (None, {"review": "wait"}, "'pause' or 'queue'"),
        (None, {"labels": "north"}, "mapping or a function"),
    ],
)
def test_what_cannot_be_instrumented_is_named(app, options, message):
    with pytest.raises(auditcore.InputError, match=message):
        instrument(app, **options)


def test_a_private_name_that_has_moved_is_reported_at_instrument(monkeypatch):
    graph = build(wa=lambda _: None).compile()
    monkeypatch.setattr("langgraph._internal._constants.CONFIG_KEY_SEND", "__moved")

    with pytest.raises(auditcore.AuditError, match=r"needs __pregel_send.*supports langgraph 1"):
        instrument(graph)


def test_a_suite_can_give_a_chat_agent_plain_text_even_if_its_tools_are_async():
    async def look() -> str:
        """Look."""
        return "seen"

    app = agent(Script(asks(call("look")), says("Seen.")), [look], checkpointer=InMemorySaver())

    assert auditcore_langgraph._invoke(app, "Look") == "Seen."
    assert calls(only_run()) == [("look", "ok")]
