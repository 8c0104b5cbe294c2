"""`on_finding`: a thread follows the run in the log and calls back. The agent only wakes it."""

import asyncio
import atexit
import inspect
import os
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from auditcore._capture import run as runs
from auditcore._capture.playback import playing
from auditcore._capture.scopes import Scope
from auditcore._gate.declare.ruled import usable_rules
from auditcore._log.outbox import EXIT_SECONDS, Entry
from auditcore._model.errors import InputError, describe, warn
from auditcore._model.settings import StrPath

if TYPE_CHECKING:
    from auditcore._rank.live import LiveRun
    from auditcore._rank.results import Finding

OnFinding = Callable[["Finding", "LiveRun"], object]
_IDLE_SECONDS = 1.0
_busy: set["_Watcher"] = set()


def require_callback(on_finding: Any) -> None:
    """A callback of the wrong shape would otherwise fail only on the rare day that there is a finding."""
    try:
        with suppress(ValueError):  # A builtin may have no signature.
            if on_finding is not None:
                inspect.signature(on_finding).bind("finding", "run")
    except TypeError:
        raise InputError(f"on_finding is a function of (finding, run), not {on_finding!r}") from None


def watch(run: Scope, on_finding: OnFinding | None) -> None:
    """Until the outermost run ends. An app that is called many times inside it still calls back once."""
    if on_finding is None or playing.get():
        return
    journal = run._run.journal
    with run.observing():
        if not any(isinstance(w, _Watcher) and w.on_finding == on_finding for w in journal.listeners):
            journal.listeners = (*journal.listeners, _Watcher(run, on_finding))


class _Watcher:
    def __init__(self, run: Scope, on_finding: OnFinding) -> None:
        self.on_finding = on_finding
        self._id, self._log, self._outbox = run.run_id, run._run.journal.log, run._run.journal.outbox
        earlier, self._rules_file = run._run.earlier, run._rules_file
        self._known = set(earlier.attrs["step_ids"]) if earlier else set[str]()
        self._live: LiveRun | None = None
        self._changed = threading.Condition()
        self._is_behind = self._has_thread = self._has_warned = False
        self._process = os.getpid()

    def __call__(self) -> None:
        """The run has a new event, which should not wait for a batch."""
        if self._process == os.getpid() and self._outbox.put(mark := Entry(stored=self._wake)):
            self._outbox.hurry(mark)

    def _wake(self) -> None:
        with self._changed, suppress(RuntimeError):  # No thread can start while the interpreter shuts down.
            self._is_behind = True
            if not self._has_thread:
                threading.Thread(target=self._work, name="auditcore-findings", daemon=True).start()
                self._has_thread = True
            _busy.add(self)
            self._changed.notify_all()

    def _work(self) -> None:
        while self._wait():
            try:
                self._deliver()
            except Exception as error:
                self._warn(f"run {self._id} could not be checked for findings", error)

    def _wait(self) -> bool:
        with self._changed:
            if not self._is_behind:
                _busy.discard(self)
                self._changed.notify_all()
            idle = 0 if self._live and self._live._whole else _IDLE_SECONDS
            self._has_thread = self._changed.wait_for(lambda: self._is_behind, idle)
            self._is_behind = False
            return self._has_thread

    def _deliver(self) -> None:
        from auditcore._rank.live import LiveRun  # Only a program that asks pays for loading the checks.

        if (live := self._live) is None:
            rules = usable_rules(self._rules_file) if self._rules_file else None
            live = self._live = LiveRun(
                self._log, self._id, rules.fitted if rules else None, known=self._known
            )
        for finding in live._take_news():
            try:
                if inspect.iscoroutine(answer := self.on_finding(finding, live)):
                    asyncio.run(answer)
            except BaseException as error:
                self._warn(f"on_finding failed in run {self._id}, which goes on", error)

    def _warn(self, what: str, error: BaseException) -> None:
        if not self._has_warned:
            self._has_warned = True
            warn(f"{what}: {describe(error)}")

    def finish(self, deadline: float) -> None:
        with self._changed:
            if not self._changed.wait_for(lambda: self not in _busy, deadline - time.monotonic()):
                warn(f"the process ends before on_finding has had all the findings of run {self._id}")


@atexit.register
def _at_exit() -> None:
    deadline = time.monotonic() + EXIT_SECONDS
    for watcher in list(_busy):
        watcher.finish(deadline)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_busy.clear)


class capture(runs.capture):
    """Open a run for the decorated functions and instrumented apps in a `with` or `async with` block.

    `on_finding(finding, run)` is called, in another thread, with each finding as it comes to light.
    """

    def __init__(
        self,
        name: str,
        conversation: object = None,
        *,
        labels: Mapping[str, object] | None = None,
        task: str | None = None,
        rules: StrPath | None = None,
        on_finding: OnFinding | None = None,
    ) -> None:
        require_callback(on_finding)
        super().__init__(name, conversation, labels=labels, task=task, rules=rules)
        self._on_finding = on_finding

    def __enter__(self) -> "capture":
        super().__enter__()
        watch(self._opened(), self._on_finding)
        return self
