"""An append as one call of a function in the database: lock, check, insert.

The events are signed beforehand, on each run's end as this process last knew it. If that guess was wrong, or
some of them are there already, the function stores nothing and says so.
"""

import struct
import threading
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import orjson

from auditcore._log import index
from auditcore._log.events import Event, Link
from auditcore._log.stores.batch import Batch, Overtaken, RunEnd, tried_after
from auditcore._log.stores.queries import Queries
from auditcore._model.errors import StoreError

_RUNS_REMEMBERED = 10_000

# `run BETWEEN` keeps the planner on the run's index, where `run =` lets it walk the whole log backwards.
FUNCTION = """CREATE FUNCTION append(request jsonb) RETURNS jsonb LANGUAGE plpgsql
SET enable_seqscan = off AS $$
DECLARE
    item jsonb; named text; last record; drawn bigint;
    ends jsonb := '{}'; known bigint[] := '{}'; positions bigint[] := '{}';
BEGIN
    FOR item IN SELECT jsonb_array_elements(request->'locks') LOOP
        PERFORM pg_advisory_xact_lock((item->>0)::int, (item->>1)::int);
    END LOOP;
    FOR named, item IN SELECT * FROM jsonb_each(request->'runs') LOOP
        SELECT run_seq, encode(sha256(envelope), 'hex') AS head, seq INTO last FROM events
            WHERE run BETWEEN named AND named ORDER BY run DESC, seq DESC LIMIT 1;
        IF last.head IS DISTINCT FROM item->>'head' THEN
            ends := ends || jsonb_build_object(named, jsonb_build_array(last.run_seq, last.head, last.seq));
        END IF;
        IF last.seq > (item->>'tried_after')::bigint THEN
            known := known || ARRAY(SELECT seq FROM events
                WHERE (run, seq) > (named, (item->>'tried_after')::bigint) AND run <= named
                AND item->'ids' @> to_jsonb(encode(substr(envelope, 14, 32), 'escape')));
        END IF;
    END LOOP;
    IF ends <> '{}' OR known <> '{}' THEN
        RETURN jsonb_build_object('ends', ends, 'known', known);
    END IF;
    FOR named, item IN SELECT * FROM jsonb_each(request->'fence') LOOP
        IF item::bigint <> coalesce((SELECT max(seq) FROM terms WHERE term = decode(named, 'hex')), 0) THEN
            RETURN jsonb_build_object('overtaken', true);
        END IF;
    END LOOP;
    FOR item IN SELECT jsonb_array_elements(request->'events') LOOP
        INSERT INTO events (run, run_seq, kind, at, envelope, signature, salt, content)
            VALUES (item->>'run', (item->>'run_seq')::bigint, item->>'kind', (item->>'at')::bigint,
                    decode(item->>'envelope', 'hex'), decode(item->>'signature', 'hex'),
                    decode(item->>'salt', 'hex'), decode(item->>'content', 'hex'))
            RETURNING seq INTO drawn;
        positions := positions || drawn;
        INSERT INTO terms SELECT decode(jsonb_array_elements_text(item->'terms'), 'hex'), drawn;
        FOR named IN SELECT jsonb_array_elements_text(item->'closes') LOOP
            DELETE FROM unfinished WHERE id = named;
        END LOOP;
        IF item->'opens' <> 'null' THEN
            INSERT INTO unfinished VALUES (item->'opens'->>0, item->'opens'->>1, item->'opens'->>2)
                ON CONFLICT DO NOTHING;
        END IF;
    END LOOP;
    RETURN jsonb_build_object('positions', positions);
END $$"""
CALL = "SELECT append(?::jsonb)"


class Appender:
    """One process's knowledge of where runs end."""

    def __init__(self, store: Queries, name: str, timeout: float) -> None:
        self._store, self._name, self._timeout = store, name, timeout
        self._ends: dict[str, RunEnd] = {}
        self._busy: set[str] = set()
        self._changed = threading.Condition()

    @contextmanager
    def turn(self, runs: Collection[str]) -> Iterator[None]:
        """Threads that write to one run would keep spoiling each other's guess."""
        with self._changed:
            if not self._changed.wait_for(lambda: self._busy.isdisjoint(runs), self._timeout):
                raise StoreError(
                    f"{self._name}: other threads have held the run for longer than lock_timeout"
                )
            self._busy.update(runs)
        try:
            yield
        finally:
            with self._changed:
                self._busy.difference_update(runs)
                self._changed.notify_all()

    def append(self, batch: Batch, call: Callable[[str], Mapping[str, Any]]) -> bool:
        """Returns whether anything was left to store. Each wrong guess means that another writer got on."""
        ends = {run: self._ends.get(run, RunEnd()) for run in batch.runs}
        while batch.pending:
            events = batch.sign(ends)
            reply = call(_request(batch, events, ends))
            if "overtaken" in reply:
                self._remember(ends)
                raise Overtaken(f"{self._name}: another writer got there first")
            if "positions" in reply:
                batch.place(events, reply["positions"])
                self._remember({e.run: RunEnd(Link(e.row.run_seq, e.hash), e.seq) for e in events})
                return True
            for run, (size, head, seq) in reply["ends"].items():
                ends[run] = RunEnd(Link(size or 0, head), seq or 0)
            if reply["known"]:
                batch.sending()
                batch.recognise(map(Event, self._store.rows_at(reply["known"])))
                batch.answered()
        self._remember(ends)
        return False

    def _remember(self, ends: Mapping[str, RunEnd]) -> None:
        with self._changed:
            for run, end in ends.items():
                self._ends.pop(run, None)
                self._ends[run] = end
            while len(self._ends) > _RUNS_REMEMBERED:
                del self._ends[next(iter(self._ends))]


def _request(batch: Batch, events: Sequence[Event], ends: Mapping[str, RunEnd]) -> str:
    runs = batch.runs
    locked = {*batch.fence, *(index.term("run", run) for run in runs)}
    locked.update(name for event in events for name in index.fenceable_terms(event))
    request = {
        # A pair of numbers names a lock in another space than the single numbers of the gate's locks.
        "locks": sorted({struct.unpack_from(">ii", name) for name in locked}),
        "runs": {
            run: {"head": ends[run].link.head, "tried_after": tried_after(own), "ids": [d.id for d in own]}
            for run, own in runs.items()
        },
        "fence": {name.hex(): seq for name, seq in batch.fence.items()},
        "events": [
            {
                **event.row._asdict(),
                "terms": list(index.terms_of(event)),
                "closes": list(index.closed_by(event)),
                "opens": index.opened_by(event),
            }
            for event in events
        ],
    }
    return orjson.dumps(request, default=bytes.hex).decode()
