"""`lower`: an agent's structure as a `Plan`. It calls no model, tool or server."""

from collections.abc import Callable
from typing import Any

from agents import Agent, FunctionTool, HostedMCPTool, Tool

from auditcore import Plan
from auditcore.adapter import Part, PlanBuilder, PlanTool, Source, declaration, find_calls
from auditcore_openai_agents import _sdk
from auditcore_openai_agents._capture import tools as _tools
from auditcore_openai_agents._gate import mcp as _mcp
from auditcore_openai_agents._gate.guard import body_of
from auditcore_openai_agents._instrument import require_agent
from auditcore_openai_agents._options import options_of


def lower(app: Agent[Any]) -> Plan:
    """The agents that `app` can reach, with their tools, handoffs, guardrails and approvals."""
    require_agent(app, "lower")
    _sdk.check()
    options = options_of(app)
    plan = PlanBuilder(
        "openai-agents", (options and options.name) or app.name, rules=options.rules if options else None
    )
    lowering = _Lowering(plan, blocks=bool(options and options.undeclared == "block"))
    before = plan.start
    for check in sorted(app.input_guardrails, key=lambda check: check.run_in_parallel):
        part = lowering.code(check.get_name(), check.guardrail_function)
        plan.edge(before, part)
        before = before if check.run_in_parallel else part
    plan.edge(before, lowering.agent(app))
    lowering.connect_all()
    return plan.build()


class _Lowering:
    def __init__(self, plan: PlanBuilder, *, blocks: bool) -> None:
        self._plan, self._blocks = plan, blocks
        self._parts: dict[int, Part] = {}
        """By `id`: agents cannot be hashed, and handoffs may go round in a circle."""
        self._unconnected: list[Agent[Any]] = []

    def agent(self, agent: Agent[Any]) -> Part:
        if id(agent) not in self._parts:
            tools = [
                self._tool(tool)
                for tool in self._usable(agent)
                if not _sdk.nested_agent(tool) and not _inner_calls(tool)
            ]
            for server in agent.mcp_servers:
                tools += [PlanTool(name, declaration(body)) for name, body in _mcp.guards(server).items()]
            self._parts[id(agent)] = self._plan.agent(agent.name, tools)
            self._unconnected.append(agent)
        return self._parts[id(agent)]

    def _usable(self, agent: Agent[Any]) -> list[Tool]:
        def can_run(tool: Tool) -> bool:
            if isinstance(tool, FunctionTool):
                allowed = not self._blocks or _sdk.nested_agent(tool) or declaration(body_of(tool))
                return (
                    bool(allowed or self._plan.is_ruled(tool.qualified_name)) and tool.is_enabled is not False
                )
            return _tools.acts_by_itself(tool) and not self._blocks

        return list(filter(can_run, agent.tools))

    def _tool(self, tool: Tool) -> PlanTool:
        approval = getattr(tool, "needs_approval", False) is True
        if not isinstance(tool, FunctionTool):
            return PlanTool(tool.name, approval=approval, hosted=True)
        body = body_of(tool)
        declared = declaration(body)
        return PlanTool(
            tool.qualified_name,
            declared,
            approval=approval,
            source=None if declared else Source.of(body),
            takes=tool.params_json_schema,
        )

    def code(self, name: str, function: Callable[..., Any]) -> Part:
        calls = find_calls(function, _recognise)
        part = self._plan.step(name, calls=calls or (), source=Source.of(function))
        if calls is None:
            self._plan.unknown(part, "access", "its source cannot be read")
        return part

    def connect_all(self) -> None:
        while self._unconnected:
            agent = self._unconnected.pop(0)
            part = self.agent(agent)
            self._connect_tools(agent, part)
            self._connect_handoffs(agent, part)
            for check in agent.output_guardrails:
                self._plan.edge(part, self.code(check.get_name(), check.guardrail_function))
            for server in () if self._blocks else agent.mcp_servers:
                self._plan.unknown(
                    part, "calls", f"the MCP server {server.name} may have tools with no guard"
                )

    def _connect_tools(self, agent: Agent[Any], part: Part) -> None:
        for tool in self._usable(agent):
            if nested := _sdk.nested_agent(tool):
                target = self.agent(nested)
            elif isinstance(tool, FunctionTool) and _inner_calls(tool):
                target = self.code(tool.qualified_name, tool.__wrapped__)
                self._plan.unknown(target, "access", "it has no @reads or @writes of its own")
            else:
                if isinstance(tool, HostedMCPTool):
                    self._plan.unknown(part, "calls", "the tools of a hosted MCP server are not listed")
                continue
            if getattr(tool, "needs_approval", False) is True:
                approval = self._plan.approval(f"{tool.name} (approval)")
                self._plan.edge(approval, target)
                target = Part(approval.entry, target.exit, [*approval.members, *target.members])
            self._plan.delegate(part, target)

    def _connect_handoffs(self, agent: Agent[Any], part: Part) -> None:
        for handoff in agent.handoffs:
            if (target := _sdk.handoff_target(handoff)) is None:
                name = getattr(handoff, "agent_name", "")
                self._plan.unknown(part, "calls", f"its handoff to {name} picks the agent at run time")
            elif getattr(handoff, "is_enabled", True) is False:
                self.agent(target)
            else:
                self._plan.handoff(part, self.agent(target))


def _inner_calls(tool: Tool) -> bool:
    """Whether an undecorated tool calls decorated functions."""
    function = getattr(tool, "__wrapped__", None)
    return bool(function and not declaration(function) and find_calls(function, _recognise))


def _recognise(called: Any) -> PlanTool | None:
    declared = declaration(called)
    return PlanTool(declared.name, declared, takes=called) if declared else None
