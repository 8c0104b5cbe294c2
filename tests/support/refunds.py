"""A shop whose refunds are guarded, for the tests of running a store. Effects are lines in a file."""

import os
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import auditcore
from auditcore._log.opening import current_log


def paid():
    """The orders that were refunded, by any process, in order."""
    ledger = Path("ledger.txt")
    return ledger.read_text().split() if ledger.exists() else []


def _pay(order):
    with Path("ledger.txt").open("a") as ledger:
        ledger.write(f"{order}\n")


def _take_back(action):
    if Path("bank-is-down").exists():
        raise ConnectionError("the bank is down")


@auditcore.reads("order:{order}")
def get_order(order, name):
    return {"order": order, "customer": name}


@auditcore.writes(
    "refund:{order}",
    relies_on={"order": "order:{order}"},
    key="{order}",
    review=lambda action: action.arguments["amount"] > 100,
    undo=_take_back,
)
def refund(order, name, amount, then=None):
    _pay(order)
    if then == "raise":
        raise TimeoutError(f"no answer about {name}")
    if then == "wait":
        print("paid", flush=True)
        sys.stdin.readline()
    return f"refunded {amount} to {name}"


@auditcore.writes("voucher:{name}")
def send_voucher(name):
    _pay("voucher")
    return f"sent to {name}"


def serve(subject, name, order, amount=10, *, then=None, conversation=None, **labels):
    """One run that reads an order and asks for its refund. Returns the run's id."""
    labels = {"subject": subject, **labels}
    with auditcore.capture("support", conversation or f"chat-{order}", labels=labels) as run:
        get_order(order, name)
        with suppress(auditcore.Refusal, TimeoutError):
            refund(order, name, amount, then)
    return run.id


def action_of(run):
    return next(event.action for event in current_log().events(run=run) if event.action)


def stored_text():
    """All the content that the store's tables still hold."""
    rows = current_log().store.query("SELECT envelope, content FROM events ORDER BY seq")
    return b"".join(envelope + (content or b"") for envelope, content in rows).decode()


@contextmanager
def process(code, **environment):
    """Python code in a process of its own, with this module's names. It is killed at the end."""
    path = os.pathsep.join(filter(None, [str(Path(__file__).parents[1]), os.environ.get("PYTHONPATH")]))
    with subprocess.Popen(
        [sys.executable, "-c", f"from support.refunds import *\n{code}"],
        env={**os.environ, "PYTHONPATH": path, **environment},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as child:
        try:
            yield child
        finally:
            child.kill()


def set_up_fleet(cli, monkeypatch):
    """Makes keys/ and becomes its worker. Returns a function that switches to another key, by name."""
    made = cli("fleet", "init", "keys", "--format", "json").json
    monkeypatch.setenv("AUDITCORE_TRUST", made["trust"])
    monkeypatch.setenv("AUDITCORE_SECRET", made["secret"])

    def become(name):
        monkeypatch.setenv("AUDITCORE_KEY", str(Path(made["trust"]).with_name(f"{name}.pem")))

    become("worker")
    return become
