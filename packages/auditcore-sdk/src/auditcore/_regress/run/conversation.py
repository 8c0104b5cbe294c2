"""The turns of a conversation with an agent."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from auditcore._ingest.fields import record
from auditcore._ingest.messages.chat import is_message, is_message_list, read_message
from auditcore._ingest.normalize import trace_with_user
from auditcore._model.errors import InputError
from auditcore._model.trace import Step, Trace
from auditcore._regress.run.joining import renumbered
from auditcore._regress.suite.checks import output_text
from auditcore._regress.suite.turns import is_from_user


class FunctionChat:
    """A function that is given the messages so far. It may return all of them, or only what is new."""

    def __init__(self, function: Callable[[list[Any]], Any], settled: Callable[[Any], Any]) -> None:
        self._function, self._settled = function, settled
        self._messages: list[Any] = []

    def __call__(self, text: str) -> Any:
        self._messages.append({"role": "user", "content": text})
        returned = self._settled(self._function(list(self._messages)))
        body = record(returned)
        messages = (
            [returned]
            if isinstance(returned, dict) and is_message(returned)
            else body.get("messages", returned)
        )
        if not is_message_list(messages):
            self._messages.append({"role": "assistant", "content": _reply(returned)})
            return returned
        echoes = [place for place, message in enumerate(messages) if _repeats(message, text)]
        new = list(messages[echoes[-1] + 1 :] if echoes else messages)
        self._messages += new
        return {**body, "messages": new} if "messages" in body else new


def _repeats(message: Any, text: str) -> bool:
    said = read_message(message)
    return said.role == "user" and text.strip() in (said.text or "") and not said.results


def _reply(returned: Any) -> str:
    try:
        return output_text(trace_with_user(returned))
    except InputError:
        return "" if returned is None else str(returned)


def as_turn(text: str, trace: Trace) -> Trace:
    """One message of the user's, the agent's steps, and its reply, however the agent's run recorded them."""
    steps = [
        # A framework may prompt its own agents in the user's role.
        replace(step, kind="node", name="prompt") if is_from_user(step) else step
        for step in trace.steps
        if not (is_from_user(step) and step.result == text)
    ]
    said = Step(
        "message", result=text, agent="user", idx=max((step.idx for step in trace.steps), default=0) + 1
    )
    spoken = [step.result for step in steps if step.kind in ("message", "decision") and step.result]
    if (reply := output_text(trace)) and spoken[-1:] != [reply]:
        steps.append(Step("message", result=reply, agent="assistant", idx=said.idx + 1))
    return replace(trace, steps=renumbered([said, *steps], 0), attrs={})
