"""What an app is, what its parts are called, and which apps are instrumented."""

from collections.abc import Mapping
from typing import Any

from crewai import Agent, Crew, Task
from crewai.crews.crew_output import CrewOutput
from crewai.flow.runtime import Flow
from crewai.lite_agent_output import LiteAgentOutput
from crewai.tasks.task_output import TaskOutput
from crewai.tools.base_tool import Tool
from pydantic import BaseModel

from auditcore import InputError
from auditcore.adapter import Options

_LONGEST_NAME = 60
_MARK = "_auditcore_options"
DELEGATION = ("delegate_work_to_coworker", "ask_question_to_coworker")
Inputs = Mapping[str, Any]


def mark(app: object, options: Options) -> None:
    """Among a model's private values, which pydantic copies and pickles, and CrewAI does not dump."""
    if isinstance(app, BaseModel):
        _private(app)[_MARK] = options
    else:
        setattr(app, _MARK, options)


def options_of(app: object) -> Options | None:
    """Those of the app itself, or else of its class."""
    if isinstance(app, BaseModel):
        return _private(app).get(_MARK) or options_of(type(app))
    return getattr(app, _MARK, None)


def _private(model: BaseModel) -> dict[str, Any]:
    return {} if model.__pydantic_private__ is None else model.__pydantic_private__


def is_project(app: object) -> bool:
    """A `@CrewBase` class, or an instance of one."""
    return getattr(app, "is_crew_class", False) is True


def is_flow_class(app: object) -> bool:
    return isinstance(app, type) and issubclass(app, Flow)


def require_app(app: object) -> None:
    if is_project(app) and not callable(getattr(app, "crew", None)):
        raise InputError("this @CrewBase class has no method named `crew`: pass the crew that it builds")
    if not (isinstance(app, Crew | Flow | Agent) or is_flow_class(app) or is_project(app)):
        found = app.__name__ if isinstance(app, type) else type(app).__name__
        raise InputError(f"expected a Crew, a @CrewBase class, a Flow or an Agent; found {found}")


def built(app: Any) -> Any:
    """The crew, Flow or agent that can be kicked off."""
    require_app(app)
    if isinstance(app, type):
        app = app()
    return app.crew() if is_project(app) else app


def app_name(app: Any) -> str:
    if (options := options_of(app)) and options.name:
        return options.name
    if isinstance(app, type):
        return app.__name__
    if isinstance(app, Flow):
        return app._definition.name
    return role(app) if isinstance(app, Agent) else app.name or type(app).__name__


def role(agent: Any) -> str:
    """As it was written, before a kickoff filled in its inputs."""
    return str(getattr(agent, "_original_role", None) or agent.role).strip()


def task_name(task: Task) -> str:
    name = task.name or " ".join((task._original_description or task.description).split())
    return name if len(name) <= _LONGEST_NAME else f"{name[: _LONGEST_NAME - 3]}..."


def body_of(tool: Any) -> Any:
    """The function on which `reads` or `writes` would be."""
    return tool.func if isinstance(tool, Tool) else getattr(tool, "_run", None)


def plain(value: Any) -> Any:
    """CrewAI's outputs carry every message of the run. Only the answer is kept."""
    return value.raw if isinstance(value, CrewOutput | TaskOutput | LiteAgentOutput) else value
