"""The action that is running, and the actions that were recorded."""

import hashlib
import os
import socket
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any

from auditcore._capture.scopes import rules_in
from auditcore._gate.call.facts import Fact, recalled
from auditcore._gate.declare.registry import find_tool, why_not_found
from auditcore._gate.declare.tools import Ruled, Write
from auditcore._gate.running.originals import Originals
from auditcore._inputs.templates import ToolCall
from auditcore._log.events import Event
from auditcore._log.payloads import Sequel, WriteCall
from auditcore._log.reading.actions import Attempt
from auditcore._log.redaction import REDACTED_MARK
from auditcore._model.errors import AuditError, InputError
from auditcore._model.records import Action
from auditcore._model.settings import settings
from auditcore._model.values import decode, detached, find_withheld

_current: ContextVar[Action | None] = ContextVar("auditcore_action", default=None)


def current_action() -> Action:
    """The action whose body, `lookup` or `undo` is running. Its `id` is an idempotency key."""
    if (action := _current.get()) is None:
        raise AuditError("current_action() is only known inside a function decorated with `writes`")
    return action


@contextmanager
def acting(action: Action) -> Iterator[None]:
    token = _current.set(action)
    try:
        yield
    finally:
        _current.reset(token)


@dataclass(frozen=True)
class Recalled:
    """A call as it was made, to be looked up, undone, swept or executed later."""

    write: Write
    action: Action
    facts: list[Fact]
    receiver: Mapping[str, Any] = field(default_factory=dict)
    lists: Sequence[str] = ()
    lacks: str | None = None
    """Why this process does not have the call as it was made. Then no user's function may be given it."""

    def with_injected(self, injected: Mapping[str, Any]) -> ToolCall:
        return ToolCall(self.action.arguments, self.action.labels, {**self.receiver, **injected})


calls: Originals[Recalled] = Originals()
results: Originals[tuple[Any, Any]] = Originals()
"""Both by the hash of the event that holds the log's copy. A result is kept with its message, or None."""


def rules_file_of(call: WriteCall) -> str | None:
    """The file that judged it. Where that lies elsewhere, the one of its name in use here, or the setting."""
    if call.rules_file and not Path(call.rules_file).exists():
        from auditcore._capture.notes import watchers

        alike = [
            file for file in watchers if Path(file).name == Path(call.rules_file).name and Path(file).exists()
        ]
        return alike[0] if len(alike) == 1 else settings().rules or call.rules_file
    return call.rules_file or settings().rules


def recall(event: Event) -> Recalled:
    """The call that an intent or a review records. Raises InputError if it cannot be had whole."""
    if known := calls.get(event.hash):
        return known
    call = WriteCall.of(event)
    if event.erased:
        raise InputError(f"the content of action {event.action} was erased")
    if call.rail:
        raise InputError(
            f"action {event.action} went through an ActionGate, whose enforce_post_commit undoes it"
        )
    rules = None
    with suppress(InputError):
        rules = rules_in(rules_file_of(call))
    if (write := find_tool(Write, call.tool, call.origin, rules=rules)) is None:
        raise InputError(f"action {event.action} is a call of {call.tool}, {why_not_found(call.tool)}")
    arguments, lacks = decode(call.arguments), None
    if withheld := find_withheld(arguments):
        lacks = f"its arguments are {withheld.reason} in the log"
    elif any(REDACTED_MARK in value for value in call.labels.values()):
        lacks = "its labels are redacted in the log"
    elif (rebuilt := write.signature.rebuilt_as(arguments, call.classes)) is None:
        lacks = f"its annotations do not give back the classes of its arguments ({', '.join(call.classes)})"
    else:
        arguments = rebuilt
    action = Action(write.name, arguments, decode(call.cost), id=event.action, labels=dict(call.labels))
    beside = replace(write, is_copy=True, ruled=Ruled(rules, call.tool, write)) if rules else write
    facts = [recalled(entry, beside) for entry in call.stored_evidence]
    return Recalled(write, action, facts, lists=call.lists, lacks=lacks)


def result_of(attempt: Attempt, write: Write) -> Any:
    """The action's result. It holds a stand-in if only the log knows it and the log withholds it."""
    if (event := attempt.result_event) and not event.erased and (known := results.get(event.hash)):
        return detached(known[0])
    stored = attempt.result
    return stored if find_withheld(stored) else write.signature.rebuilt_result(stored)


def message_of(attempt: Attempt) -> Any:
    """What carried the action's result, if its body returned a `Verbatim` and that can be had whole."""
    if not (event := attempt.result_event) or event.erased:
        return None
    message = known[1] if (known := results.get(event.hash)) else decode(Sequel.of(event).message)
    return None if find_withheld(message) else detached(message)


running: set[str] = set()
"""The ids of the actions whose bodies are running in this process."""


@cache
def _machine() -> str:
    """Equal in two processes only if a pid means the same to both."""
    marks = [socket.gethostname()]
    with suppress(OSError):
        marks += [
            Path("/proc/sys/kernel/random/boot_id").read_text().strip(),
            str(Path("/proc/self/ns/pid").readlink()),
        ]
    return hashlib.sha256(" ".join(marks).encode()).hexdigest()[:32]


def this_process() -> list[Any]:
    return [_machine(), os.getpid()]


def may_still_run(attempt: Attempt) -> bool:
    """A free lock shows that its holder has gone, unless the intent says that it could run without one."""
    holder = attempt.call.holder
    if attempt.later or holder is None:
        return False
    if holder == this_process():
        return attempt.id in running
    if holder[0] != _machine() or sys.platform == "win32":  # There, signal 0 is Ctrl-C and no probe.
        return True
    try:
        os.kill(holder[1], 0)
    except OSError as error:
        return not isinstance(error, ProcessLookupError)
    return True
