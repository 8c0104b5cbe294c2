"""What a run's spans say, in the GenAI conventions. Without `content`, no text of a user, model or tool."""

import json
from typing import Any, NamedTuple

from auditcore._ingest.spans.own_attributes import edge_attributes, run_attributes, step_attributes
from auditcore._model.display import display, readable
from auditcore._model.guarded import GuardedCall
from auditcore._model.trace import DependencyEdge, Step, Trace, is_turn

Attributes = dict[str, Any]


class Described(NamedTuple):
    name: str
    attributes: Attributes
    failed: bool
    error: str | None = None


def describe_run(trace: Trace, *, content: bool) -> Described:
    fields = {"operation.name": "invoke_agent", "agent.name": trace.name}
    if content:
        fields["system_instructions"] = trace.system and json.dumps(_text_parts(trace.system))
        fields["input.messages"] = _messages("user", _text_parts(trace.input))
        fields["output.messages"] = _messages("assistant", _text_parts(trace.final_output), "stop")
    attributes = _gen_ai(trace, fields) | run_attributes(trace, content=content)
    failed = trace.status == "error"
    return _described(["invoke_agent", trace.name], attributes, failed, trace.error if content else None)


def describe_step(trace: Trace, step: Step, asked_for: list[Step], *, content: bool) -> Described:
    """`asked_for` are the tool calls of this model turn."""
    fields: Attributes = {}
    words: list[str | None] = [step.name or step.kind]
    if step.kind == "tool_call":
        words, fields = ["execute_tool", step.name], _tool(step, content)
    elif is_turn(step):
        words, fields = ["chat", step.model], _turn(step, asked_for, content)
    elif step.kind == "message" and content:
        fields["input.messages"] = _messages("user", _text_parts(step.result))
    if step.kind != "message":
        fields["agent.name"] = step.agent
    attributes = _gen_ai(trace, fields) | step_attributes(step, content=content)
    if step.guard:
        attributes |= _gate(step.guard, content)
    # A refusal is the gate at work, and no failure.
    return _described(
        words, attributes, step.status in ("error", "in_doubt"), step.error if content else None
    )


def describe_edge(edge: DependencyEdge, *, content: bool) -> Attributes:
    return _sendable(edge_attributes(edge, content=content))


def _tool(step: Step, content: bool) -> Attributes:
    fields = {"operation.name": "execute_tool", "tool.name": step.name, "tool.call.id": step.call_id}
    if content:
        fields["tool.call.arguments"] = display(step.args)
        fields["tool.call.result"] = None if step.result is None else display(step.result)
    return fields


def _turn(step: Step, asked_for: list[Step], content: bool) -> Attributes:
    fields = {
        "operation.name": "chat",
        "request.model": step.model,
        "usage.input_tokens": step.tokens_in,
        "usage.output_tokens": step.tokens_out,
        "usage.cache_read.input_tokens": step.tokens_cached,
    }
    if content:
        calls = [
            {"type": "tool_call", "id": call.call_id, "name": call.name, "arguments": readable(call.args)}
            for call in asked_for
        ]
        reason = "error" if step.status == "error" else "tool_call" if calls else "stop"
        fields["output.messages"] = _messages("assistant", [*_text_parts(step.result), *calls], reason)
    return fields


def _gate(call: GuardedCall, content: bool) -> Attributes:
    fields = {
        "action": call.action_id,
        "decision": call.decision,
        "verdict": call.verdict,
        "policy": call.policy,
        "policy_digest": call.policy_digest,
        "shadow": call.shadow,
        "outcome": call.state,
        "changed": [fact.name for fact in call.evidence if fact.changed] or None,
        "review": call.review and call.review.id,
        "review_state": call.review and call.review.state,
    }
    if content:
        fields.update(reason=call.reason, resource=call.resource)
        fields["decided_by"] = call.review and call.review.decided_by
    return {f"auditcore.gate.{name}": value for name, value in fields.items()}


def _text_parts(value: Any) -> list[Attributes]:
    return [] if value is None or value == "" else [{"type": "text", "content": display(value)}]


def _messages(role: str, parts: list[Attributes], finish_reason: str | None = None) -> str | None:
    ending = {"finish_reason": finish_reason} if finish_reason else {}
    return json.dumps([{"role": role, "parts": parts, **ending}]) if parts else None


def _gen_ai(trace: Trace, fields: Attributes) -> Attributes:
    attributes = {
        f"gen_ai.{name}": v for name, v in {**fields, "conversation.id": trace.conversation}.items()
    }
    # LangSmith fills a run's input and output from these two, which are OpenInference's.
    attributes["input.value"] = fields.get("tool.call.arguments", fields.get("input.messages"))
    attributes["output.value"] = fields.get("tool.call.result", fields.get("output.messages"))
    return attributes


def _described(words: list[str | None], attributes: Attributes, failed: bool, error: str | None) -> Described:
    name = " ".join(map(str, filter(None, words)))
    if failed:
        attributes["error.type"] = "_OTHER"
    return Described(_utf8(name), _sendable(attributes), failed, error and _utf8(error))


def _sendable(attributes: Attributes) -> Attributes:
    return {name: _utf8(v) if isinstance(v, str) else v for name, v in attributes.items() if v is not None}


def _utf8(text: str) -> str:
    """Protobuf refuses a whole batch for one lone surrogate."""
    return text.encode(errors="backslashreplace").decode()
