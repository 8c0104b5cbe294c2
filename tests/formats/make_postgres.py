"""Writes a PostgreSQL store with this release, and dumps it as the fixture of the current format.

    python tests/formats/make_postgres.py

A released fixture is never made again: later releases must open it as it is.
"""

import io
import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import chdir, redirect_stdout, suppress
from pathlib import Path
from unittest import mock

sys.path.insert(0, str(Path(__file__).parents[1]))

import auditcore
from auditcore._cli.app import main
from auditcore._log.events import FORMAT
from support.postgres import PostgresServer, program
from support.refunds import action_of, serve

OUT = Path(__file__).parent.resolve() / f"v{FORMAT}" / "postgres"


def command(*arguments):
    with redirect_stdout(printed := io.StringIO()), suppress(SystemExit):
        main(list(arguments))
    return printed.getvalue()


def become(name):
    os.environ["AUDITCORE_KEY"] = f"keys/{name}.pem"


def record():
    command("fleet", "init", "keys")
    become("worker")
    serve("c-1", "Zoë", "paid", tenant="north")
    serve("c-2", "Forgotten", "erased")
    auditcore.undo(action_of(serve("c-1", "Zoë", "undone")), by="support")
    serve("c-1", "Zoë", "in-doubt", then="raise")
    command("fleet", "add", "worker-2", "--role", "record")
    command("fleet", "retire", "worker")
    become("worker-2")
    serve("c-1", "Zoë", "approved", 500)
    serve("c-1", "Zoë", "pending", 700)
    become("approver")
    auditcore.execute(auditcore.approve(auditcore.reviews()[0].id, by="finance").id)
    become("eraser")
    command("erase", "--subject", "c-2", "--by", "privacy", "--apply")


if __name__ == "__main__":
    OUT.mkdir(parents=True, exist_ok=True)
    with PostgresServer() as server, tempfile.TemporaryDirectory() as folder, chdir(folder):
        os.environ.update(
            AUDITCORE_STORE=server.url(), AUDITCORE_TRUST="keys/trust.toml", AUDITCORE_SECRET="keys/secret"
        )
        with mock.patch("auditcore._gate.call.recall._machine", lambda: "a machine"):
            record()
        (OUT / "checkpoint.json").write_text(command("checkpoint"))
        for name in ("trust.toml", "secret"):
            shutil.copyfile(f"keys/{name}", OUT / name)
        options = ["--schema=auditcore", "--no-owner", "--no-privileges", "--inserts"]
        dump = subprocess.check_output([program("pg_dump"), *options, server.url()], text=True)
        # Without psql's own commands, any client can load it.
        lines = [line for line in dump.splitlines() if line and not line.startswith(("\\", "--"))]
        (OUT / "dump.sql").write_text("\n".join(lines) + "\n")
