"""Each page of the console with 100,000 runs stored, beside the same page with 1,000, on both stores.

Something is stored before each request, as under live traffic. The time is that of the processor, in this
process and in the PostgreSQL server. Two arguments name stores that `many_runs` has built already.
"""

import os
import statistics
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import psycopg
from fastapi.testclient import TestClient
from many_runs import build, copy_to_postgres
from measuring import row, scratch

import auditcore
from auditcore._log.signing.keys import create_private, new_key_pem, new_secret
from auditcore_console import _server
from auditcore_console._config import Config
from support.postgres import PostgresServer

SIZES = (1000, 100_000)
ROUNDS = 3
CONFIG = Config(token="a-token-for-the-benchmark")
MONTH = "since=30d&until=now"
PAGES = {
    "Inbox": "/",
    "Closed reviews": "/?closed=true",
    "One review": "/reviews/{review}",
    "Needs a person": "/attention",
    "One action": "/actions/{action}",
    "Runs": "/runs",
    "Runs, halfway down": "/runs?after={run}",
    "One run": "/runs/{run}",
    "By customer": "/runs?customer=regular",
    "By a customer with no runs": "/runs?customer=nobody",
    "By tool": "/runs?tool=refund",
    "By a rare tool": "/runs?tool=send",
    "By rule": "/runs?rule=small",
    "By status": "/runs?status=blocked",
    "By time": "/runs?since=20d&until=10d",
    "Overview of 24 hours": "/overview?period=24h",
    "Overview of 7 days": "/overview",
    "Overview of 30 days": "/overview?period=30d",
    "A figure: ran, by tool": f"/runs?outcome=ran&tool=refund&{MONTH}",
    "A figure: shadow, by rule": f"/runs?outcome=shadow&rule=trial&{MONTH}",
    "A figure: refused, by a rare tool": f"/runs?outcome=refused&tool=send&{MONTH}",
    "A figure: refused, weeks ago": "/runs?outcome=refused&since=30d&until=14d",
    "Metrics": "/metrics",
}


class Served:
    def __init__(self, store, stack):
        self.store = store
        auditcore.configure(store=store)
        self.server = store.startswith("postgresql:") and stack.enter_context(
            psycopg.connect(store, autocommit=True)
        )
        app, began = _server.build(CONFIG), time.process_time()
        reader = app.state.desk.reader
        runs = reader.overview("30d").total.runs
        print(f"The first overview of {runs:,} runs: {time.process_time() - began:.1f} s", flush=True)
        self.ids = {
            "review": reader.reviews().items[0].id,
            "action": reader.attention().actions[0].id,
            "run": reader.runs(until="15d").items[0].id,
        }
        self.graded = reader.runs().items[0].id
        headers = {"authorization": f"Bearer {CONFIG.token}"}
        self.client = stack.enter_context(TestClient(app, base_url=CONFIG.url, headers=headers))

    def seconds(self, page):
        auditcore.configure(store=self.store)
        auditcore.grade(self.graded, passed=True)
        backends = self._backends()
        began = _spent(backends)
        response = self.client.get(page.format(**self.ids), follow_redirects=False)
        taken = _spent(backends) - began
        assert response.status_code == 200, response.text
        return taken

    def _backends(self):
        sql = "SELECT pid FROM pg_stat_activity WHERE datname = current_database() AND usename IS NOT NULL"
        return [pid for (pid,) in self.server.execute(sql)] if self.server else []


def _spent(backends):
    stats = (Path(f"/proc/{pid}/schedstat") for pid in backends)
    return time.process_time() + sum(int(s.read_text().split()[0]) for s in stats if s.exists()) / 1e9


def compare(*stores):
    with ExitStack() as stack:
        sides = [Served(store, stack) for store in stores]
        for name, page in PAGES.items():
            rounds = [[side.seconds(page) for side in sides] for _ in range(ROUNDS + 1)]
            small, large = map(statistics.median, zip(*rounds[1:], strict=True))
            row(name, large, "with the small store", small, 2)


def main():
    with scratch() as folder, PostgresServer() as server, ExitStack() as databases:
        for name, content in (("KEY", new_key_pem()), ("SECRET", new_secret())):
            create_private(folder / name, content)
            os.environ[f"AUDITCORE_{name}"] = str(folder / name)
        files = [str(folder / f"{size}.db") for size in SIZES]
        urls = [databases.enter_context(server.database()) for _ in SIZES]
        for size, file, url in zip(SIZES, files, urls, strict=True):
            build(file, size)
            copy_to_postgres(file, url)
        for name, stores in (("SQLite", files), ("PostgreSQL", urls)):
            print(name)
            compare(*stores)


if __name__ == "__main__":
    compare(*sys.argv[1:]) if sys.argv[1:] else main()
