"""The SQLite store beside tools that open its files, and beside programs that know only POSIX locks."""

import shutil
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import pytest

import auditcore
from auditcore._log.integrity.verify import verify
from auditcore._log.opening import current_log
from auditcore._log.stores import byte_locks, sqlite
from auditcore._log.stores.locks import lock_number
from support.processes import python, start, together

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux has locks that survive a close")

LOG = ".auditcore/log.db"


def search():
    for path in Path(".auditcore").iterdir():
        path.read_bytes()


def elsewhere(statement):
    """What a plain SQLite connection in another process makes of a statement."""
    return python(f"""
        import sqlite3
        connection = sqlite3.connect({LOG!r}, timeout=0, isolation_level=None)
        try:
            print(connection.execute({statement!r}).fetchall())
        except sqlite3.OperationalError as error:
            print(error)
        connection.close()
    """)


def lockf_gets(name):
    return (
        python(f"""
        import fcntl
        try:
            fcntl.lockf(open("{LOG}-locks", "r+"), fcntl.LOCK_EX | fcntl.LOCK_NB, 1, {lock_number(name)})
            print(True)
        except OSError:
            pass
    """)
        == "True"
    )


def test_a_visitor_after_a_search_loses_nothing(record):
    record(1)
    search()
    assert elsewhere("SELECT count(*) FROM events") == "[(1,)]"
    record(2)
    assert elsewhere("SELECT count(*) FROM events") == "[(2,)]"


def test_a_search_within_a_transaction_lets_no_other_writer_in():
    with current_log().store.writing() as session:
        session.execute("INSERT INTO meta VALUES ('ours', '')")
        search()
        assert elsewhere("INSERT INTO meta VALUES ('theirs', '')") == "database is locked"
    assert elsewhere("INSERT INTO meta VALUES ('theirs', '')") == "[]"


def test_a_writer_who_comes_between_the_two_locks_is_noticed(record, monkeypatch):
    record()
    unlock, visits = byte_locks.LockableFile.unlock_posix, ["INSERT INTO meta VALUES ('theirs', '')"]

    def unlock_and_be_overtaken(file, start):
        unlock(file, start)
        if visits:
            assert elsewhere(visits.pop()) == "[]"

    monkeypatch.setattr(byte_locks.LockableFile, "unlock_posix", unlock_and_be_overtaken)
    with current_log().store.writing() as session:
        session.execute("INSERT INTO meta VALUES ('ours', '')")
    assert elsewhere("SELECT name FROM meta WHERE value = '' ORDER BY name") == "[('ours',), ('theirs',)]"


def test_a_search_within_a_query_does_not_let_the_wal_be_reused(record):
    record()
    store = current_log().store

    def checkpoint():
        search()
        return elsewhere("PRAGMA wal_checkpoint(TRUNCATE)")

    store._connection.create_function("checkpoint", 0, checkpoint)
    assert store.query("SELECT checkpoint() FROM events")[0][0].startswith("[(1,")
    assert checkpoint() == "[(0, 0, 0)]"


def test_a_gate_lock_outlasts_a_search_and_excludes_lockf(record):
    record()
    locks = current_log().store.locks
    assert locks.try_take("invoice")
    search()
    assert not lockf_gets("invoice")
    locks.release("invoice")
    locks.release("invoice")
    assert lockf_gets("invoice")


def test_release_frees_what_an_interrupted_attempt_got(record, monkeypatch):
    record()
    locks, take = current_log().store.locks, byte_locks.LockableFile.try_lock

    def interrupted(file, number):
        take(file, number)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(byte_locks.LockableFile, "try_lock", interrupted)
        locks.try_take("invoice")
    locks.release("invoice")
    assert lockf_gets("invoice")


def test_a_lock_dies_with_its_holder_although_a_forked_child_lives(record):
    record()
    holder = start("""
        import os, sys
        from auditcore._log.opening import current_log
        locks = current_log().store.locks
        locks.try_take("invoice")
        if not os.fork():
            print(locks.try_take("invoice"), flush=True)
        sys.stdin.read()
    """)
    locks = current_log().store.locks
    assert holder.stdout.readline() == "False\n"
    assert not locks.try_take("invoice")
    holder.kill()
    holder.wait()
    assert locks.try_take("invoice")
    locks.release("invoice")
    holder.communicate()


def test_rival_writers_that_search_all_the_time_lose_nothing():
    prepare = """
        import os, threading, time, auditcore
        from pathlib import Path
        def search():
            while not time.sleep(0.0001):
                for path in Path().glob(".auditcore/*"):
                    try:
                        path.open().close()
                    except FileNotFoundError:
                        pass
        threading.Thread(target=search, daemon=True).start()
        @auditcore.writes("counter")
        def count():
            Path("counter").write_text(Path("counter").read_text() + "x")
    """
    Path("counter").touch()
    together(3, prepare, "for _ in range(20): count()")
    verify(LOG)
    assert Path("counter").read_text() == "x" * 60
    assert elsewhere("SELECT count(*) FROM events WHERE kind = 'committed'") == "[(60,)]"
    assert elsewhere("PRAGMA integrity_check") == "[('ok',)]"


def test_after_an_ordinary_exit_the_one_file_holds_everything():
    python("import auditcore; auditcore.writes('x', name='pay')(lambda: None)()")
    shutil.copy(LOG, "copy.db")
    with closing(sqlite3.connect("copy.db")) as copy:
        assert copy.execute("SELECT count(*) FROM events WHERE kind = 'committed'").fetchall() == [(1,)]


def test_a_restored_backup_is_guarded_too(record):
    record()
    assert elsewhere("VACUUM INTO 'backup.db'") == "[]"
    auditcore.configure(store="backup.db")
    record()
    assert current_log().store.query("PRAGMA journal_mode") == [("wal",)]


@pytest.mark.parametrize("lasting_locks", [True, False])
def test_no_commit_can_meet_a_checkpoint(lasting_locks, monkeypatch):
    """SQLite before 3.51.3 may lose such a commit."""
    monkeypatch.setattr(sqlite, "_HAS_WAL_RESET_BUG", True)
    monkeypatch.setattr("auditcore._log.stores.wal_guard.survive_closing", lambda: lasting_locks)
    store, rivals = current_log().store, []

    def rival(*_):
        if Path(LOG).stat().st_size > 2**22 or _:
            rivals.append(elsewhere("BEGIN IMMEDIATE"))

    with store.writing() as session:
        session.execute("INSERT INTO meta VALUES ('large', zeroblob(5000000))")
        if lasting_locks:  # SQLite's own checkpoint has run by the time that the guard lets go.
            end = store._guard.end
            monkeypatch.setattr(store._guard, "end", lambda: (rival(), end()))
        else:
            session.set_trace_callback(lambda sql: "wal_checkpoint" in sql and rival(sql))
    assert rivals == ["database is locked"]
    assert Path(LOG).stat().st_size > 2**22


def test_without_posix_locks_only_a_guarded_write_is_refused():
    said = python("""
        import sys
        sys.modules["fcntl"] = None
        import auditcore
        with auditcore.capture("run"):
            auditcore.reads("budget", name="read")(lambda: 5)()
            try:
                auditcore.writes("x", name="pay")(lambda: print("paid"))()
            except auditcore.Refusal as refusal:
                print(refusal)
    """)
    assert "needs POSIX file locks" in said
    assert "postgresql://" in said
    assert "paid" not in said
    assert elsewhere("SELECT count(*) FROM events WHERE kind = 'run_ended'") == "[(1,)]"
