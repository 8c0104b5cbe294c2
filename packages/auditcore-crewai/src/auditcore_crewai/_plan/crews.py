"""Crews and agents as parts of a plan."""

from collections.abc import Iterable, Sequence
from typing import Any

from crewai import Crew, Process, Task
from crewai.tasks.conditional_task import ConditionalTask
from crewai.tools.agent_tools.base_agent_tools import BaseAgentTool
from crewai.utilities.i18n import get_i18n
from crewai.utilities.string_utils import sanitize_tool_name
from pydantic import PydanticUserError

from auditcore.adapter import Declaration, Part, PlanBuilder, PlanTool, Source, declaration
from auditcore_crewai._apps import body_of, role, task_name
from auditcore_crewai._capture.order import context_of, predecessors

# Delegating only brings back the coworker's answer. What the coworker does is in the plan beside it.
_DELEGATION = [
    PlanTool(name, Declaration(name=name, effect="read", resource="coworker:{coworker}", volatile=False))
    for name in ("delegate_work_to_coworker", "ask_question_to_coworker")
]


def plan_tool(tool: Any) -> PlanTool:
    declared = declaration(body := body_of(tool))
    source = None if declared else Source.of(body)
    name = sanitize_tool_name(tool.name)
    return PlanTool(name, declared, source=source, takes=_schema(tool))


def _schema(tool: Any) -> dict[str, Any] | None:
    try:
        return dict(tool.args_schema.model_json_schema())
    except PydanticUserError:  # An argument's type has no JSON form.
        return None


def add_crew(plan: PlanBuilder, crew: Crew, start: Part, source: Source | None = None) -> Part:
    """Its tasks, after `start`. Each is shown the crew's inputs, which rest on what `start` knew."""
    parts: dict[int, Part] = {}
    last = start
    for task in crew.tasks:
        shown = [parts[id(other)] for other in context_of(crew.tasks, task) if id(other) in parts]
        last = parts[id(task)] = _add_task(plan, crew, task, [start, *shown], source)
        before = [parts[id(other)] for other in predecessors(crew.tasks, task)] or [start]
        if len(before) > 1:
            plan.join(before, last)
        else:
            plan.edge(before[0], last)
    return spanning(start, last, parts.values())


def _add_task(plan: PlanBuilder, crew: Crew, task: Task, context: list[Part], source: Source | None) -> Part:
    name = task_name(task)
    agent, coworkers = _staff(crew, task)
    own = task.tools or getattr(agent, "tools", None) or ()
    tools = [plan_tool(tool) for tool in own if not (coworkers and isinstance(tool, BaseAgentTool))]
    guarded = bool(task.guardrail or task.guardrails) and task.guardrail_max_retries > 0
    restarts = guarded or task.human_input or agent is None or agent.max_retry_limit > 0
    manager = get_i18n(prompt_file=crew.prompt_file).retrieve("hierarchical_manager_agent", "role")
    part = plan.agent(
        name,
        [*tools, *(_DELEGATION if coworkers else ())],
        agent=role(agent) if agent else manager,
        context=context,
        retried=bool(restarts),
        source=source,
    )
    _note_hidden_tools(plan, part, agent)
    if task.output_file:
        plan.unknown(part, "access", f"it writes the file {task.output_file}, outside the gate")
    inside = [part]
    for coworker in coworkers:
        inside.append(add_agent(plan, coworker, source, retried=bool(restarts or coworker.max_retry_limit)))
        plan.delegate(part, inside[-1])
    last = part
    if task.human_input:
        inside.append(last := plan.approval(f"{name} (human input)", source=source))
        plan.edge(part, last)
    if not isinstance(task, ConditionalTask):
        return spanning(part, last, inside)
    condition, done = (plan.step(f"{name} ({end})", source=source) for end in ("condition", "end"))
    plan.branch(condition, [part, done])
    plan.edge(last, done)
    return spanning(condition, done, inside)


def _staff(crew: Crew, task: Task) -> tuple[Any, Sequence[Any]]:
    """Who does a task, and whom that agent can delegate to. None is the manager that a kickoff will make."""
    if crew.process == Process.hierarchical:
        assigned = task.agent is not None and task.agent is not crew.manager_agent
        return crew.manager_agent, [task.agent] if assigned else crew.agents
    may_delegate = task.agent is not None and task.agent.allow_delegation
    return task.agent, [agent for agent in crew.agents if may_delegate and agent is not task.agent]


def add_agent(plan: PlanBuilder, agent: Any, source: Source | None = None, *, retried: bool = False) -> Part:
    tools = [plan_tool(tool) for tool in agent.tools or ()]
    part = plan.agent(role(agent), tools, retried=retried, source=source)
    _note_hidden_tools(plan, part, agent)
    return part


def _note_hidden_tools(plan: PlanBuilder, part: Part, agent: Any) -> None:
    for field, what in (("mcps", "MCP servers"), ("apps", "apps"), ("a2a", "remote agents")):
        if getattr(agent, field, None):
            plan.unknown(part, "calls", f"what its {what} offer is known only when it runs")
    if hosted := getattr(getattr(agent, "llm", None), "builtin_tools", None):
        plan.unknown(part, "calls", f"its provider runs {', '.join(hosted)}, outside the gate")


def spanning(first: Part, last: Part, between: Iterable[Part]) -> Part:
    members = {idx for part in (first, last, *between) for idx in part.members}
    return Part(first.entry, last.exit, sorted(members))
