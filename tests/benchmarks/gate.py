"""A guarded write beside its floor, and in a large store beside a small one."""

import io
import sqlite3
import sys
from contextlib import redirect_stdout, suppress
from itertools import count

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from measuring import interleaved, row, scratch

import auditcore
from auditcore._cli.app import main
from auditcore._log.events import Draft, Kind
from auditcore._log.log import new_id
from auditcore._log.opening import context_log, current_log

LARGE = int(sys.argv[1]) if sys.argv[1:] else 1_000_000
numbers = count()


@auditcore.reads("budget:{team}")
def get_budget(team):
    return 10_000


@auditcore.writes("invoice:{invoice}", key="{invoice}")
def send(invoice):
    return "sent"


@auditcore.writes(
    "team:{team}", key="{invoice}", relies_on={"b": "budget:{team}"}, policy=lambda s, a: s["b"] > 0
)
def pay(team, invoice):
    return "paid"


def floor():
    key, database = Ed25519PrivateKey.generate(), sqlite3.connect("floor.db", isolation_level=None)
    database.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; CREATE TABLE t (a, b)")

    def work():
        for _ in range(2):
            database.execute("INSERT INTO t VALUES (?, ?)", [b"x" * 700, key.sign(b"x" * 400)])

    return work


def one_run():
    with auditcore.capture("bench", "thread") as run:
        get_budget("ops")
        pay("ops", next(numbers))
    return run.id


def filled(path, size):
    """Copies of one real run, each with its own ids and keys, on the resources that the benchmark uses."""
    auditcore.configure(store=path)
    log = current_log()
    events = list(log.events(run=one_run()))

    def copy():
        run, action = new_id(), new_id()
        for event in events:
            keys, resource = (
                [new_id() for _ in event.envelope.get("keys", ())],
                event.envelope.get("resource"),
            )
            yield Draft(
                Kind(event.kind),
                run,
                event.content,
                event.step,
                event.action and action,
                None,
                keys,
                resource,
            )

    while log.store.size() < size:
        log.append([draft for _ in range(min(size // 70, 2000)) for draft in copy()])
    return log


def calls_in(log, path):
    def call():
        token = context_log.set(log)
        run = one_run()
        context_log.reset(token)
        return run

    run = call()

    def show():
        with redirect_stdout(io.StringIO()), suppress(SystemExit):
            main(["show", path, "--run", run])

    return call, show


with scratch():
    with auditcore.capture("bench"):
        get_budget("ops")
        works = lambda: send(next(numbers)), lambda: pay("ops", next(numbers)), floor()
        keyed, judged, least = interleaved(9, 100, *works)
    row("A guarded write with a key", keyed, "two synced commits and two signatures", least, 3)
    row("The same with a second read and a policy", judged, "that floor", least, 3)

    (small_call, small_show), (large_call, large_show) = (
        calls_in(filled(path, size), path) for path, size in (("small.db", 1000), ("large.db", LARGE))
    )
    large, small = interleaved(5, 20, large_call, small_call)
    row(f"A run with a read and a write, {LARGE:,} events stored", large, "1,000", small, 1.5)
    large, small = interleaved(5, 5, large_show, small_show)
    row(f"show --run, {LARGE:,} events stored", large, "1,000", small, 1.5)
