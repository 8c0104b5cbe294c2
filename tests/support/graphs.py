"""Small LangGraph apps, and short views of what they recorded."""

import asyncio
import operator
from typing import Annotated, TypedDict

from langchain.agents import create_agent
from langchain_core.tools import tool
from langgraph.graph import START, StateGraph

import auditcore
from auditcore_langgraph import instrument
from support.langchain_models import ScriptedModel

THREAD = {"configurable": {"thread_id": "t1"}}


class State(TypedDict, total=False):
    a: int
    b: int
    c: int
    log: Annotated[list, operator.add]


def build(schema=State, *, edges=None, **nodes):
    """The nodes in a row, unless `edges` are given, as in "START>a a>b a+b>c"."""
    builder = StateGraph(schema)
    for name, node in nodes.items():
        function, options = node if isinstance(node, tuple) else (node, {})
        builder.add_node(name, function, **options)
    pairs = (
        zip([START, *nodes], nodes, strict=False) if edges is None else (e.split(">") for e in edges.split())
    )
    for source, target in pairs:
        builder.add_edge(source.split("+") if "+" in source else source.replace("START", START), target)
    return builder


def agent(script, functions, *, options=None, **settings):
    tools = [function if hasattr(function, "args_schema") else tool(function) for function in functions]
    return instrument(create_agent(ScriptedModel(script), tools, **settings), **(options or {}))


def user(text):
    return {"messages": [{"role": "user", "content": text}]}


def call_sync(app, *arguments, **options):
    return app.invoke(*arguments, **options)


def call_async(app, *arguments, **options):
    return asyncio.run(app.ainvoke(*arguments, **options))


def all_runs():
    return sorted(auditcore.runs(), key=lambda run: run.started_at)


def only_run():
    (run,) = auditcore.runs()
    return run


def label(step):
    return step.node_attrs.get("path") or step.name or step.kind


def named(run, name):
    return [step for step in run.steps if label(step) == name]


def nodes(run):
    return [(label(step), step.status) for step in run.steps if step.kind == "node"]


def calls(run):
    return [(step.name, step.status) for step in run.tool_calls]


def edges(run, grade="observed"):
    """As "writer>reader:resource", sorted."""
    return sorted(
        f"{label(run.steps[edge.src_idx])}>{label(step)}:{(edge.resource or '').removeprefix('state.')}"
        for step in run.steps
        for edge in step.deps
        if edge.grade == grade
    )


def handoffs(run):
    return sorted(f"{label(run.steps[i])}>{label(step)}" for step in run.steps for i in step.exec_preds or ())
