"""One node, tool node or task as a part of a plan."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from langchain_core.tools import BaseTool
from langgraph.pregel import Pregel
from langgraph.types import interrupt
from pydantic import BaseModel, PydanticUserError

from auditcore.adapter import Declaration, Part, PlanBuilder, PlanTool, Source, declaration, find_calls
from auditcore_langgraph._capture.audited import Access, access_of
from auditcore_langgraph._context.flow import STATE
from auditcore_langgraph._context.options import Graph
from auditcore_langgraph._gate.bodies import body_of
from auditcore_langgraph._plan import deep_agents, kinds
from auditcore_langgraph._private import is_tool_node
from auditcore_langgraph._source import Code, Jump, read_code


@dataclass
class Lowered:
    part: Part
    jumps: list[Jump] = field(default_factory=list)
    is_model: bool = False


Nest = Callable[[str, Graph, Collection[str], bool], Lowered]
"""Lowers a graph inside another: its name, the graph, the keys that they share, and whether it is retried."""


def tools_run_by(runnable: Any) -> list[BaseTool] | None:
    """None unless it is a ToolNode, or a function that does the same by hand."""
    if is_tool_node(runnable):
        return kinds.tools_in(runnable)
    function = kinds.function_of(runnable)
    code = None if function is None or kinds.is_prebuilt(function) else read_code(function)
    if code is None or any(map(kinds.is_model, code.uses.values())):
        return None
    return [tool for value in code.uses.values() for tool in kinds.tools_in(value)] or None


class Nodes:
    def __init__(self, plan: PlanBuilder, keys: Collection[str], nest: Nest) -> None:
        self._plan, self._keys, self._nest = plan, keys, nest
        self._tasks: list[Any] = []

    def node(self, name: str, runnable: Any, *, retried: bool, takes_state: bool) -> Lowered:
        if isinstance(runnable, Pregel):
            return self._nest(name, runnable, self._keys, retried)
        function = kinds.function_of(runnable)
        asks_model = kinds.is_model(runnable) or (
            kinds.is_prebuilt(function) and "model" in function.__name__
        )
        if asks_model or kinds.is_prebuilt(function) or kinds.asks_first(function) is not None:
            history = self._state(["messages"])
            part = self._plan.step(name, model=asks_model, reads=history, writes=history)
            return Lowered(part, is_model=asks_model)
        return self.function(name, function, retried=retried, takes_state=takes_state)

    def function(self, name: str, function: Any, *, retried: bool, takes_state: bool = False) -> Lowered:
        code = function and read_code(function, kinds.hides_nothing)
        code = code or Code(unseen=["its source cannot be read"])
        found = (function and find_calls(function, kinds.recognise)) or []
        access = access_of(function) or Access()
        asks_model = any(map(kinds.is_model, found))
        part = self._plan.step(
            name,
            calls=[self._call(name, called) for called in found if not kinds.is_model(called)],
            model=asks_model,
            reads=[*self._state(code.reads if takes_state else ()), *access.reads],
            writes=[*self._state(code.writes), *access.writes],
            needs=self._state(code.needs if takes_state else ()),
            revalidates=access.revalidates,
            scope=access.scope,
            retried=retried,
            source=Source.of(function),
        )
        unseen = [why for why in code.unseen if self._keys or "while running" not in why]
        if access_of(function):  # It has said what it touches beyond the state.
            unseen = [why for why in unseen if not why.startswith("it calls")]
        if unseen:
            self._plan.unknown(part, "access", unseen[0])
        return Lowered(part, code.jumps, asks_model)

    def _call(self, caller: str, called: Any) -> PlanTool | Part | Literal["interrupt"]:
        if called is interrupt:
            return "interrupt"
        if isinstance(graph := kinds.inside(called), Pregel):
            return self._nest(caller, graph, (), False).part
        if not kinds.is_task(called):
            return _plan_tool(graph)
        name = f"{caller}/{called.__name__}"
        if called in self._tasks:
            return self._plan.step(name)
        self._tasks.append(called)
        part = self.function(name, called.func, retried=bool(called.retry_policy)).part
        self._tasks.pop()
        # A task that has finished is not run again when its caller is.
        return replace(part, members=[])

    def tool_node(
        self,
        name: str,
        tools: list[BaseTool],
        model: Part | None,
        asked_first: Collection[str],
        *,
        retried: bool,
    ) -> Lowered:
        planned, agents, jumps, unread = [], [], [], []
        for tool in filter(deep_agents.is_offered, tools):
            body = body_of(tool)
            found = [] if declaration(body) else find_calls(body, kinds.recognise) or []
            nested = [(tool.name, graph) for graph in map(kinds.inside, found) if isinstance(graph, Pregel)]
            offered = deep_agents.subagents(body)
            nested += [(label, graph) for label, graph in offered.items() if isinstance(graph, Pregel)]
            unread += [label for label, graph in offered.items() if not isinstance(graph, Pregel)]
            nested = nested if model else []
            agents += [self._nest(f"{name}/{label}", graph, (), False).part for label, graph in nested]
            within = [c for c in found if isinstance(c, BaseTool) or declaration(c)]
            asks = tool.name in asked_first or any(called is interrupt for called in found)
            own = _plan_tool(tool)
            if nested:  # What it does is what the agent does, which has parts of its own.
                answer = Declaration(
                    name=tool.name, effect="read", resource=f"agent:{tool.name}", volatile=False
                )
                own = replace(own, declaration=answer)
            planned += [replace(called, approval=asks) for called in (own, *map(_plan_tool, within))]
            jumps += code.jumps if (code := read_code(body)) else []
        part = self._plan.tool_node(name, planned, model=model, retried=retried)
        for label in unread:
            self._plan.unknown(part, "calls", f"its subagent {label} is not a graph")
        for agent in agents:
            assert model
            self._plan.delegate(model, agent)
        return Lowered(part, jumps)

    def _state(self, keys: Iterable[str]) -> list[str]:
        return [STATE + key for key in dict.fromkeys(keys) if key in self._keys]


def _plan_tool(called: Any) -> PlanTool:
    body = body_of(called) if isinstance(called, BaseTool) else called
    declared = declaration(body)
    name = declared.name if declared and body is called else called.name
    return PlanTool(
        name,
        declared,
        source=None if declared else Source.of(body),
        takes=_schema(called) if isinstance(called, BaseTool) else called,
        effect="write" if deep_agents.is_shell(body) else None,
    )


def _schema(tool: BaseTool) -> dict[str, Any] | None:
    schema: Any = tool.tool_call_schema
    if isinstance(schema, dict):
        return schema
    try:
        return dict(schema.model_json_schema() if issubclass(schema, BaseModel) else schema.schema())
    except PydanticUserError:  # An argument's type has no JSON form.
        return None
