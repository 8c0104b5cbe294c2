"""Kill paying workers 1,000 times on each store, and count what went wrong."""

import os
import sys

from measuring import scratch

from auditcore._log.signing.keys import local_signer
from support.postgres import PostgresServer
from support.storm import storm

KILLS = int(sys.argv[1]) if sys.argv[1:] else 1000


def report(name, after):
    print(name, after, flush=True)
    if after.repeated or after.without_intent or after.in_doubt > after.kills or not after.verified:
        sys.exit(1)


with scratch():
    report("SQLite", storm(KILLS))

with scratch(), PostgresServer(fsync=True) as server, server.database() as url:
    os.environ["AUDITCORE_STORE"] = url
    local_signer(create=True)
    report("PostgreSQL", storm(KILLS, midway=lambda: server.restart(crash=True)))
