"""The process in which the agent runs, so that a hang or an exit costs one repeat and no more.

It reads pickled jobs from its parent on standard input, and answers each with one line of JSON.
"""

import asyncio
import contextvars
import inspect
import json
import os
import pickle
import queue
import signal
import sys
import threading
import traceback
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, BinaryIO

from auditcore._capture.isolation import isolated
from auditcore._ingest.normalize import normalize_trace
from auditcore._inputs.frameworks import adapter_for
from auditcore._inputs.importing import import_object
from auditcore._model.errors import InputError, describe
from auditcore._regress.run.joining import as_one_run
from auditcore._regress.run.results import Record, crash_record, repeat_record
from auditcore._regress.suite.expectations import failures
from auditcore._regress.suite.schema import Task
from auditcore._regress.suite.tolerances import Tolerances


class Agent:
    def __init__(self, target: str) -> None:
        with isolated(everywhere=True):
            found = import_object(target)
        self._is_app = not callable(found) or (isinstance(found, type) and adapter_for(found) is not None)
        self._call: Callable[[Any], Any] = found
        if self._is_app:
            if (adapter := adapter_for(found)) is None:
                raise InputError(
                    f"{target}: expected module:object naming a function or an instrumented app, "
                    f"found a {type(found).__name__}"
                )
            self._call = partial(adapter._invoke, found)
        # One loop for all repeats, because async clients made at import stay bound to their first loop.
        self._loop = asyncio.Runner()

    def repeat(self, task: Task, rules: Tolerances) -> Record:
        with isolated(everywhere=True) as scratch:
            try:
                returned = self._call(task.input)
                if inspect.isawaitable(returned):
                    returned = self._loop.run(_awaited(returned), context=contextvars.copy_context())
            except BaseException as error:
                return crash_record(f"the agent raised {_located(error)}", as_one_run(scratch.traces()))
            captured = as_one_run(scratch.traces())
        try:
            if self._is_app:
                raise InputError("nothing was captured: pass the app through its adapter's instrument()")
            trace = normalize_trace(returned)
        except InputError as error:
            if captured is None:
                return crash_record(f"the agent gave no trace: {error}")
            trace = replace(captured, final_output=captured.final_output if returned is None else returned)
        # An agent's last message reads as a trace too, but it is only the output of what was captured.
        if captured and captured.tool_calls and not trace.tool_calls:
            trace = replace(captured, final_output=trace.final_output or captured.final_output)
        return repeat_record(trace, failures(trace, task.expect, task.checks, rules))


async def _awaited(result: Any) -> Any:
    return await result


def _located(error: BaseException) -> str:
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return f"{describe(error)} ({os.path.basename(frame.filename)}, line {frame.lineno})"  # noqa: PTH119


def _receive(source: BinaryIO, jobs: "queue.SimpleQueue[Any]") -> None:
    """Pass jobs on. When the parent is gone, leave no agent running behind it."""
    try:
        while (job := pickle.load(source)) is not None:
            jobs.put(job)
        jobs.put(None)
    except (EOFError, pickle.UnpicklingError):
        if sys.platform != "win32":
            os.killpg(os.getpid(), signal.SIGKILL)
        os._exit(1)


def main() -> None:
    # The agent keeps its standard streams, and they lead away from the parent's pipes.
    source, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    target, sys.path[:] = pickle.load(source)
    jobs: queue.SimpleQueue[Any] = queue.SimpleQueue()
    threading.Thread(target=_receive, args=(source, jobs), daemon=True).start()
    try:
        agent = Agent(target)
    except InputError as error:
        print(json.dumps({"unusable": str(error)}), file=answers)
        return
    print("{}", file=answers)
    while (job := jobs.get()) is not None:
        try:
            answer = json.dumps(agent.repeat(*job), allow_nan=False)
        except Exception as error:
            answer = json.dumps(crash_record(f"the agent's trace cannot be read: {describe(error)}"))
        sys.stdout.flush()
        print(answer, file=answers)


if __name__ == "__main__":
    main()
