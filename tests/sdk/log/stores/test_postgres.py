import os
import signal
import subprocess
import threading
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import psycopg
import pytest

import auditcore
from auditcore import InputError, StoreError
from auditcore._log.opening import current_log
from auditcore._log.stores.postgres import connections as postgres_link
from auditcore._log.stores.postgres import store as postgres
from auditcore._log.stores.postgres.store import POOL_SIZE, PostgresStore
from support.postgres import PgBouncer, free_port, program
from support.refunds import get_order, paid, process, refund, send_voucher, serve, stored_text

OURS = "FROM pg_stat_activity WHERE application_name = 'auditcore' AND datname = current_database()"


@pytest.fixture(scope="module")
def pooler(postgres_server):
    with PgBouncer(postgres_server, server_round_robin=1) as bouncer:
        yield bouncer


@pytest.fixture(params=["direct", "pooled"])
def url(request, postgres_store, monkeypatch):
    """The store as it is reached directly, and through a transaction-mode pooler."""
    if request.param == "direct":
        return postgres_store
    pooled = request.getfixturevalue("pooler").before(postgres_store)
    monkeypatch.setenv("AUDITCORE_STORE", pooled)
    return pooled


def take_once_free(locks, name):
    while not locks.try_take(name):
        time.sleep(0.01)


def test_eight_processes_start_cold_and_pay_each_order_once(url, postgres_store, postgres_server, cli):
    """Under the strictest default, where a writer's snapshot would predate the commit that it waited for."""
    database = url.rpartition("/")[2]
    postgres_server.sql(f"ALTER DATABASE {database} SET default_transaction_isolation = 'serializable'")
    code = """
import auditcore._log.stores.postgres.store
os.register_at_fork(after_in_child=lambda: os.close(go))
wait, go = os.pipe()
children = []
for _ in range(8):
    if not (pid := os.fork()):
        os.read(wait, 1)
        for order in range(5):
            serve("c-1", "Ada", order)
        os._exit(0)
    children.append(pid)
os.close(go)
sys.exit(any([os.waitpid(pid, 0)[1] for pid in children]))
"""
    with process(code, PYTHONWARNINGS="error") as fleet:
        assert fleet.wait() == 0
    assert sorted(paid()) == ["0", "1", "2", "3", "4"]
    assert len(auditcore.runs(status="duplicate")) == 35 and cli("verify").code == 0
    schemas = "SELECT DISTINCT schemaname FROM pg_stat_user_tables"
    assert postgres_server.sql(schemas, url=postgres_store) == [("auditcore",)]


def test_a_lock_excludes_others_until_it_is_released_or_its_holder_dies(url):
    code = """
locks = current_log().store.locks
assert locks.try_take("a") and locks.try_take("b")
print(flush=True); input()
locks.release("a")
print(flush=True); input()
"""
    store = current_log().store
    with process(code) as holder:
        holder.stdout.readline()
        for _ in range(20):  # Behind the pooler, these go round all the server connections that are free.
            store.size()
            assert not store.locks.try_take("a") and not store.locks.try_take("b")
        print(file=holder.stdin, flush=True)
        holder.stdout.readline()
        assert store.locks.try_take("a") and not store.locks.try_take("b")
    take_once_free(store.locks, "b")
    store.locks.confirm(["a", "b"])


def test_nothing_is_left_in_a_poolers_sessions(postgres_store, pooler, postgres_server, monkeypatch):
    monkeypatch.setenv("AUDITCORE_STORE", pooled := pooler.before(postgres_store))
    for order in range(8):
        serve("c-1", "Ada", order)
    left = """SELECT current_setting('search_path'), current_setting('statement_timeout'),
              current_setting('synchronous_commit'), (SELECT count(*) FROM pg_prepared_statements),
              (SELECT count(*) FROM pg_locks l JOIN pg_database d ON d.oid = l.database
               WHERE locktype = 'advisory' AND datname = current_database())"""
    for _ in range(4):
        assert pooler.sql(left, url=pooled) == postgres_server.sql(left, url=postgres_store)
    assert pooler.sql(left, url=pooled)[0][-1] == 0


