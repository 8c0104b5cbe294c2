"""Worker processes that hold the agent, and are replaced when one hangs or dies."""

import json
import math
import os
import pickle
import signal
import subprocess
import sys
import threading
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Any

from auditcore._model.errors import InputError
from auditcore._regress.run.jobs import Job, Needs
from auditcore._regress.run.results import Record, crash_record

_IMPORT_SECONDS = 300
_EXIT_SECONDS = 5


class _Lost(Exception):
    """The worker gave no answer."""


class _Worker:
    def __init__(self) -> None:
        # In a session of its own it misses Ctrl-C, and can be killed with all that it started.
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "auditcore._regress.run.worker"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,
        )
        assert self._process.stdin and self._process.stdout
        self._questions, self._answers = self._process.stdin, self._process.stdout

    def ask(self, question: Any, timeout: float | None) -> Record:
        expired = threading.Event()

        def expire() -> None:
            expired.set()
            self.kill()

        timer = threading.Timer(min(timeout or math.inf, threading.TIMEOUT_MAX), expire)
        timer.start()
        try:
            self._send(question)
            line = self._answers.readline()
        finally:
            timer.cancel()
            timer.join()
        if expired.is_set():
            raise _Lost(f"timed out after {timeout:g} s")
        if not line.endswith(b"\n"):
            code = self._process.wait()
            raise _Lost(f"exited with code {code}" if code >= 0 else f"was killed by signal {-code}")
        answer: Record = json.loads(line)
        return answer

    def _send(self, message: Any) -> None:
        with suppress(OSError):
            self._questions.write(pickle.dumps(message))
            self._questions.flush()

    def kill(self) -> None:
        if sys.platform == "win32":
            self._process.kill()
        elif self._process.returncode is None:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, signal.SIGKILL)

    def close(self) -> None:
        self._send(None)
        try:
            self._process.wait(_EXIT_SECONDS)
        except subprocess.TimeoutExpired:
            self.kill()
            self._process.wait()
        for pipe in (self._questions, self._answers):
            with suppress(OSError):
                pipe.close()


class Workers:
    """Runs repeats for any number of threads, each in a process that it has to itself meanwhile."""

    def __init__(self, needs: Needs, timeout: float | None) -> None:
        self._needs = needs
        self._timeout = timeout
        self._lock = threading.Lock()
        self._idle: list[_Worker] = []
        self._busy: set[_Worker] = set()
        self._closed = False

    def repeat(self, job: Job) -> Record:
        with self._lock:
            if self._closed:
                return crash_record("the run was stopped")
            is_new = not self._idle
            worker = _Worker() if is_new else self._idle.pop()
            self._busy.add(worker)
        reusable = False
        try:
            if is_new:
                self._import(worker)
            record = worker.ask(job, self._timeout)
            reusable = True
            return record
        except _Lost as lost:
            return crash_record(f"the agent {lost}")
        finally:
            with self._lock:
                self._busy.remove(worker)
                if reusable := reusable and not self._closed:
                    self._idle.append(worker)
            if not reusable:
                worker.close()

    def _import(self, worker: _Worker) -> None:
        try:
            answer = worker.ask((self._needs, sys.path), _IMPORT_SECONDS)
        except _Lost as lost:
            raise InputError(f"{self._needs.agent}: the process that imports it {lost}") from None
        if "unusable" in answer:
            raise InputError(answer["unusable"])

    def close(self) -> None:
        with self._lock:
            self._closed = True
            idle, self._idle = self._idle, []
            for worker in self._busy:
                worker.kill()
        for worker in idle:
            worker.close()


class LocalPool:
    def __init__(self, needs: Needs, timeout: float | None, jobs: int) -> None:
        self._workers = Workers(needs, timeout)
        self._threads = ThreadPoolExecutor(jobs)

    def submit(self, job: Job) -> "Future[Record]":
        return self._threads.submit(self._workers.repeat, job)

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        self._workers.close()
        self._threads.shutdown()
