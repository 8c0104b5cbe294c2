"""`instrument`."""

import json
from dataclasses import replace
from typing import Any, Literal, TypeVar

from agents import Agent, Runner

from auditcore import InputError
from auditcore_openai_agents import _runner
from auditcore_openai_agents._options import ATTRIBUTE, Conversation, Labels, Options, options_of

A = TypeVar("A", bound=Agent[Any])


def instrument(
    app: A,
    *,
    labels: Labels = None,
    conversation: Conversation = None,
    undeclared: Literal["allow", "block"] = "allow",
    review: Literal["pause", "queue"] = "pause",
    name: str | None = None,
) -> A:
    """Record each run that starts at this agent or a clone of it, with all the agents that the run reaches.

    `labels` and `conversation` are values, or functions of the run's `context`. The conversation defaults to
    the session's id, `conversation_id` or `group_id`. A second call changes only the options that it gives.
    """
    require_agent(app, "instrument")
    options, earlier = Options(labels, conversation, undeclared, review, name), options_of(app)
    _runner.install()
    _runner.cover(app)
    if earlier:
        default = vars(Options())
        options = replace(
            earlier, **{key: value for key, value in vars(options).items() if value != default[key]}
        )
    if options != earlier:
        kind = type(app).__mro__[1] if ATTRIBUTE in vars(type(app)) else type(app)
        names = {"__module__": kind.__module__, "__qualname__": kind.__qualname__}
        app.__class__ = type(kind.__name__, (kind,), {ATTRIBUTE: options, **names})
    return app


def require_agent(app: object, function: str) -> None:
    if not isinstance(app, Agent):
        raise InputError(f"{function} takes an agents.Agent, not a {type(app).__name__}")


async def _invoke(app: Agent[Any], input: Any) -> Any:
    """Run an agent on a suite's input, for `auditcore run`. What is not text or messages is sent as JSON."""
    require_agent(app, "auditcore run")
    is_chat = isinstance(input, list) and all(isinstance(item, dict) and "role" in item for item in input)
    if not (is_chat or isinstance(input, str)):
        input = json.dumps(input, ensure_ascii=False, default=str)
    return (await Runner.run(instrument(app), input)).final_output
