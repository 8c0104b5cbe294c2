"""Writes an SQLite store, a FileSink's file, a checkpoint and a bundle: `python make_log.py FOLDER`.

v1/log and v2/log were made so, and a released one is never made again. Their private keys were thrown away,
and their secrets guard nothing.
"""

import io
import os
import shutil
import sqlite3
import sys
import tempfile
from contextlib import chdir, closing, redirect_stdout
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1]))

import auditcore
from auditcore._cli.app import main
from support import every_kind


def command(*arguments):
    with redirect_stdout(io.StringIO()) as out:
        try:
            main(list(arguments))
        except SystemExit as ended:
            if ended.code:
                raise
    return out.getvalue()


def make(target):
    os.environ.update(AUDITCORE_STORE="log.db", AUDITCORE_KEY="key.pem", AUDITCORE_SECRET="secret", TZ="UTC")
    Path("public.pem").write_text(command("key", "--create"))
    every_kind.write_store(lambda subject: command("erase", "--subject", subject, "--by", "dpo", "--apply"))
    Path("checkpoint.json").write_text(command("checkpoint"))
    (approved,) = auditcore.runs(labels={"subject": "approved"})
    command("export", "--run", approved.id, "--out", "bundle.zip")

    every_kind.decide(auditcore.FileSink("records.jsonl"))
    with Path("records.jsonl").open("ab") as file:
        file.write(b'{"action_type":"pa')
    command("repair", "records.jsonl")
    every_kind.decide(auditcore.FileSink("records.jsonl"))

    target.mkdir(parents=True)
    for name in ("public.pem", "secret", "checkpoint.json", "bundle.zip", "records.jsonl"):
        shutil.copyfile(name, target / name)
    with closing(sqlite3.connect("log.db")) as store, closing(sqlite3.connect(target / "log.db")) as copy:
        store.backup(copy)


if __name__ == "__main__":
    folder = Path(sys.argv[1]).resolve()
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        make(folder)
