"""Workers that pay through the gate while they are killed at random. The bank does not deduplicate."""

import os
import random
import signal
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import auditcore
from auditcore._log.events import Kind
from auditcore._log.index import OPEN_ACTION, term
from auditcore._log.integrity.verify import verify
from auditcore._log.opening import current_log
from support.processes import start

# Each worker is a small supervisor that forks a fresh payer on request, which spares the imports.
WORKER = """
import os, random, sys, time, warnings
import auditcore

warnings.simplefilter("ignore")
auditcore.configure(lock_timeout=5)
auditcore.capture, auditcore.writes
if os.environ.get("AUDITCORE_STORE", "").startswith("postgres"):
    import psycopg

def effects():
    with open("bank") as bank:
        return [line.split() for line in bank]

def lookup(action):
    return auditcore.Outcome(any(found == action.id for _, found in effects()), "paid")

@auditcore.writes("invoice:{invoice}", key="{invoice}", lookup=lookup if sys.argv[1] == "lookup" else None)
def pay(invoice: int) -> str:
    time.sleep(random.random() / 500)
    bank = os.open("bank", os.O_WRONLY | os.O_APPEND)
    os.write(bank, f"{invoice} {auditcore.current_action().id}\\n".encode())
    os.close(bank)
    time.sleep(random.random() / 500)
    return "paid"

while True:
    input()
    if child := os.fork():
        os.waitpid(child, 0)
        continue
    first = max((int(invoice) for invoice, _ in effects()), default=0)
    for invoice in range(max(0, first - 2), first + 2000):
        try:
            pay(invoice)
        except auditcore.Refusal:
            time.sleep(0.005)
        if invoice == max(0, first - 2):
            print(os.getpid(), flush=True)
    os._exit(0)
"""


@dataclass
class Aftermath:
    kills: int
    effects: int
    repeated: int
    without_intent: int
    in_doubt: int
    settled_by_lookup: int
    verified: bool


def storm(kills, *, lookup=False, midway=lambda: None, workers=3, seed=0):
    """Run in the current folder, on the configured store."""
    chance = random.Random(seed)
    Path("bank").touch()
    supervisors = [
        start(WORKER, "lookup" if lookup else "none", start_new_session=True) for _ in range(workers)
    ]

    def fresh_payer(supervisor):
        supervisor.stdin.write("\n")
        supervisor.stdin.flush()
        line = supervisor.stdout.readline()
        assert line, supervisor.stderr.read()
        return int(line)

    try:
        payers = [fresh_payer(supervisor) for supervisor in supervisors]
        for kill in range(kills - workers):
            if kill == kills // 2:
                midway()
            time.sleep(chance.uniform(0, 0.04))
            victim = chance.randrange(workers)
            os.kill(payers[victim], signal.SIGKILL)
            payers[victim] = fresh_payer(supervisors[victim])
    finally:
        for supervisor in supervisors:
            os.killpg(supervisor.pid, signal.SIGKILL)
            supervisor.communicate()

    auditcore.configure()
    log = current_log()
    effects = [line.split() for line in Path("bank").read_text().splitlines()]
    intents = {event.action for event in log.find(term("kind", Kind.INTENT))}
    outcomes = [event for kind in (Kind.COMMITTED, Kind.ABSENT) for event in log.find(term("kind", kind))]
    return Aftermath(
        kills=kills,
        effects=len(effects),
        repeated=sum(count - 1 for count in Counter(invoice for invoice, _ in effects).values()),
        without_intent=sum(action not in intents for _, action in effects),
        in_doubt=len(log.store.unfinished(OPEN_ACTION)),
        settled_by_lookup=sum(event.content.get("by") == "lookup" for event in outcomes),
        verified=verify().ok,
    )