def test_a_statement_mode_pooler_is_refused_with_the_reason(postgres_store, postgres_server, monkeypatch):
    serve("c-1", "Ada", "A1")
    with PgBouncer(postgres_server, pool_mode="statement") as bouncer:
        monkeypatch.setenv("AUDITCORE_STORE", bouncer.before(postgres_store))
        with pytest.raises(auditcore.ActionBlocked, match="statement pool"):
            refund("A2", "Ada", 10)
    assert paid() == ["A1"]


def test_a_pool_that_is_too_small_refuses_the_write(postgres_store, postgres_server, monkeypatch):
    serve("c-1", "Ada", "A1")
    auditcore.configure(lock_timeout=0.5)
    monkeypatch.setattr(postgres_link, "GRACE_SECONDS", 1.25)
    with PgBouncer(postgres_server, default_pool_size=1) as bouncer:
        monkeypatch.setenv("AUDITCORE_STORE", bouncer.before(postgres_store))
        with pytest.raises(auditcore.ActionBlocked, match="no answer within"):
            send_voucher("Ada")
    assert paid() == ["A1"]


def test_held_locks_survive_an_idle_timeout_and_do_not_hold_back_vacuum(postgres_store, postgres_server):
    store = PostgresStore(f"{postgres_store}?options=-c%20idle_in_transaction_session_timeout%3D50")
    assert store.locks.try_take("a")
    time.sleep(0.2)
    store.locks.confirm(["a"])
    activity = postgres_server.sql(f"SELECT state, backend_xid, backend_xmin {OURS}", url=postgres_store)
    assert activity == [("idle in transaction", None, None)]


def test_a_lost_lock_is_noticed_even_after_a_new_connection_is_made(postgres_store, postgres_server):
    locks = current_log().store.locks
    assert locks.try_take("a")
    postgres_server.sql(f"SELECT pg_terminate_backend(pid, 60000) {OURS}", url=postgres_store)
    assert locks.try_take("b") and not locks.try_take("a")
    with pytest.raises(StoreError, match="held its locks was lost"):
        locks.confirm(["a", "b"])
    locks.release("a")
    locks.confirm(["b"])


def test_a_lock_lost_in_mid_payment_leads_to_no_second_payment(postgres_store, postgres_server, cli):
    with process("serve('c-1', 'Ada', 'A1', then='wait')") as first:
        assert first.stdout.readline() == "paid\n"
        postgres_server.restart(crash=True)
        with auditcore.capture("second worker"):
            get_order("A1", "Ada")
            with pytest.raises(auditcore.ActionInDoubt):
                refund("A1", "Ada", 10, "wait")
        first.communicate("\n")
    assert paid() == ["A1"] and cli("status").code == 0 and cli("verify").code == 0


def test_it_fails_closed_while_the_server_is_down_and_recovers(postgres_store, postgres_server, cli):
    serve("c-1", "Ada", "A1")
    postgres_server.stop()
    with pytest.warns(auditcore.AuditWarning), pytest.raises(auditcore.ActionBlocked, match="refused"):
        refund("A2", "Ada", 10)
    assert cli("status").code == 2
    postgres_server.start()
    serve("c-1", "Ada", "A2")
    postgres_server.restart()
    serve("c-1", "Ada", "A3")
    assert paid() == ["A1", "A2", "A3"] and cli("verify").code == 0


def test_only_a_durable_commit_is_synchronous_whatever_the_default(url, postgres_server):
    postgres_server.sql(f"ALTER DATABASE {url.rpartition('/')[2]} SET synchronous_commit = local")
    for durable, setting in ((True, "on"), (False, "off")):
        with current_log().store.writing(durable=durable) as session:
            assert session.execute("SELECT current_setting('synchronous_commit')") == [(setting,)]


