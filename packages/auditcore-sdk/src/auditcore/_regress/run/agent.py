"""The agent under test, and one repeat of a task: a single call, or a conversation."""

import asyncio
import contextvars
import inspect
import os
import time
import traceback
from collections.abc import Callable
from copy import deepcopy
from dataclasses import replace
from functools import partial
from typing import Any

from auditcore._capture.isolation import Scratch, isolated
from auditcore._ingest.normalize import trace_with_user
from auditcore._ingest.results import Violation
from auditcore._inputs.frameworks import adapter_for
from auditcore._inputs.importing import import_object
from auditcore._model.errors import InputError, describe
from auditcore._model.trace import Trace
from auditcore._regress.run.conversation import FunctionChat, as_turn
from auditcore._regress.run.jobs import Job, Needs
from auditcore._regress.run.joining import as_one_run, renumbered
from auditcore._regress.run.results import Record, repeat_record
from auditcore._regress.suite.checks import import_function, output_text
from auditcore._regress.suite.expectations import failures, unmet
from auditcore._regress.suite.schema import Task


class _Crash(Exception):
    """The repeat cannot go on."""


class Agent:
    def __init__(self, needs: Needs) -> None:
        """It raises InputError for whatever would spoil every repeat, such as a check that is missing."""
        target, self._rule_file = needs.agent, needs.rule_file
        with isolated(everywhere=True):
            self._found = found = import_object(target)
            for function in needs.functions:
                import_function(function)
            is_app = not callable(found) or (isinstance(found, type) and adapter_for(found) is not None)
            self._adapter = adapter_for(found) if is_app else None
            if is_app and self._adapter is None:
                raise InputError(
                    f"{target}: expected module:object naming a function or an instrumented app, "
                    f"found a {type(found).__name__}"
                )
            if needs.conversations and self._adapter:
                if not hasattr(self._adapter, "_converse"):
                    raise InputError(
                        f"{target}: {self._adapter.__name__} cannot hold a conversation; "
                        "name a function that takes the messages so far and calls the app"
                    )
                self._adapter._converse(found)
        # One loop for all repeats, because async clients made at import stay bound to their first loop.
        self._loop = asyncio.Runner()

    def repeat(self, job: Job) -> Record:
        task = job.task
        with isolated(everywhere=True) as scratch:
            repeat = _Repeat(scratch, self._loop, is_app=self._adapter is not None)
            try:
                if not task.is_conversation:
                    call = partial(self._adapter._invoke, self._found) if self._adapter else self._found
                    repeat.ask(call, task.input)
                elif self._adapter:
                    repeat.converse(task, self._adapter._converse(self._found))
                else:
                    repeat.converse(task, FunctionChat(self._found, repeat.settled))
            except _Crash as crash:
                so_far = replace(as_one_run(repeat.parts) or Trace(), input=task.input, status="error")
                return repeat_record(so_far, [str(crash)], violations=self._violations(so_far, task))
            trace = as_one_run(repeat.parts) or Trace()
            trace = replace(trace, task=task.id, input=task.input)
            failed = failures(trace, task.expect, task.checks, job.tolerances)
            failed += unmet(trace, job.shared.expect, job.shared.checks, job.tolerances)
            for number, (turn, part) in enumerate(zip(task.turns, repeat.parts, strict=False), 1):
                part = replace(part, task=task.id, input=turn.input)
                failed += (
                    f"turn {number}: {text}" for text in unmet(part, turn.expect, turn.checks, job.tolerances)
                )
        if repeat.is_cut_short:
            failed.append(f"the conversation had not ended after {len(repeat.parts)} turns (max_turns)")
        return repeat_record(trace, failed, repeat.seconds, self._violations(trace, task))

    def _violations(self, trace: Trace, task: Task) -> list[Violation]:
        """In a conversation, `input` is the brief of whoever plays the user, and the agent never saw it."""
        if self._rule_file is None:
            return []
        return self._rule_file.violations(replace(trace, input=None) if task.is_conversation else trace)


class _Repeat:
    def __init__(self, scratch: Scratch, loop: asyncio.Runner, is_app: bool) -> None:
        self._scratch, self._loop, self._is_app = scratch, loop, is_app
        self._seen: dict[str, int] = {}
        self.parts: list[Trace] = []
        """One for each call of the agent."""
        self.seconds = 0.0
        self.is_cut_short = False

    def converse(self, task: Task, say: Callable[[str], Any]) -> None:
        heard: list[dict[str, str]] = []
        while (text := self._next_words(task, heard)) is not None:
            if len(self.parts) >= max(task.max_turns, len(task.turns)):
                self.is_cut_short = True
                return
            asked = len(self.parts)
            try:
                self.ask(say, text)
            except _Crash as crash:
                raise _Crash(f"turn {asked + 1}: {crash}") from None
            finally:
                self.parts[asked] = as_turn(text, self.parts[asked])
            reply = output_text(self.parts[asked])
            heard += {"role": "user", "content": text}, {"role": "assistant", "content": reply}
            if self.parts[asked].status in ("error", "incomplete"):
                return
        if not heard:
            raise _Crash(f"the user, {task.user}, had nothing to say")

    def _next_words(self, task: Task, heard: list[dict[str, str]]) -> str | None:
        if len(self.parts) < len(task.turns):
            return task.turns[len(self.parts)].input
        if task.user is None:
            return None
        try:
            # What the user does, such as calling a model of its own, is no part of the agent's run.
            with isolated(everywhere=True):
                text = self.settled(import_function(task.user)(task.input, deepcopy(heard)))
        except BaseException as error:
            raise _Crash(f"the user, {task.user}, raised {_located(error)}") from None
        if text is not None and not isinstance(text, str):
            raise _Crash(f"the user, {task.user}, returned a {type(text).__name__}; expected text or None")
        return text or None

    def ask(self, call: Callable[[Any], Any], given: Any) -> None:
        """Adds one part, also when the agent crashes."""
        began = time.perf_counter()
        try:
            returned = self.settled(call(given))
        except BaseException as error:
            self.parts.append(self._captured() or Trace())
            raise _Crash(f"the agent raised {_located(error)}") from None
        self.seconds += time.perf_counter() - began
        captured = self._captured()
        try:
            if self._is_app:
                raise InputError("nothing was captured: pass the app through its adapter's instrument()")
            trace = trace_with_user(returned)
        except InputError as error:
            if captured is None:
                self.parts.append(Trace())
                raise _Crash(f"the agent gave no trace: {error}") from None
            trace = replace(captured, final_output=captured.final_output if returned is None else returned)
        # An agent's last message reads as a trace too, but it is only the output of what was captured.
        if captured and captured.tool_calls and not trace.tool_calls:
            trace = replace(captured, final_output=trace.final_output or captured.final_output)
        self.parts.append(trace)

    def settled(self, returned: Any) -> Any:
        if inspect.isawaitable(returned):
            return self._loop.run(_awaited(returned), context=contextvars.copy_context())
        return returned

    def _captured(self) -> Trace | None:
        """What was recorded since the last look. A turn may resume the run of an earlier one."""
        new = []
        for trace in self._scratch.traces():
            if (seen := self._seen.get(trace.id)) is None:
                new.append(trace)
            elif seen < len(trace.steps):
                new.append(replace(trace, steps=renumbered(trace.steps[seen:], 0)))
            self._seen[trace.id] = len(trace.steps)
        return as_one_run(new)


async def _awaited(result: Any) -> Any:
    return await result


def _located(error: BaseException) -> str:
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return f"{describe(error)} ({os.path.basename(frame.filename)}, line {frame.lineno})"  # noqa: PTH119
