"""A tool call and its result, whatever format they came in."""

import re
from collections import defaultdict, deque
from dataclasses import dataclass
from typing import Any

from auditcore._ingest.documents import embedded
from auditcore._ingest.fields import Record, first, word
from auditcore._model.display import display, readable
from auditcore._model.trace import Step
from auditcore._model.values import canonical_json

_ERROR_TEXT = re.compile(
    r"""\s*(?: (?i:(?:tool\ )?(?:error|exception|failed))\s*(?:[:!]|-\s|$)
             | (?i:\[error\]|error\ (?:code\b|\d{3})|failed\ to\ |tool\ (?:call|execution)\ failed)
             | \{'error':\ ['"{]
             | [\w.]{1,80}(?:Error|Exception)[:(]
             | \w{1,20}\ Error:
             | Error\ (?:\w+ing|while|in\ call)\b
             | An\ error\ occurred\b
             | Traceback\ \(most\ recent
             | <tool_use_error> )""",
    re.VERBOSE,
)
_ERROR_FIELD = re.compile(r'"(?:error|is_?[eE]rror|success|ok|status)"')
_ABOUT_CALLS = re.compile(r"tool|function|action|(?<![a-z])calls?(?![a-z])", re.IGNORECASE)
_TOOL_KEYS = ("tool", "tool_name", "toolName", "function_name", "functionName")
_CALL_ID_KEYS = ("tool_call_id", "toolCallId", "tool_use_id", "toolUseId", "call_id", "callId", "callID")
_ARGUMENT_KEYS = ("arguments", "tool_input", "toolInput", "tool_args", "action_input")
_LOOSE_ARGUMENT_KEYS = ("args", "input", "inputs", "params", "parameters", "kwargs")
_OUTCOME_KEYS = ("result", "output", "observation", "response", "content")


@dataclass(slots=True)
class Result:
    value: Any
    call_id: str | None = None
    name: str | None = None
    failed: bool | None = None
    """None where the format does not say, so that only the value can."""

    def put_on(self, step: Step) -> None:
        step.result = self.value
        step.node_attrs.pop("no_result", None)
        if self.failed or (self.failed is None and reports_error(self.value)):
            step.status, step.error = "error", display(self.value, 2000) if self.value else None


@dataclass(slots=True)
class Call:
    name: str | None
    args: Any
    id: str | None = None
    hosted: bool = False
    """The provider ran it, inside the model call."""

    def as_step(self, agent: str) -> Step:
        attrs = {"no_result": True, "hosted": True} if self.hosted else {"no_result": True}
        args = arguments(self.args)
        return Step("tool_call", self.name, args, agent=agent, call_id=self.id, node_attrs=attrs)


class Pending:
    """Calls that await a result. A result takes the oldest that fits, so a reused id pairs in order."""

    def __init__(self) -> None:
        self._queues: dict[tuple[str, str | None], deque[Step]] = defaultdict(deque)

    def add(self, step: Step) -> None:
        for key in (("id", step.call_id), ("name", step.name), ("any", None)):
            queue = self._queues[key]
            # A call that an earlier turn left unanswered must not take the result of a new one with its id.
            if key[0] == "id" and step.call_id and queue and queue[-1].turn != step.turn:
                queue.clear()
            queue.append(step)

    def take(self, result: Result) -> Step | None:
        if result.call_id:
            return self._oldest("id", result.call_id) or self._oldest("id", None)
        return self._oldest("name", result.name) if result.name else self._oldest("any", None)

    def _oldest(self, kind: str, value: str | None) -> Step | None:
        queue = self._queues.get((kind, value))
        while queue:
            if "no_result" in (step := queue.popleft()).node_attrs:
                return step
        return None


def call_in(body: Record, under: str = "") -> Call | None:
    """The call that a record of unknown form seems to hold, by its keys and the key that it stands under.

    This is a guess, good for refusing a document and never for reading one.
    """
    tool = next((body[key] for key in _TOOL_KEYS if isinstance(body.get(key), str)), None)
    name = tool or next(
        (body[key] for key in ("name", "function", "action") if isinstance(body.get(key), str)), None
    )
    if not name or "description" in body:
        return None
    call_id = word(first(body, *_CALL_ID_KEYS))
    args = first(body, *_ARGUMENT_KEYS, *_LOOSE_ARGUMENT_KEYS)
    if isinstance(args, dict) and "properties" in args:
        return None
    kinds = [under, *(str(body[key]) for key in ("type", "kind", "event") if isinstance(body.get(key), str))]
    acted = args is not None or not body.keys().isdisjoint(_OUTCOME_KEYS)
    is_about_calls = tool or "action" in body or any(map(_ABOUT_CALLS.search, kinds))
    if call_id or not body.keys().isdisjoint(_ARGUMENT_KEYS) or (acted and is_about_calls):
        return Call(name, args, call_id or word(body.get("id")))
    return None


def result_in(body: Record) -> Result | None:
    """The result that a record of unknown form seems to hold. A guess, as `call_in` is."""
    call_id = word(first(body, *_CALL_ID_KEYS))
    value = first(body, *_OUTCOME_KEYS)
    return Result(value, call_id) if call_id and value is not None else None


def arguments(given: Any) -> dict[str, Any]:
    """Always a dict. Text that is not JSON stays visible under `_raw`, and a lone value under `value`."""
    if given is None or (isinstance(given, str) and not given.strip()):
        return {}
    if isinstance(given, str):
        if isinstance(parsed := embedded(given), dict):
            return parsed
        wrapped = embedded(f"[{given}]")
        if not isinstance(wrapped, list) or len(wrapped) != 1:
            return {"_raw": given}
        given = wrapped[0]
    return given if isinstance(given, dict) else {"value": given}


def fingerprint(args: Any) -> bytes:
    """Equal for equal arguments, whatever the order of their keys."""
    return canonical_json(readable(args))


def reports_error(value: Any) -> bool:
    """Whether a result announces a failure, as tools do that return their errors and raise nothing."""
    if isinstance(value, str):
        if _ERROR_TEXT.match(value):
            return True
        value = embedded(value) if _ERROR_FIELD.search(value) else None
    if not isinstance(value, dict):
        return False
    if value.get("success") is False or value.get("ok") is False:
        return True
    if value.get("isError") is True or value.get("is_error") is True:
        return True
    if value.get("status") in ("error", "failed", "failure"):
        return True
    return isinstance(error := value.get("error"), str | dict | bool) and bool(error)
