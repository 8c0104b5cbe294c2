"""Sends each run as it ends. The agent's thread only queues it: a collector is never waited for there."""

import atexit
import os
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from opentelemetry import trace as api

from auditcore._capture.run import on_run_ended
from auditcore._log import opening
from auditcore._log.events import Event, Kind
from auditcore._log.log import Log
from auditcore._log.payloads import RunEnded, StepTaken
from auditcore._log.reading.traces import read_trace
from auditcore._model.errors import describe, warn
from auditcore._model.trace import Trace
from auditcore._otel.handle import CLOSE_SECONDS, OtelExport
from auditcore._otel.spans import Destination, Stretch

_MOST_WAITING = 1000
_RUNS_AT_ONCE = 50


class _Ended(NamedTuple):
    log: Log
    run: str
    seq: int
    caller: api.SpanContext


class LiveExport(OtelExport):
    def __init__(self, destination: Callable[[], Destination], *, content: bool) -> None:
        self._new_destination, self._content = destination, content
        self._begin()
        on_run_ended.append(self._queue)
        atexit.register(self._at_exit)

    def _begin(self) -> None:
        """Also in a forked child, which has neither its parent's thread nor a right to its connection."""
        self._destination = self._new_destination()
        self._changed = threading.Condition()
        self._waiting: deque[_Ended] = deque()
        self._working = self._failing = self._closed = False
        self._process = os.getpid()

    def _queue(self, log: Log, run: str) -> None:
        if log is opening.context_log.get() or log in opening.process_logs:
            return  # A test or a playback, in a log of its own.
        if self._process != os.getpid():
            self._begin()
        end = log.store.latest(run, [Kind.RUN_ENDED, Kind.STEP])
        assert end
        with self._changed:
            if len(self._waiting) >= _MOST_WAITING:
                self._drop(1, f"{_MOST_WAITING:,} runs are waiting to be sent")
                return
            self._waiting.append(_Ended(log, run, end.seq, api.get_current_span().get_span_context()))
            if not self._working:
                threading.Thread(target=self._work, name="auditcore-otel", daemon=True).start()
                self._working = True

    def _work(self) -> None:
        while batch := self._take():
            readable = [found for ended in batch if (found := self._read(ended))]
            try:
                spans = sum(self._destination.send(*found, content=self._content) for found in readable)
                self._destination.flush()
            except Exception as error:
                self._drop(len(readable), describe(error))
            else:
                self.runs, self.spans = self.runs + len(readable), self.spans + spans
                self._failing = not readable

    def _take(self) -> list[_Ended]:
        """Runs that ended during the last request share the next. With none, the thread ends."""
        with self._changed:
            batch = [self._waiting.popleft() for _ in range(min(len(self._waiting), _RUNS_AT_ONCE))]
            self._working = bool(batch)
            self._changed.notify_all()
            return batch

    def _read(self, ended: _Ended) -> tuple[Trace, Stretch] | None:
        try:
            return _stretch(ended)
        except Exception as error:
            self._drop(1, describe(error))
            return None

    def _drop(self, runs: int, why: str) -> None:
        with self._changed:
            self.dropped += runs
            first, self._failing = not self._failing, True
        if first:
            warn(f"runs are not reaching OpenTelemetry: {why}. They are still in the store.")

    def flush(self, timeout: float = 30.0) -> bool:
        if self._process != os.getpid():
            return True
        with self._changed:
            return self._changed.wait_for(lambda: not self._working, timeout)

    def close(self, timeout: float = CLOSE_SECONDS) -> None:
        with suppress(ValueError):
            on_run_ended.remove(self._queue)
        atexit.unregister(self._at_exit)
        if self._process != os.getpid() or self._closed:
            return
        self._closed = True
        if not self.flush(timeout):
            with self._changed:
                left = len(self._waiting)
                self._waiting.clear()
            self._drop(left, f"the last were not accepted within {timeout:g} s")
        self._destination.close()

    def _at_exit(self) -> None:
        self.close(0 if self._failing else CLOSE_SECONDS)


def _is_an_end(event: Event) -> bool:
    """A call that was run from the review queue is a stretch of its own."""
    return event.kind == Kind.RUN_ENDED or (
        event.kind == Kind.STEP and "from_queue" in (StepTaken.of(event).attrs or ())
    )


def _stretch(ended: _Ended) -> tuple[Trace, Stretch]:
    """The steps first heard of since the run's previous end. The log says which, so any process can tell."""
    first_heard: dict[str, int] = {}
    number, after, started_at, last = 0, 0, None, None
    for event in ended.log.events(run=ended.run):
        if event.seq > ended.seq:
            break
        first_heard.setdefault(event.step or f"events.{event.seq}", event.seq)
        if event.kind == Kind.RUN_STARTED:
            started_at = started_at or event.at
        elif _is_an_end(event) and event.seq < ended.seq:
            number, after, started_at = number + 1, event.seq, None
        last = event
    assert last
    trace = read_trace(ended.log, ended.run)
    steps = {idx for idx, step in enumerate(trace.attrs["step_ids"]) if first_heard.get(step, 0) > after}
    stretch = Stretch(number, steps, started_at or last.at, last.at, ended.caller)
    return replace(
        trace,
        status=RunEnded.of(last).status if last.kind == Kind.RUN_ENDED and not last.erased else trace.status,
    ), stretch
