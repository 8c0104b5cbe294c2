"""`playback`: today's graph against a recorded run."""

from contextlib import nullcontext, suppress
from dataclasses import replace
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.pregel import Pregel
from langgraph.store.memory import InMemoryStore
from langgraph.types import Command

import auditcore
from auditcore import AuditError, InputError, Step, Trace
from auditcore.adapter import Playback, Recording, latest_run
from auditcore_langgraph._capture.watched_graph import unwatched
from auditcore_langgraph._context.options import Graph, Options
from auditcore_langgraph._gate.reviews import waiting_in
from auditcore_langgraph._instrument import Instrumented, require_graph, with_options
from auditcore_langgraph._invoking import run_to_end
from auditcore_langgraph._messages import restored
from auditcore_langgraph._playback.stand_ins import answered_from


def playback(
    app: Graph, run: Trace | str, *, config: RunnableConfig | None = None, context: Any = None
) -> Playback:
    """Run `app` on a recorded run's input, with its model answers and tool results, and compare.

    The app gets an empty checkpointer and store in memory. Earlier runs of the same thread are played first,
    to rebuild its state. `config` and `context` are not recorded: give what the nodes need of them.
    """
    trace = Recording(run).trace
    options = app._auditcore if isinstance(app, Instrumented) else Options()
    graph = with_options(_detached(require_graph(app)), replace(options, labels=trace.labels))
    given = config or {}
    thread = {"thread_id": trace.conversation or trace.id}
    config = {**given, "configurable": {**given.get("configurable", {}), **thread}}
    for earlier in _runs_before(trace) if app.checkpointer else ():
        with suppress(AuditError):  # What it leaves out shows as a departure, if it matters.
            _play(graph, earlier, config, context)
    return _play(graph, trace, config, context)


def _detached(graph: Graph, *, outermost: bool = True) -> Graph:
    """A copy that shares no checkpointer, store or cache with the user's."""
    nodes = {
        name: node.copy({"bound": _detached(inner, outermost=False)})
        if isinstance(inner := unwatched(node.bound), Pregel)
        else node
        for name, node in graph.nodes.items()
    }
    inherited = graph.checkpointer if isinstance(graph.checkpointer, bool) else None
    saver = InMemorySaver() if outermost and graph.checkpointer else inherited
    store = None if graph.store is None else InMemoryStore()
    return graph.copy({"nodes": nodes, "checkpointer": saver, "store": store, "cache": None})


def _runs_before(trace: Trace) -> list[Trace]:
    if not trace.attrs.get("continues"):
        return []
    with suppress(AuditError):
        runs = [
            run
            for run in auditcore.runs(conversation=trace.conversation)
            if run.attrs.get("framework") == "langgraph"
        ]
        runs.sort(key=lambda run: run.started_at or 0)
        return [run for run in runs if (run.started_at or 0) < (trace.started_at or 0)]
    return []


def _play(graph: Graph, trace: Trace, config: RunnableConfig, context: Any) -> Playback:
    recording = Recording(_without_review_pauses(trace))
    in_capture = trace.attrs.get("framework") != "langgraph"
    given = next((s.args for s in trace.steps if s.kind == "node"), None) if in_capture else trace.input
    if given is None:
        raise InputError(f"run {trace.id} cannot be played back: it does not begin with an input to a graph")
    given = restored(recording.need(given, "the run's input"))

    def run_app() -> Any:
        answers = [step for step in trace.steps if "answers" in step.node_attrs]
        with auditcore.capture(trace.name or "playback") if in_capture else nullcontext():
            output = run_to_end(graph, given, config, context=context)
            while resumes := _way_on(graph, config, recording, answers):
                output = run_to_end(graph, resumes[0], config, context=context)
        return output

    with answered_from(recording):
        return recording.play(run_app)


def _way_on(graph: Graph, config: RunnableConfig, recording: Recording, answers: list[Step]) -> list[Any]:
    """The input with which the recorded run went on from this pause. Empty if there is none."""
    if not (graph.checkpointer and (snapshot := graph.get_state(config)).tasks):
        return []
    if not (waiting := waiting_in(snapshot)):
        today = latest_run(config["configurable"]["thread_id"])
        return [None] if today and _nodes_run(today) < _nodes_run(recording.trace) else []
    resume = {
        waiting[place].id: restored(recording.need(step.result, f"the answer at step {step.idx}"))
        for step in _next_resume(answers)
        if (place := step.node_attrs["answers"]) < len(waiting)
    }
    return [Command(resume=resume)] if resume else []


def _next_resume(answers: list[Step]) -> list[Step]:
    """Take the answers that were given together."""
    together: list[Step] = []
    while answers and (not together or answers[0].idx == together[-1].idx + 1):
        together.append(answers.pop(0))
    return together


def _nodes_run(trace: Trace) -> int:
    return sum(step.kind == "node" and step.status == "ok" for step in trace.steps)


def _without_review_pauses(trace: Trace) -> Trace:
    """Playback does not wait for reviews. Of a node that ran again after one, only the last pass counts."""
    steps = list(trace.steps)
    redone = {step.idx for step in steps if "review" in step.node_attrs and _ran_again(step, trace)}
    for step in trace.steps:
        if step.parent in redone and step.kind != "node":
            steps[step.idx] = replace(step, status="held")
    return replace(trace, steps=steps)


def _ran_again(node: Step, trace: Trace) -> bool:
    return any(step.kind == "node" and step.name == node.name for step in trace.steps[node.idx + 1 :])
