"""Guarded runs on a link with a round trip of 20 ms, and what one database carries with no delay.

    python tests/benchmarks/slow_link.py [PYTHON]

PYTHON is an interpreter with another release, to measure beside this one. A guarded run is one read and one
keyed write, on an order of its own. It starts its own server on loopback, with fsync on.
"""

import json
import os
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

from auditcore._log.signing.keys import create_private, new_key_pem, new_secret
from support.link import Link
from support.postgres import PgBouncer, PostgresServer

ROUND_TRIP_SECONDS = 0.02
SECONDS = 4
WORKER = Path(__file__).with_name("slow_link_worker.py")


@contextmanager
def workers(python, url, count=1):
    """Gives a function that sets them all to one job at once, and returns their reports."""
    environment = {**os.environ, "AUDITCORE_STORE": url, "PYTHONPATH": ""}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with ExitStack() as stack:
        started = [
            stack.enter_context(subprocess.Popen([python, WORKER], env=environment, **pipes))
            for _ in range(count)
        ]

        def do(job, amount, among=count):
            for worker in started[:among]:
                print(job, amount, file=worker.stdin, flush=True)
            return [json.loads(worker.stdout.readline()) for worker in started[:among]]

        do("in_turn", 0, among=1)
        do("in_turn", 0)
        yield do


def rate(reports):
    return sum(report["runs"] for report in reports) / max(report["seconds"] for report in reports)


def at_once(python, url):
    with workers(python, url) as do:
        (report,) = do("at_once", 100)
    refused = f" ({report['refused']} refused)" if report["refused"] else ""
    return f"{rate([report]):.0f}{refused}", f"{report['stall'] * 1000:.0f} ms"


def on_a_slow_link(python, server):
    with server.database() as url, Link(url, ROUND_TRIP_SECONDS) as link:
        with workers(python, link.url, 8) as do:
            before = link.round_trips
            alone = do("in_turn", SECONDS, among=1)
            round_trips = (link.round_trips - before) / alone[0]["runs"]
            one, eight = rate(alone), rate(do("in_turn", SECONDS))
        concurrent, stall = at_once(python, link.url)
    return {
        "Round trips for a run": f"{round_trips:.1f}",
        "Runs a second, one worker": f"{one:.1f}",
        "Runs a second, eight workers": f"{eight:.1f}",
        "Eight workers against one": f"{eight / one:.1f} times",
        "Runs a second, 100 async runs at once in one process": concurrent,
        "Longest stall of their event loop": stall,
    }


def server_seconds(server):
    """The processor time of the server's processes, from Linux's /proc."""
    ticks = 0
    for (pid,) in server.sql("SELECT pid FROM pg_stat_activity WHERE pid <> pg_backend_pid()"):
        ticks += sum(map(int, Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]))
    return ticks / os.sysconf("SC_CLK_TCK")


def cost_of_a_run(server):
    sizes = "SELECT pg_database_size(current_database()), pg_current_wal_insert_lsn() - '0/0'"
    with server.database() as url, workers(sys.executable, url, 4) as do:
        do("in_turn", 1)
        ((stored, written),), busy = server.sql(sizes, url=url), server_seconds(server)
        reports = do("in_turn", 2 * SECONDS)
        busy, ((stored_now, written_now),) = server_seconds(server) - busy, server.sql(sizes, url=url)
    runs = sum(report["runs"] for report in reports)
    return {
        "Runs a second, four workers on the server's machine": f"{rate(reports):.0f}",
        "The server's processor time for a run": f"{busy / runs * 1000:.1f} ms",
        "A worker's processor time for a run": f"{sum(r['busy'] for r in reports) / runs * 1000:.1f} ms",
        "Tables and indexes for a run": f"{(stored_now - stored) / runs / 1000:.1f} kB",
        "Write-ahead log for a run": f"{(written_now - written) / runs / 1000:.1f} kB",
    }


def through_a_pooler(server):
    with (
        server.database() as url,
        PgBouncer(server) as pooler,
        Link(pooler.before(url), ROUND_TRIP_SECONDS) as link,
    ):
        return at_once(sys.executable, link.url)


def table(titles, *columns):
    print(f"\n| {' | '.join(titles)} |\n{'|---' * len(titles)}|")
    for name in columns[0]:
        print(f"| {name} | {' | '.join(column[name] for column in columns)} |", flush=True)


if __name__ == "__main__":
    with PostgresServer(fsync=True) as server, tempfile.TemporaryDirectory() as folder:
        for name, content in (("KEY", new_key_pem()), ("SECRET", new_secret())):
            create_private(path := Path(folder, name.lower()), content)
            os.environ[f"AUDITCORE_{name}"] = str(path)
        pythons = [sys.executable, *sys.argv[1:2]]
        titles = ["On a 20 ms link", "This release", "The other"][: len(pythons) + 1]
        table(titles, *(on_a_slow_link(python, server) for python in pythons))
        print(
            "\n100 at once through PgBouncer: {} a second, longest stall {}".format(*through_a_pooler(server))
        )
        table(["With no delay", "This release"], cost_of_a_run(server))
