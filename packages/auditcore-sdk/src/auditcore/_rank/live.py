"""`follow`: a run in a log, analysed while it goes on."""

import threading
from collections import deque
from collections.abc import Collection, Hashable

from auditcore._fitted.file import load_fitted
from auditcore._fitted.schema import Fitted
from auditcore._log.log import Log
from auditcore._log.opening import open_log
from auditcore._log.outbox import settle
from auditcore._log.reading.traces import Tail, find_run, read_trace
from auditcore._model.errors import InputError
from auditcore._model.records import Risk
from auditcore._model.settings import StrPath
from auditcore._model.trace import Step
from auditcore._rank.analysis import Analysis, analyze
from auditcore._rank.results import Finding, RankedStep
from auditcore._rank.stepwise import Stepwise


class LiveRun:
    """Each attribute first reads what has been stored since the last. Threads may share it."""

    def __init__(self, log: Log, run: str, fitted: Fitted | None, *, known: Collection[str] = ()) -> None:
        """`known` has the ids of steps whose findings are no news."""
        self.id = run
        self._log, self._known, self._mutex = log, known, threading.Lock()
        self._tail = Tail(log, run)
        self._stepwise = Stepwise(self._tail.trace, fitted)
        self._fitted = fitted
        self._unread: deque[Step | str] = deque()
        self._whole: Analysis | None = None
        self._whole_at = 0
        self._news: list[Finding] = []
        self._noted: set[Hashable] = set()

    @property
    def ended(self) -> bool:
        """A paused run has not."""
        with self._current():
            return self._whole is not None

    @property
    def steps(self) -> list[Step]:
        """What a finding's `step` indexes. One that is still under way is a node with no name."""
        with self._current():
            return list((self._whole or self._tail).trace.steps)

    @property
    def findings(self) -> list[Finding]:
        """Those that stand if the run ends here. Later steps may take some back."""
        with self._current():
            return list((self._whole or self._stepwise).findings)

    @property
    def keystone(self) -> RankedStep | None:
        with self._current():
            return (self._whole or self._stepwise).keystone

    @property
    def risk(self) -> Risk | None:
        """The chance of failure that a run which ended here would get. None if nothing is fitted."""
        with self._current():
            return (self._whole or self._stepwise).risk

    def __repr__(self) -> str:
        return f"<LiveRun {self.id}>"

    def _take_news(self) -> list[Finding]:
        """Each finding once, as it comes to light."""
        with self._mutex:
            self._catch_up()
            news, self._news = self._news, []
            return news

    def _current(self) -> threading.Lock:
        settle()
        with self._mutex:
            self._catch_up()
        return self._mutex

    def _catch_up(self) -> None:
        tail = self._tail
        self._unread.extend(tail.read())
        # A resumed run may have ended before the first look, and what it had found before is still no news.
        while self._unread and (self._known or not tail.has_ended):
            if isinstance(item := self._unread.popleft(), str):
                self._stepwise.tell(item)
            else:
                found = self._stepwise.take(item)
                self._note(found, tail.step_ids, is_news=tail.step_ids[item.idx] not in self._known)
        if not tail.has_ended:
            self._whole = None
        elif self._whole_at != tail.position:
            # Only now are all steps there, in the order in which they began, with what became of each action.
            self._whole = analyze(read_trace(self._log, self.id), fitted=self._fitted)
            self._whole_at = tail.position
            self._note(self._whole.findings, self._whole.trace.attrs["step_ids"], is_news=True)

    def _note(self, findings: list[Finding], step_ids: list[str], *, is_news: bool) -> None:
        """A finding is the same one if its steps are renumbered, change places, or its loop has grown."""
        for finding in findings:
            steps = frozenset(step_ids[idx] for idx in (finding.step, *finding.related[:1]))
            if (identity := (finding.rule, finding.argument, steps)) not in self._noted:
                self._noted.add(identity)
                self._news += [finding] * is_news


def follow(run: str, store: StrPath | None = None, *, fitted: StrPath | None = None) -> LiveRun:
    """The findings, the keystone and the risk of a run that may still be open, in this process or another.

    `run` is its id, or the start of it. `store` is a path or a URL; by default, the configured store.
    `fitted` is a file from `auditcore fit`. It adds the finding `unusual_value`, and `risk`.
    """
    if not isinstance(run, str):
        raise InputError(f"follow takes a run's id, such as `run.id`, not a {type(run).__name__}")
    log = open_log(store)
    return LiveRun(log, find_run(log, run), None if fitted is None else load_fitted(fitted))
