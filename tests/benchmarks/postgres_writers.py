"""Appends to a PostgreSQL store by 1, 2, 4 and 8 processes, beside plain inserts of the same bytes.

    python tests/benchmarks/postgres_writers.py [SECONDS]

It starts its own server on loopback, with fsync on. Each figure is the best of three interleaved rounds.
"""

import multiprocessing
import os
import sys
import tempfile
import time
from itertools import count
from pathlib import Path

import psycopg

sys.path.insert(0, str(Path(__file__).parents[1]))

import auditcore
from auditcore._log.events import Draft, Kind, Link, sign
from auditcore._log.log import new_id
from auditcore._log.opening import current_log
from auditcore._log.signing.keys import local_signer
from support.postgres import PostgresServer

WRITERS = (1, 2, 4, 8)
CONTENT = {"kind": "node", "name": "step", "result": os.urandom(750).hex()}


def appends(durable):
    log, run = current_log(), new_id()
    return lambda: log.append([Draft(Kind.STEP, run, CONTENT)], durable=durable)


def inserts(durable):
    row = sign(Draft(Kind.STEP, new_id(), CONTENT), current_log().identity.signer, Link()).row
    connection = psycopg.connect(os.environ["AUDITCORE_STORE"], autocommit=True)
    connection.execute(f"SET synchronous_commit = {'on' if durable else 'off'}")
    sql = "INSERT INTO plain VALUES (nextval('numbers'), %s, %s, %s, %s, %s, %s, %s, %s)"
    return lambda: connection.execute(sql, row[1:])


@auditcore.reads("order:{order}")
def get_order(order):
    return 100


@auditcore.writes("refund:{order}", relies_on={"order": "order:{order}"}, key="{order}")
def refund(order):
    return "refunded"


def guarded_runs():
    def one():
        with auditcore.capture("support"):
            get_order(order := new_id())
            refund(order)

    return one


def work(make, arguments, seconds, start, rates):
    step = make(*arguments)
    step()
    start.wait()
    began = time.perf_counter()
    for done in count(1):
        step()
        if (spent := time.perf_counter() - began) > seconds:
            rates.put((done, spent))
            return


def rate(writers, seconds, make, *arguments):
    context = multiprocessing.get_context("fork")
    start, rates = context.Barrier(writers), context.Queue()
    processes = [
        context.Process(target=work, args=(make, arguments, seconds, start, rates)) for _ in range(writers)
    ]
    for process in processes:
        process.start()
    done, spent = zip(*(rates.get(timeout=120) for _ in processes), strict=True)
    for process in processes:
        process.join()
    return sum(done) / max(spent)


def main(seconds):
    ways = {
        "append": (appends, False),
        "insert": (inserts, False),
        "synced append": (appends, True),
        "synced insert": (inserts, True),
        "guarded run": (guarded_runs,),
    }
    print("Per second, of all writers together. A guarded run is one read and one guarded write.")
    print(f"{'writers':>7}", *(f"{name:>14}" for name in ways), f"{'append/insert':>14} {'synced':>7}")
    for writers in WRITERS:
        rounds = [[rate(writers, seconds, *way) for way in ways.values()] for _ in range(3)]
        best = [max(column) for column in zip(*rounds, strict=True)]
        ratios = f"{best[0] / best[1]:>14.2f} {best[2] / best[3]:>7.2f}"
        print(f"{writers:>7}", *(f"{figure:>14,.0f}" for figure in best), ratios, flush=True)


if __name__ == "__main__":
    with PostgresServer(fsync=True) as server, tempfile.TemporaryDirectory() as folder:
        os.environ.update(AUDITCORE_STORE=server.url(), AUDITCORE_KEY=f"{folder}/key.pem")
        local_signer(create=True)
        current_log().admit()
        server.sql("CREATE TABLE plain (LIKE auditcore.events, PRIMARY KEY (seq)); CREATE SEQUENCE numbers")
        main(float(sys.argv[1]) if sys.argv[1:] else 0.6)
