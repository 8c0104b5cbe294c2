"""What a host, such as the console, reads from a store."""

import tempfile
import threading
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import tzinfo
from itertools import islice
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar

from auditcore._inputs.filters import RunFilter
from auditcore._inputs.times import When, parse_time
from auditcore._log.log import Log
from auditcore._log.opening import current_log, open_log, scratch_log
from auditcore._log.reading.attention import ActionStanding, Attention, action_named, attention
from auditcore._log.reading.conversations import steps_before
from auditcore._log.reading.health import Health, Troubles, health
from auditcore._log.reading.inbox import OPEN, Inbox, asking_event
from auditcore._log.reading.overview import Overview, Unit, overview
from auditcore._log.reading.summaries import RunSummary, summaries
from auditcore._log.reading.tally import Tally
from auditcore._log.reading.traces import find_run, read_trace
from auditcore._log.stores.queries import END
from auditcore._model.errors import InputError
from auditcore._model.guarded import Review
from auditcore._model.settings import StrPath
from auditcore._model.trace import Step, Trace

MOST_ITEMS = 500
_SILENT_SECONDS = 3600
_Item = TypeVar("_Item", RunSummary, Review)


@dataclass(frozen=True, kw_only=True)
class Page(Generic[_Item]):
    """One part of a long list."""

    items: list[_Item]
    next: str | None
    """Give it as `after` for the next page. None on the last."""
    total: int | None = None
    """On all pages together, where that is known without reading them."""


class _Opened(NamedTuple):
    log: Log
    inbox: Inbox
    troubles: Troubles
    tally: Tally

    @classmethod
    def of(cls, log: Log) -> "_Opened":
        return cls(log, Inbox(log), Troubles(log), Tally(log))


class Reader:
    """Answers about one store, by default the configured one, which reads as empty until it exists.

    Keep one for the life of the process: it remembers what it has counted. Threads may share it.
    """

    def __init__(self, source: StrPath | None = None) -> None:
        self._source = source
        self._mutex = threading.Lock()
        self._opened = None if source is None else _Opened.of(open_log(source))

    def _open(self) -> _Opened:
        with self._mutex:
            if self._opened is None:
                store = current_log().store
                try:
                    store.require_existing()
                except InputError:
                    return _Opened.of(scratch_log(store.name, ()))
                self._opened = _Opened.of(open_log())
            return self._opened

    def runs(
        self,
        *,
        labels: Mapping[str, str] | None = None,
        conversation: str | None = None,
        tool: str | None = None,
        rule: str | None = None,
        outcome: str | None = None,
        status: str | None = None,
        since: When | None = None,
        until: When | None = None,
        after: str | None = None,
        limit: int = 50,
    ) -> Page[RunSummary]:
        """The runs that meet every condition, newest first. A customer is the label `subject`.

        `outcome` is `ran`, `refused`, `held`, `deduplicated` or `shadow`. With it, `tool` and `rule` must be
        of that very call.
        """
        where = RunFilter.parse(
            labels=dict(labels or {}),
            conversation=conversation,
            tool=tool,
            rule=rule,
            status=status,
            since=since,
            until=until,
            after=after,
        )
        return _page(summaries(self._open().log, where, outcome), limit)

    def run(self, run_id: str) -> Trace:
        """One run as it stands now, by its id or the start of it."""
        log = self._open().log
        return read_trace(log, find_run(log, run_id))

    def conversation(self, review_id: str, *, limit: int = 200) -> list[Step]:
        """The last steps of a review's conversation, oldest first, up to the call that was held."""
        log = self._open().log
        return steps_before(log, asking_event(log, review_id), _checked(limit))

    def reviews(self, *, closed: bool = False, after: str | None = None, limit: int = 50) -> Page[Review]:
        """Those that wait, or are approved and have not run, oldest first. The closed come newest first."""
        log, inbox, *_ = self._open()
        cursor = None if after is None else asking_event(log, after).seq
        waiting = inbox.waiting()
        if closed:
            return _page(inbox.closed(cursor or END), limit)
        found = (inbox.read(review) for position, review in waiting if position > (cursor or 0))
        return _page((review for review in found if review and review.state in OPEN), limit, len(waiting))

    def attention(self) -> Attention:
        """What needs a person, other than an approval, and what is paused."""
        log, inbox, troubles, _ = self._open()
        return attention(log, inbox, troubles, time.time() - _SILENT_SECONDS)

    def action(self, action_id: str) -> ActionStanding:
        """One action that began, as it stands now."""
        return action_named(self._open().log, action_id, time.time() - _SILENT_SECONDS)

    def overview(
        self, since: When = "7d", until: When | None = None, *, by: Unit = "day", zone: tzinfo | None = None
    ) -> Overview:
        """Figures for whole hours or days of `zone`, by default the local one.

        The first call for a period reads its runs. Later ones read only those that have changed.
        """
        end = None if until is None else parse_time(until, end_of_day=True)
        return overview(self._open().tally, parse_time(since), end, by, zone)

    def bundle(self, run_id: str) -> bytes:
        """A run's signed evidence bundle, a ZIP file. As `auditcore export` does, it seals the log."""
        from auditcore._report.bundle import write_bundle

        with tempfile.TemporaryDirectory() as folder:
            write_bundle(self._source, out := Path(folder, "bundle.zip"), run_id, RunFilter())
            return out.read_bytes()

    def check(self, run_ids: Iterable[str], rules: StrPath) -> dict[str, Any]:
        """What `auditcore check --format json` says of these runs. Their conversations count as history."""
        from auditcore._ingest.history import history
        from auditcore._report.check.as_json import check_document
        from auditcore._rules.file.loading import load_rules
        from auditcore._rules.recorded.check import check_traces

        loaded, traces = load_rules(Path(rules)), list(map(self.run, run_ids))
        earlier = history(self._source, traces, loaded.longest_window)
        return check_document(check_traces(loaded, traces, earlier))

    def status(self, *, review_age: When = "24h", run_age: When = "1h", since: When = "7d") -> Health:
        """What `auditcore status` reports."""
        return health(
            self._open().log,
            reviews_before=parse_time(review_age),
            silent_before=parse_time(run_age),
            since=parse_time(since),
        )

    def missing(self) -> str | None:
        """The configured store's name, while it does not exist."""
        log = self._open().log
        return None if self._opened else log.store.name

    def revision(self) -> str:
        """It differs once anything more is stored. A review that expires, or a process that dies, is not."""
        return self._open().log.store.revision()

    def close(self) -> None:
        """Let go of the store."""
        with self._mutex, suppress(InputError):
            if self._opened and self._opened.log is not current_log():
                self._opened.log.store.close()


def _checked(limit: int) -> int:
    if not 1 <= limit <= MOST_ITEMS:
        raise InputError(f"'limit' must be from 1 to {MOST_ITEMS}, not {limit}")
    return limit


def _page(found: Iterable[_Item], limit: int, total: int | None = None) -> Page[_Item]:
    items = list(islice(found, _checked(limit) + 1))
    return Page(items=items[:limit], next=items[limit - 1].id if items[limit:] else None, total=total)
