"""The process in which the agent runs, so that a hang or an exit costs one repeat and no more.

It reads pickled jobs from its parent on standard input, and answers each with one line of JSON.
"""

import json
import os
import pickle
import queue
import signal
import sys
import threading
from typing import Any, BinaryIO

from auditcore._model.errors import InputError, describe
from auditcore._regress.run.agent import Agent
from auditcore._regress.run.results import crash_record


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
    needs, sys.path[:] = pickle.load(source)
    jobs: queue.SimpleQueue[Any] = queue.SimpleQueue()
    threading.Thread(target=_receive, args=(source, jobs), daemon=True).start()
    try:
        agent = Agent(needs)
    except InputError as error:
        print(json.dumps({"unusable": str(error)}), file=answers)
        return
    print("{}", file=answers)
    while (job := jobs.get()) is not None:
        try:
            answer = json.dumps(agent.repeat(job), allow_nan=False)
        except Exception as error:
            answer = json.dumps(crash_record(f"the agent's trace cannot be read: {describe(error)}"))
        sys.stdout.flush()
        print(answer, file=answers)


if __name__ == "__main__":
    main()
