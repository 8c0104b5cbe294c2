"""Writes a store in the middle of work under a rule file: `python make_ruled.py FOLDER`.

v2/ruled was made so, and a released one is never made again.
It pins the digests by which rules find their past.
"""

import os
import shutil
import sqlite3
import sys
import tempfile
from contextlib import chdir, closing, suppress
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1]))

import auditcore
from formats.make_log import command
from support.ruled_desk import RULES, chat, look_up, refund


def make(target):
    os.environ.update(AUDITCORE_STORE="log.db", AUDITCORE_KEY="key.pem", AUDITCORE_SECRET="secret")
    Path("public.pem").write_text(command("key", "--create"))
    Path("rules.yaml").write_text(RULES)
    with chat("ada"):
        look_up("ada")
        refund("A1", 90, "ACC-ada")
    with chat("bob") as run, suppress(auditcore.ReviewRequired):
        look_up("bob")
        refund("B1", 140, "ACC-bob")
    (review,) = auditcore.reviews()
    auditcore.approve(review.id, by="ann", role="finance", arguments={"amount": 120})
    auditcore.grade(run.id, passed=True, by="qa")
    auditcore.pause(tool="desk_voucher", reason="a promotion went wrong", by="ops")

    target.mkdir(parents=True)
    for name in ("public.pem", "secret", "rules.yaml"):
        shutil.copyfile(name, target / name)
    with closing(sqlite3.connect("log.db")) as store, closing(sqlite3.connect(target / "log.db")) as copy:
        store.backup(copy)


if __name__ == "__main__":
    folder = Path(sys.argv[1]).resolve()
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        make(folder)
