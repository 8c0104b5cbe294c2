"""What a document holds beside the parts that were read. Calls there must not get lost in silence."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from auditcore._ingest.calls import Call, Result, arguments, call_in, fingerprint, result_in
from auditcore._ingest.documents import Path, embedded, where
from auditcore._ingest.fields import Record
from auditcore._ingest.messages.chat import is_message, is_message_list, read_message
from auditcore._ingest.messages.message import Message
from auditcore._model.errors import InputError
from auditcore._model.trace import Step, Trace

# Under such a key stands what should have happened, or how the run was set up or judged: not what it did.
_NOT_THE_RUN = re.compile(
    r"expect|gold|ground_?truth|reference|target|criteria|rubric|example|demo|few_?shot|schema|config"
    r"|judge|grade|score|reward|verifi|user_?sim|definitions$|^task$|^choices$|^candidates$",
    re.IGNORECASE,
)
_CALL_LIST = re.compile(r"(?:tool|function)_?(?:call|use|invocation)s|tools_?called", re.IGNORECASE)
_MESSAGE_KEYS = frozenset(("role", "content", "parts", "kwargs", "data", "tool_calls", "artifact"))

Sign = Call | Result | Message
"""Something that a run would have a step for. A message is a model's turn in a conversation."""
Known = Callable[[Record], list[Trace] | None]
"""Reads a record of a known format, and gives None for any other."""


def signs(document: Any, path: Path, known: Known, used: Iterable[Any] = ()) -> Iterator[tuple[Path, Sign]]:
    """Each sign of a run outside the records that were `used`."""
    skipped = {id(item) for item in used}
    pending: list[tuple[Path, Any]] = [(path, document)]
    while pending:
        here, value = pending.pop()
        key = next((part for part in reversed(here) if isinstance(part, str)), "")
        inner: Iterable[tuple[Any, Any]] = ()
        if isinstance(value := embedded(value), list):
            found = [] if skipped.issuperset(map(id, value)) else _in_list(value, key)
            inner = enumerate(value)
        elif not isinstance(value, dict):
            continue
        elif id(value) in skipped:
            found, inner = [], _beside_content(value)
        elif is_message(value):
            found, inner = _in_message(value), _beside_content(value)
        elif (found_in_record := _in_record(value, key, known)) is not None:
            found = found_in_record
        else:
            found, inner = [], ((str(name), item) for name, item in value.items())
        yield from ((here, sign) for sign in found)
        pending += [
            ((*here, name), item)
            for name, item in inner
            if isinstance(item, dict | list | str)
            and not (isinstance(name, str) and _NOT_THE_RUN.search(name))
        ][::-1]


def _beside_content(body: Record) -> list[tuple[str, Any]]:
    """A harness may hang a turn's calls on the message under a key of its own."""
    if body.get("role") in (None, "tool", "function", "system") or body.keys() <= _MESSAGE_KEYS:
        return []
    return [(str(key), item) for key, item in body.items() if key not in _MESSAGE_KEYS]


def _in_list(items: list[Any], key: str) -> list[Sign]:
    if _CALL_LIST.fullmatch(key):
        return [Call(item, None) for item in items if isinstance(item, str) and item.isidentifier()]
    if not is_message_list(items):
        return []
    messages = list(filter(None, map(_message, items)))
    is_conversation = any(message.role == "user" for message in messages)
    return [
        message for message in messages if is_conversation and message.role == "assistant" and message.text
    ]


def _in_message(body: Record) -> list[Sign]:
    message = _message(body)
    return [*message.calls, *message.results] if message else [Call(None, None)]


def _message(item: Any) -> Message | None:
    try:
        return read_message(item) if is_message(item) else None
    except InputError:
        return None


def _in_record(body: Record, key: str, known: Known) -> list[Sign] | None:
    if (traces := known(body)) is not None:
        return [sign for trace in traces for step in trace.steps if (sign := _of_step(step))]
    found: list[Sign] = [sign for sign in (call_in(body, key), result_in(body)) if sign]
    return found or None


def _of_step(step: Step) -> Sign | None:
    if step.kind == "tool_call":
        return (
            Result(None, step.call_id)
            if "no_call" in step.node_attrs
            else Call(step.name, step.args, step.call_id)
        )
    return (
        Message("assistant", step.result)
        if step.kind == "decision" and isinstance(step.result, str)
        else None
    )


def describe(path: Path, sign: Sign) -> str:
    if isinstance(sign, Call):
        what = f"a call to {sign.name!r}" if sign.name else "a tool call"
    else:
        what = "a tool's result" if isinstance(sign, Result) else "a conversation"
    return f"{what} at {where(path)}"


@dataclass
class Accounts:
    """The runs that were read. Whatever else the document holds must only repeat them."""

    traces: list[Trace]

    def check(self, found: Iterable[tuple[Path, Sign]]) -> None:
        for path, sign in found:
            if not self._has(sign):
                formats = " and ".join(sorted({str(trace.format) for trace in self.traces}))
                raise InputError(
                    f"this seems to be a format that is not known: beside what reads as {formats}, it holds "
                    f"{describe(path, sign)} that is not part of it"
                )

    def _has(self, sign: Sign) -> bool:
        if isinstance(sign, Message):
            return (sign.text or "").strip().partition("\n")[0] in self._lines
        if isinstance(sign, Result):
            return sign.call_id is None or sign.call_id in self._answered
        args = arguments(sign.args)
        is_comparable = args and not args.keys() & {"_raw", "value"}
        ways = [(sign.name, sign.id or False), (sign.name, fingerprint(args) if is_comparable else None)]
        return not self._calls.isdisjoint(ways)

    @cached_property
    def _steps(self) -> list[Step]:
        return [step for trace in self.traces for step in trace.steps]

    @cached_property
    def _calls(self) -> set[tuple[str | None, object]]:
        """Each call by its name with its id, with its arguments, and alone."""
        calls = (step for step in self._steps if step.kind == "tool_call")
        return {(call.name, way) for call in calls for way in (call.call_id, fingerprint(call.args), None)}

    @cached_property
    def _answered(self) -> set[str | None]:
        """Ids are reused, so one counts only if each call that has it has a result."""
        waiting = {step.call_id for step in self._steps if "no_result" in step.node_attrs}
        return {step.call_id for step in self._steps} - waiting

    @cached_property
    def _lines(self) -> set[str]:
        texts = (
            step.result for step in self._steps if isinstance(step.result, str) and step.kind != "tool_call"
        )
        return {line for text in texts for line in text.strip().split("\n")}
