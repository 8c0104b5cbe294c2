"""`instrument`."""

import json
from collections.abc import Awaitable, Callable
from contextlib import suppress
from os import PathLike
from typing import Any, Literal, TypeVar
from uuid import uuid4

from agents import Agent, FunctionTool, Model, RunConfig, RunContextWrapper, Runner, get_current_trace

from auditcore import AuditError, InputError
from auditcore.adapter import report_unmatched, rule_file, warn
from auditcore_openai_agents import _sdk
from auditcore_openai_agents._capture import runner as _runner
from auditcore_openai_agents._capture.watch import watching
from auditcore_openai_agents._gate.guard import ruled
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
    rules: str | PathLike[str] | None = None,
    fallback: Model | str | None = None,
    on_finding: Callable[[Any, Any], object] | None = None,
) -> A:
    """Record each run that starts at this agent or a clone of it, with all the agents that the run reaches.

    `labels` and `conversation` are values, or functions of the run's `context`. The conversation defaults to
    the session's id, `conversation_id` or `group_id`. A second call changes only the options that it gives.
    `rules` is a rule file, which gates tools by name; by default, the `rules` setting. Once a rule with
    `else: fallback` refuses a call, the run's turns go to `fallback`.
    `on_finding(finding, run)` is called, in another thread, with each finding as it comes to light.
    """
    require_agent(app, "instrument")
    if fallback is not None:
        if not (fallback and isinstance(fallback, Model | str)):
            raise InputError(f"fallback is an agents.Model or a model's name, not {fallback!r}")
        _runner.install_fallback()
    earlier = options_of(app)
    options = Options(
        labels,
        conversation,
        undeclared,
        review,
        name,
        None if rules is None else rule_file(rules),
        fallback=fallback,
        on_finding=on_finding,
    ).over(earlier)
    _runner.install()
    _runner.cover(app)
    if options != earlier:
        kind = type(app).__mro__[1] if ATTRIBUTE in vars(type(app)) else type(app)
        app.__class__ = _instrumented(kind, options)
        if options.has_rules:
            _prepare(app, options)
            options.report_missing_fallback()
    return app


def _prepare(app: Agent[Any], options: Options) -> None:
    """Make the guarded copies now: a process that only runs reviews finds them by name."""
    agents = _sdk.agents_from(app)
    for tool in (tool for agent in agents for tool in agent.tools if isinstance(tool, FunctionTool)):
        with suppress(Exception):  # One with an odd schema, say. It fails if a rule ever names it.
            ruled(options, tool)
    if not any(agent.mcp_servers for agent in agents):  # A server's tools are known only once a run ends.
        report_unmatched(_sdk.tool_names(agents), options.rules)


def _instrumented(kind: Any, options: Options) -> Any:
    """A class that passes for `kind`. Every copy of an agent keeps its class, and no tracer knows it."""
    for known in kind.__subclasses__():
        if vars(known).get(ATTRIBUTE) is options:
            return known

    def reduce(self: Agent[Any], protocol: int) -> tuple[Any, ...]:
        return _revived, (kind, options), *kind.__reduce_ex__(self, max(protocol, 2))[2:]

    async def get_system_prompt(self: Agent[Any], run_context: RunContextWrapper[Any]) -> Any:
        if get_current_trace() and not watching():  # A run has a trace, also with tracing off.
            _report_bypass(self, options)
        return await kind.get_system_prompt(self, run_context)

    names = {"__module__": kind.__module__, "__qualname__": kind.__qualname__}
    methods = {"__reduce_ex__": reduce, "get_system_prompt": get_system_prompt}
    return type(kind.__name__, (kind,), {ATTRIBUTE: options, **names, **methods})


def _revived(kind: Any, options: Options) -> Any:
    """A pickle may be loaded by a process that has instrumented nothing."""
    _runner.install()
    if options.fallback:
        _runner.install_fallback()
    return object.__new__(_instrumented(kind, options))


def _report_bypass(agent: Agent[Any], options: Options) -> None:
    _runner.install()
    message = (
        f"{agent.name} is instrumented, but this run is not recorded: it went around auditcore's runner. "
        "Start it with Runner.run, run_sync or run_streamed"
    )
    if options.undeclared == "block":
        raise AuditError(f'{message}. It was stopped, since undeclared="block" cannot be enforced')
    warn(message)


def require_agent(app: object, function: str) -> None:
    if not isinstance(app, Agent):
        raise InputError(f"{function} takes an agents.Agent, not a {type(app).__name__}")


def _converse(app: Agent[Any]) -> Callable[[str], Awaitable[Any]]:
    """A new conversation, for `auditcore run`: a function from the user's next message to the reply."""
    require_agent(app, "auditcore run")
    speaker, config = instrument(app), RunConfig(group_id=str(uuid4()))
    history: list[Any] = []

    async def say(text: str) -> Any:
        nonlocal speaker, history
        said: Any = {"role": "user", "content": text}
        result = await Runner.run(instrument(speaker), [*history, said], run_config=config)
        if result.interruptions:
            raise InputError("the run waits for an approval, which a suite's user cannot give")
        speaker, history = result.last_agent, result.to_input_list()
        return result.final_output

    return say


async def _invoke(app: Agent[Any], input: Any) -> Any:
    """Run an agent on a suite's input, for `auditcore run`. What is not text or messages is sent as JSON."""
    require_agent(app, "auditcore run")
    is_chat = isinstance(input, list) and all(isinstance(item, dict) and "role" in item for item in input)
    if not (is_chat or isinstance(input, str)):
        input = json.dumps(input, ensure_ascii=False, default=str)
    return (await Runner.run(instrument(app), input)).final_output
