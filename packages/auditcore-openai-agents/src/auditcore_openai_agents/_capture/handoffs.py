"""A handoff that a rule names passes the gate before its `on_handoff` runs, or control moves."""

import inspect
import json
from collections.abc import Callable
from typing import Any

from agents import Agent, Handoff, RunContextWrapper

from auditcore import Refusal
from auditcore.adapter import apply_gate, function_from_schema, ruled_copy
from auditcore_openai_agents import _items, _sdk
from auditcore_openai_agents._capture.watch import Watch, watching


def under_rules(execute_handoffs: Callable[..., Any]) -> Callable[..., Any]:
    async def execute(**given: Any) -> Any:
        first, *ignored = given["run_handoffs"]
        if (watch := watching()) and watch.run.is_ruled(first.handoff.tool_name):
            gated = _gated(watch, given.get("public_agent", watch.agent), first.handoff, first.tool_call)
            given["run_handoffs"] = [_sdk.altered(first, handoff=gated), *ignored]
        return await execute_handoffs(**given)

    return execute


def _gated(watch: Watch, agent: Agent[Any], handoff: Handoff[Any, Any], item: Any) -> Handoff[Any, Any]:
    """A release with no `failure_error_function` cannot go on after a refusal, which then ends the run."""
    name, schema = handoff.tool_name, handoff.input_json_schema
    own_failure = getattr(handoff, "failure_error_function", None)

    def admitting(_: Any, decorator: Any) -> Any:
        async def admit(**_: Any) -> Any:
            return {"assistant": target}

        target = handoff.agent_name
        # The handoff itself happens after the gate, so no reviewer can change it and no worker can run it.
        fixed = {key: {**spec, "readOnly": True} for key, spec in schema.get("properties", {}).items()}
        run = inspect.Parameter("_run", inspect.Parameter.KEYWORD_ONLY, annotation=RunContextWrapper)
        function = function_from_schema(name, {**schema, "properties": fixed, "required": []}, admit, [run])
        return apply_gate(decorator, function, None)

    async def invoke(context: Any, arguments: str) -> Any:
        admit: Any = ruled_copy(watch.run, handoff, name, admitting, holder=agent, key=json.dumps(schema))
        call, known = watch.recorder.call(item, agent.name), inspect.signature(admit).parameters
        data = _items.json_object(arguments or "{}") or {}
        try:
            step = watch.recorder.begin(call, admit)
            step.runs_when_asked_again()
            with step.active():
                await admit(**{key: value for key, value in data.items() if key in known})
        except Refusal as refusal:
            watch.recorder.finish(call, error=refusal)
            raise
        return await handoff.on_invoke_handoff(context, arguments)

    def on_failure(context: Any, error: Exception) -> Any:
        if isinstance(error, Refusal):
            return str(error)
        if own_failure is None:
            raise error
        return own_failure(context, error)

    return _sdk.altered(handoff, on_invoke_handoff=invoke, failure_error_function=on_failure)
