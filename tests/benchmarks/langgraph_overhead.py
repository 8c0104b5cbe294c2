"""Time added to a LangGraph node, stored and signed, beside OpenInference exporting to memory; and the
size of the log over a conversation of 1,000 turns.

    python tests/benchmarks/langgraph_overhead.py [--profile]
"""

import cProfile
import gc
import os
import pstats
import sys
import tempfile
import time
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import TypedDict

os.environ["LANGSMITH_TRACING"] = "false"

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, HumanMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langgraph.graph import START, StateGraph
from openinference.instrumentation.langchain import LangChainInstrumentor
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

import auditcore
from auditcore._log.opening import current_log
from auditcore_langgraph import instrument

ROUNDS, NODES_A_ROUND, TURNS = 12, 200, 1000


class State(TypedDict):
    count: int
    note: str


def chain(nodes):
    builder = StateGraph(State).add_edge(START, "n0")
    builder.add_sequence([(f"n{n}", lambda state: {"count": state["count"] + 1}) for n in range(nodes)])
    return builder.compile()


@contextmanager
def openinference():
    provider, spans, instrumentor = TracerProvider(), InMemorySpanExporter(), LangChainInstrumentor()
    provider.add_span_processor(SimpleSpanProcessor(spans))
    instrumentor.instrument(tracer_provider=provider)
    yield
    instrumentor.uninstrument()
    assert len(spans.get_finished_spans()) > NODES_A_ROUND


def microseconds_a_node(app, nodes):
    gc.collect()
    started = time.process_time()
    for _ in range(NODES_A_ROUND // nodes):
        app.invoke({"count": 0, "note": "x" * 200}, {"recursion_limit": nodes + 1})
    return (time.process_time() - started) / NODES_A_ROUND * 1e6


def compare(nodes):
    graph = chain(nodes)
    forms = [(graph, nullcontext), (instrument(graph), nullcontext), (graph, openinference)]
    best = [float("inf")] * len(forms)
    for _ in range(ROUNDS):
        for place, (app, around) in enumerate(forms):
            with around():
                best[place] = min(best[place], microseconds_a_node(app, nodes))
    plain, ours, peer = best[0], best[1] - best[0], best[2] - best[0]
    print(
        f"{nodes:>3} nodes a run: plain {plain:.0f} us a node; auditcore adds {ours:.0f}, "
        f"OpenInference adds {peer:.0f}; ratio {ours / peer:.2f} (goal: at most 0.75)"
    )


class Chat(TypedDict):
    messages: list


class Echo(BaseChatModel):
    _llm_type = property(lambda _: "echo")

    def _generate(self, messages, *_, **__):
        return ChatResult(generations=[ChatGeneration(message=AIMessage(f"You said: {messages[-1].text}"))])


def conversation(folder):
    """The app is handed the whole history at every turn, and its node returns all of it."""
    auditcore.configure(store=folder / "conversation.db")
    model = Echo()
    builder = StateGraph(Chat).add_edge(START, "talk")
    builder.add_node(
        "talk", lambda state: {"messages": [*state["messages"], model.invoke(state["messages"])]}
    )
    app, history = instrument(builder.compile()), []
    for turn in range(TURNS):
        given = {"messages": [*history, HumanMessage(f"Question {turn:04}: " + "word " * 40)]}
        history = app.invoke(given, {"configurable": {"thread_id": "long"}})["messages"]
    sizes = {}
    for event in current_log().events():
        sizes[event.run] = sizes.get(event.run, 0) + len(repr(event.content))
    sizes = list(sizes.values())
    first, last = sum(sizes[:100]) / 100, sum(sizes[-100:]) / 100
    on_disk = sum(file.stat().st_size for file in folder.glob("conversation.db*"))
    print(
        f"{len(sizes):,} turns: {first:.0f} bytes of content a turn in the first 100, "
        f"{last:.0f} in the last 100; ratio {last / first:.2f}; {on_disk / 1e6:.1f} MB on disk"
    )


def profile():
    app, profiler = instrument(chain(20)), cProfile.Profile()
    for _ in range(10):
        profiler.runcall(microseconds_a_node, app, 20)
    pstats.Stats(profiler).sort_stats("cumulative").print_stats("auditcore|sqlite|sign", 45)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        os.environ["XDG_CONFIG_HOME"] = temporary
        auditcore.configure(store=Path(temporary) / "log.db")
        if "--profile" in sys.argv:
            profile()
        else:
            for size in (5, 20, 100):
                compare(size)
            conversation(Path(temporary))
