"""`fallback=`: another model for the rest of a kickoff. Each turn is passed on, so no agent is changed."""

import inspect
from contextlib import AbstractContextManager
from typing import Any

from crewai import LLM, Agent, Crew
from crewai.flow.runtime import Flow
from crewai.llms import base_llm
from crewai.llms.base_llm import BaseLLM

from auditcore import InputError
from auditcore_crewai._apps import is_flow_class, role
from auditcore_crewai._capture.frames import here
from auditcore_crewai._capture.player import player
from auditcore_crewai._capture.seams import Function
from auditcore_crewai._capture.tasks import work_around
from auditcore_crewai._versions import FRAMEWORK


def fallback_for(app: object, model: object) -> BaseLLM:
    if isinstance(app, Flow) or is_flow_class(app):
        raise InputError(
            "fallback is for a crew or an agent. A Flow's methods choose their own models: instrument the "
            "crews inside it with a fallback, or use `else: block`"
        )
    FRAMEWORK.require(["crewai.llms.base_llm:call_stop_override(llm stop)", "crewai:BaseLLM.stop_sequences"])
    if not isinstance(chosen := LLM(model=model) if model and isinstance(model, str) else model, BaseLLM):
        raise InputError(f"fallback is one of CrewAI's LLMs or a model's name, not {model!r}")
    for agent in app.agents if isinstance(app, Crew) else [app] if isinstance(app, Agent) else ():
        if _calls_natively(agent.llm) and not _calls_natively(chosen):
            raise InputError(
                f"the fallback has no native tool calls, so it cannot go on with the turns of {role(agent)}"
            )
    return chosen


def _calls_natively(llm: Any) -> bool:
    return hasattr(llm, "supports_function_calling") and llm.supports_function_calling()


def falling_back(original: Function) -> Function:
    def synchronous(llm: BaseLLM, *args: Any, **kwargs: Any) -> Any:
        if (other := _in_place_of(llm)) is None:
            return original(llm, *args, **kwargs)
        with _stopping_like(llm, other):
            return other.call(*args, **kwargs)

    async def asynchronous(llm: BaseLLM, *args: Any, **kwargs: Any) -> Any:
        if (other := _in_place_of(llm)) is None:
            return await original(llm, *args, **kwargs)
        with _stopping_like(llm, other):
            return await other.acall(*args, **kwargs)

    return asynchronous if inspect.iscoroutinefunction(original) else synchronous


def _in_place_of(llm: BaseLLM) -> BaseLLM | None:
    """Only an agent's own turns. A model that a tool asks, or that the fallback forwards to, stays."""
    frame = here.get()
    if frame and frame.fallback and frame.fallback is not llm and frame.scope.has_fallen_back:
        return frame.fallback if work_around(frame) and not player.get() else None
    return None


def _stopping_like(llm: BaseLLM, other: BaseLLM) -> AbstractContextManager[None]:
    """ReAct has its model stop before "Observation:", or it makes up the tool's result."""
    return base_llm.call_stop_override(other, list(dict.fromkeys([*other.stop, *llm.stop_sequences])))
