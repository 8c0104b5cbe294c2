"""What seals hold in place, on each kind of store."""

import json
import threading
from pathlib import Path

import pytest

from auditcore._log import log as log_module
from auditcore._log import seals
from auditcore._log.events import Draft, Kind
from auditcore._log.integrity.verify import verify
from auditcore._log.log import new_id
from auditcore._log.opening import current_log
from support.processes import python
from support.refunds import action_of, serve, set_up_fleet


def sql(*statements):
    with current_log().store.writing() as session:
        for statement in statements:
            session.execute(statement)


def chats(count):
    """Each is a run of two events."""
    for _ in range(count):
        run = new_id()
        current_log().append([Draft(Kind.CONTEXT, run, {}), Draft(Kind.CONTEXT, run, {})])
    for thread in threading.enumerate():
        if thread.name == "auditcore-seal":
            thread.join()


def removed(where):
    return [f"DELETE FROM {table} WHERE {where}" for table in ("events", "terms")]


def moved(*pairs):
    return [
        f"UPDATE {t} SET seq = {new} WHERE seq = {old}" for old, new in pairs for t in ("events", "terms")
    ]


def test_writers_seal_as_they_go(store, monkeypatch):
    monkeypatch.setattr(log_module, "SEAL_EVERY", 4)
    for _ in range(5):
        chats(1)
    assert [size for size, _ in current_log().store.seals()] == [4, 8]
    assert (verify().problem, verify().unsealed) == (None, 2)


def test_a_process_seals_a_local_store_as_it_ends():
    python("import auditcore\nwith auditcore.capture('chat'): pass")
    assert (verify().events, verify().unsealed) == (2, 0)


def test_a_long_tail_is_sealed_in_pieces(store, cli, monkeypatch):
    monkeypatch.setattr(seals, "_MOST_EVENTS", 3)
    chats(4)
    assert "The last 8 are not sealed" in cli("verify").out
    root = cli("checkpoint").json["root"]
    found = dict(current_log().store.seals())
    assert list(found) == [3, 6, 8] and json.loads(found[8])["root"] == root
    assert "not sealed" not in cli("verify").out


@pytest.mark.parametrize(
    ("statements", "problem"),
    [
        (removed("seq IN (3, 4)"), "event 3: it is missing"),
        (removed("seq = 4"), "event 4: it is missing"),
        (removed("seq > 4"), "event 5: it is missing"),
        (removed("seq > 0"), "event 1: it is missing"),
        ([*removed("seq IN (3, 4)"), *moved((5, 3), (6, 4))], "event 5: it is missing"),
        (moved((2, 99), (3, 2), (99, 3)), "differs from the seal at event 6"),
        (["UPDATE seals SET statement = (SELECT envelope FROM events WHERE seq = 1)"], "the seal at event 6"),
        (["UPDATE seals SET seq = 2"], "the seal at event 2: it was signed for event 6"),
    ],
    ids=[
        "a run",
        "a run's end",
        "the tail",
        "all",
        "closed up",
        "two runs swapped",
        "a seal",
        "a seal moved",
    ],
)
def test_a_change_under_a_seal_is_named(store, statements, problem):
    chats(3)
    current_log().try_to_seal()
    sql(*statements)
    assert problem in verify().problem


def test_a_seal_cannot_be_rewritten_without_a_key(store):
    chats(3)
    current_log().try_to_seal()
    ((_, statement),) = current_log().store.seals()
    with current_log().store.writing() as session:
        session.execute("UPDATE seals SET statement = ?", [statement.replace(b'"count":6', b'"count":4')])
    assert "the signature of the seal does not match" in verify().problem


def test_positions_that_were_drawn_and_never_used_are_no_loss(postgres_store, cli):
    chats(1)
    sql("SELECT nextval('events_seq_seq') FROM generate_series(1, 5)")
    chats(2)
    Path("c.json").write_text(cli("checkpoint").out)
    result = verify(checkpoint="c.json")
    assert (result.problem, result.events, result.size) == (None, 6, 11)
    assert cli("status", "--format", "json").json["events"] == 6
    assert cli("export", "--out", "b.zip").code == cli("verify", "b.zip", "--checkpoint", "c.json").code == 0
    sql(*removed("seq IN (8, 9)"))
    assert "2 of the events from here to the seal at event 11 are missing" in verify().problem


def alerts(cli):
    return [alert["kind"] for alert in cli("status", "--format", "json").json["alerts"]]


@pytest.mark.parametrize("sealed", [False, True])
def test_a_worker_with_an_untrusted_key_is_noticed(store, cli, monkeypatch, sealed):
    become = set_up_fleet(cli, monkeypatch)
    serve("c-1", "Ada", "A1")
    with monkeypatch.context() as stranger:
        stranger.setenv("AUDITCORE_KEY", "stranger.pem")
        stranger.delenv("AUDITCORE_TRUST")
        cli("key", "--create")
        serve("c-2", "Bob", "B1", then="raise")
        current_log().try_to_seal()
    become("worker")
    for _ in range(2 * sealed):
        chats(1)
        current_log().try_to_seal()
    assert alerts(cli) == ["untrusted_key"]
    assert "is not trusted" in cli("verify").out


@pytest.mark.parametrize("sealed", [False, True])
def test_an_outcome_whose_intent_a_restore_took_away_is_noticed(store, cli, sealed):
    chats(1)
    run = serve("c-1", "Ada", "A1")
    action = action_of(run)
    sql(*removed("seq > 2"), "DELETE FROM unfinished")
    orphan = current_log().append([Draft(Kind.COMMITTED, run, {}, action=action)])[0].seq
    for _ in range(2 * sealed):
        chats(1)
        current_log().try_to_seal()
    assert alerts(cli) == ["no_intent"]
    assert verify().orphans == [orphan] and "Outcomes with no intent" in cli("verify").out


def test_status_counts_dropped_events(store, cli):
    run = new_id()
    current_log().append([Draft(Kind.CONTEXT, run, {"dropped": count}) for count in (1000, 234)])
    assert cli("status", "--format", "json").json["dropped"] == 1234
    assert alerts(cli) == ["incomplete_run"] and "1,234 dropped" in cli("status").out
