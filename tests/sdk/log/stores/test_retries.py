"""A draft is stored once, however often it is sent and whoever else writes to its run."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psycopg
import pytest

from auditcore import StoreError
from auditcore._log.events import Draft, Kind
from auditcore._log.index import term
from auditcore._log.integrity.verify import verify
from auditcore._log.log import Fence, Log, Overtaken, Uncertain, new_id
from auditcore._log.opening import current_log, open_log
from auditcore._log.stores.postgres.connections import Link, NoAnswer

KEY = term("key", "k")


def note(run):
    return Draft(Kind.CONTEXT, run, {})


def keyed(run, key="k"):
    return Draft(Kind.UNDO_STARTED, run, {}, action=new_id(), keys=[key])


def another_process(store) -> Log:
    return open_log(store)


def test_sent_again_it_is_stored_once_though_its_fence_has_moved(store):
    log, run = current_log(), new_id()
    drafts, fence = [note(run), note(new_id()), keyed(run)], Fence({KEY: 0})
    first = log.append(drafts, fence=fence)
    log.append([keyed(run)])
    assert [event.row for event in log.append(drafts, fence=fence)] == [event.row for event in first]
    assert verify().events == 4


def test_a_stored_draft_is_skipped_and_a_new_one_is_still_fenced(store):
    log, run = current_log(), new_id()
    (first,) = log.append([old := keyed(run)])
    with pytest.raises(Overtaken):
        log.append([old, keyed(run)], fence=Fence({KEY: 0}))
    assert [e.seq for e in log.append([old, keyed(run)], fence=Fence({KEY: first.seq}))] == [1, 2]


def test_rivals_send_the_same_drafts_into_one_run(store):
    run = new_id()
    current_log().append([note(run)])
    drafts = [note(run) for _ in range(20)]

    def send(_):
        log = another_process(store)
        with closing(log.store):
            return [log.append([draft])[0].seq for draft in drafts]

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(send, range(4))) == [list(range(2, 22))] * 4
    assert (verify().problem, verify().events) == (None, 21)


def test_of_rivals_with_one_fence_one_wins(store):
    current_log().append([note(new_id())])

    def wins(key):
        try:
            return bool(current_log().append([keyed(new_id(), key)], fence=Fence({term("key", key): 0})))
        except Overtaken:
            return False

    with ThreadPoolExecutor(4) as pool:
        assert sum(pool.map(wins, [str(number // 4) for number in range(80)])) == 20


@pytest.fixture
def scripts(postgres_store, monkeypatch):
    """What is sent to the server once the store is made."""
    current_log().append([note(new_id())])
    sent, run = [], Link.run
    monkeypatch.setattr(Link, "run", lambda link, script: (sent.append(script), run(link, script))[1])
    return sent


def test_an_append_is_one_round_trip_and_a_wrong_guess_one_more(scripts, postgres_store):
    log, other, runs = current_log(), another_process(postgres_store), [new_id() for _ in range(3)]
    log.append([*map(note, runs), keyed(runs[0])], durable=True, fence=Fence({KEY: 0}))
    log.append(list(map(note, runs)))
    assert len(scripts) == 2
    other.append([note(runs[1])])
    scripts.clear()
    assert [event.row.run_seq for event in log.append(list(map(note, runs)))] == [4, 4, 3]
    assert len(scripts) == 2


@pytest.mark.parametrize("arrives", ["before the retry", "after the retry", "never"])
def test_no_answer_is_uncertain_and_a_retry_settles_it(
    scripts, postgres_store, postgres_server, monkeypatch, arrives
):
    log, draft, held = current_log(), keyed(new_id()), []

    def unanswered(_, script):
        held.append(script)
        raise NoAnswer("no answer")

    with monkeypatch.context() as patch, pytest.raises(Uncertain):
        patch.setattr(Link, "run", unanswered)
        log.append([draft], fence=Fence({KEY: 0}))
    if arrives == "before the retry":
        postgres_server.sql(held[0], url=postgres_store)
    (event,) = log.append([draft], fence=Fence({KEY: 0}))
    if arrives == "after the retry":
        postgres_server.sql(held[0], url=postgres_store)
    assert [found.row for found in log.find(KEY)] == [event.row] and verify().ok


def test_a_refusal_by_the_server_is_certain(scripts, postgres_store, postgres_server):
    postgres_server.sql("ALTER TABLE auditcore.events ADD CHECK (false) NOT VALID", url=postgres_store)
    with pytest.raises(StoreError, match="violates") as raised:
        current_log().append([note(new_id())])
    assert not isinstance(raised.value, Uncertain)


def test_a_slow_writer_holds_up_no_other_run_and_is_not_sealed_over(scripts, postgres_store, monkeypatch):
    log, slow = current_log(), another_process(postgres_store)
    slow.admit()
    with psycopg.connect(postgres_store) as uncommitted, ThreadPoolExecutor(1) as pool:
        with monkeypatch.context() as patch:
            patch.setattr(
                Link,
                "run",
                lambda _, script: psycopg.ClientCursor(uncommitted).execute(script).set_result(-1).fetchall(),
            )
            (early,) = slow.append([keyed(new_id(), "other")])
        (late,) = log.append([keyed(new_id())])
        assert early.seq < late.seq and log.event(early.seq) is None
        sealing = pool.submit(log.try_to_seal)
        while sum("pg_locks" in script for script in scripts) < 3:
            assert not sealing.done()
        uncommitted.commit()
    result = verify()
    assert (result.problem, result.events, result.unsealed) == (None, 3, 0)