def test_a_failed_transaction_leaves_nothing(url):
    store = current_log().store
    with pytest.raises(ZeroDivisionError), store.writing() as session:
        session.execute("INSERT INTO meta VALUES ('half', 'done')")
        assert len(session.execute("SELECT * FROM meta")) == 2
        raise ZeroDivisionError
    with store.writing() as session:
        assert session.execute("SELECT name FROM meta") == [("format",)]


def test_values_stay_values(url):
    text = "'; DROP TABLE events; -- %s %% ? \\ é 😀"
    assert current_log().store.query("SELECT ?::text, ?", [text, b"\0'\\"]) == [(text, b"\0'\\")]
    serve(text, text + "\0", "A1")
    assert auditcore.runs(labels={"subject": text})[0].steps[0].args["name"] == text + "\0"


def test_waits_for_locks_statements_and_answers_end(url, monkeypatch):
    with (
        closing(PostgresStore(url)) as other,
        other.writing(),
        pytest.raises(StoreError, match="lock_timeout"),
        PostgresStore(url, timeout=0.2).writing(),
    ):
        pass
    monkeypatch.setattr(postgres, "GRACE_SECONDS", 0.5)
    with pytest.raises(StoreError, match="statement timeout"):
        PostgresStore(url, timeout=0.2).query("SELECT pg_sleep(60)")


def test_a_frozen_server_is_given_up_on(postgres_store, monkeypatch):
    monkeypatch.setattr(postgres_link, "GRACE_SECONDS", 1.25)
    store = PostgresStore(postgres_store, timeout=0.5)
    ((backend,),) = store.query("SELECT pg_backend_pid()")
    os.kill(backend, signal.SIGSTOP)
    try:
        with pytest.raises(StoreError, match="no answer within 3 s"):
            store.size()
    finally:
        os.kill(backend, signal.SIGCONT)
    assert store.size() == 0


def test_a_frozen_writer_does_not_stall_the_fleet(postgres_store, monkeypatch):
    monkeypatch.setattr(postgres, "GRACE_SECONDS", 2)
    current_log().store.size()
    with pytest.raises(StoreError), PostgresStore(postgres_store, timeout=0.2).writing() as session:
        session.execute("LOCK TABLE events IN EXCLUSIVE MODE")
        session.execute("SELECT 1")
        serve("c-1", "Ada", "A1")
    assert paid() == ["A1"]


def test_many_threads_share_a_few_connections(postgres_store, postgres_server, cli):
    together = threading.Barrier(24)

    def work(order):
        together.wait()
        serve("c-1", "Ada", order)

    with ThreadPoolExecutor(24) as threads:
        list(threads.map(work, range(24)))
    assert postgres_server.sql(f"SELECT count(*) {OURS}", url=postgres_store)[0][0] <= POOL_SIZE + 1
    assert len(set(paid())) == 24 and cli("verify").code == 0


def test_a_forked_child_neither_uses_nor_keeps_its_parents_connections(url, cli):
    code = """
serve("c-1", "Ada", "before")
locks = current_log().store.locks
assert locks.try_take("a")
if not os.fork():
    assert not locks.try_take("a")
    serve("c-1", "Ada", "child")
    sys.exit()
assert os.wait()[1] == 0
locks.confirm(["a"])
serve("c-1", "Ada", "parent")
if not os.fork():
    print("orphan", flush=True)
    sys.stdin.read()
os._exit(0)
"""
    with process(code) as parent:
        assert parent.stdout.readline() == "orphan\n" and parent.wait() == 0
        take_once_free(current_log().store.locks, "a")
    assert paid() == ["before", "child", "parent"] and cli("verify").code == 0


def test_a_workers_role_appends_and_cannot_change_events(postgres_store, postgres_server, cli, monkeypatch):
    role = f"Worker of {postgres_store.rpartition('/')[2]}"
    assert "CREATE ROLE first" in cli("fleet", "grant", role).err
    assert "could still change events" in cli("fleet", "grant", "postgres").err
    postgres_server.sql(f'CREATE ROLE "{role}" LOGIN')
    as_worker = postgres_store.replace("postgres@", role.replace(" ", "%20") + "@")
    assert "permission denied" in cli("status", as_worker).err
    assert cli("fleet", "grant", role).code == 0

    monkeypatch.setenv("AUDITCORE_STORE", as_worker)
    serve("c-1", "Ada", "A1")
    assert paid() == ["A1"] and cli("status").code == 0
    before = stored_text()
    for table in ("events", "terms", "seals", "meta"):
        column = "value" if table == "meta" else "seq"
        for statement in (
            "DELETE FROM {}",
            "TRUNCATE {}",
            "DROP TABLE {}",
            f"UPDATE {{}} SET {column} = '0'",
        ):
            with pytest.raises(psycopg.errors.InsufficientPrivilege):
                postgres_server.sql(statement.format(f"auditcore.{table}"), url=as_worker)
    with pytest.raises(psycopg.errors.InsufficientPrivilege):
        postgres_server.sql("INSERT INTO auditcore.events SELECT * FROM auditcore.events", url=as_worker)
    assert cli("checkpoint").code == 0 and list(current_log().store.seals())
    refused = cli("erase", "--subject", "c-1", "--apply")
    assert refused.code == 2 and "permission denied" in refused.err
    assert stored_text() == before and cli("verify").code == 0


def test_a_dump_restores_to_a_store_that_remembers(postgres_store, postgres_server, cli, monkeypatch):

    serve("c-1", "Ada", "A1")
    Path("checkpoint.json").write_text(cli("checkpoint").out)
    subprocess.run(
        [program("pg_dump"), "-n", "auditcore", "-Fc", "-f", "log.dump", postgres_store], check=True
    )
    with postgres_server.database() as restored:
        subprocess.run([program("pg_restore"), "-d", restored, "log.dump"], check=True)
        monkeypatch.setenv("AUDITCORE_STORE", restored)
        serve("c-1", "Ada", "A1")
        assert paid() == ["A1"] and cli("verify", "--checkpoint", "checkpoint.json").code == 0


def test_a_newer_format_and_a_strangers_schema_are_refused(postgres_store, postgres_server):
    current_log().store.size()
    postgres_server.sql("UPDATE auditcore.meta SET value = '3' WHERE name = 'format'", url=postgres_store)
    with pytest.raises(InputError, match="has format 3"):
        PostgresStore(postgres_store).size()
    postgres_server.sql("DROP TABLE auditcore.events", url=postgres_store)
    with pytest.raises(InputError, match="not a store"):
        PostgresStore(postgres_store).size()


@pytest.mark.parametrize(
    "address",
    [
        "me:hunter2@{host}/db",
        "{host}/db?password=hunter2",
        "me:a@hunter2@{host}/db",
        "me:a/hunter2@{host}/db",
        "me:hunter2%zz@{host}/db",
        "me:hunter2@{host}/db?nonsense=1",
    ],
)
def test_no_error_shows_the_password(address, cli):
    location = "postgresql://" + address.format(host=f"127.0.0.1:{free_port()}")
    with pytest.raises(auditcore.AuditError) as failure:
        PostgresStore(location).size()
    assert "hunter2" not in "".join(traceback.format_exception(failure.value))
    for command in ("status", "verify", "runs", "checkpoint", "rank"):
        refused = cli(command, location)
        assert refused.code == 2 and "hunter2" not in refused.out + refused.err


def test_no_result_shows_the_password(postgres_store, cli, monkeypatch):
    monkeypatch.setenv("AUDITCORE_STORE", location := postgres_store.replace("@", ":hunter2@"))
    serve("c-1", "Ada", "A1")
    for command in ("status", "verify", "runs", "show", "rank"):
        for output in ("text", "json"):
            shown = cli(command, location, "--format", output)
            assert shown.out and "hunter2" not in shown.out + shown.err
