"""Guard a real SQLite ledger: read, wait for approval, drift, refusal, payment and undo."""

import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

import auditcore

scratch = tempfile.TemporaryDirectory()
folder = Path(scratch.name)
auditcore.configure(store=folder / "log.db")


def sql(statement, *values):
    with closing(sqlite3.connect(folder / "ledger.db")) as ledger, ledger:
        return ledger.execute(statement, values).fetchall()


def post(entry, cents):
    """The entry's id is the primary key, so the ledger itself would refuse a repeat."""
    sql("INSERT INTO entries VALUES (?, ?)", entry, cents)


@auditcore.reads("balance")
def get_balance() -> int:
    return sql("SELECT sum(cents) FROM entries")[0][0]


def covered(state, action):
    return action.cost <= state["balance"], f"the balance is {state['balance']} cents"


def in_ledger(action):
    return auditcore.Outcome(bool(sql("SELECT 1 FROM entries WHERE id = ?", action.id)), action.id)


def refund(action, entry):
    post(f"refund of {entry}", action.cost)


@auditcore.writes(
    "invoice:{invoice}",
    key="{invoice}",
    cost="cents",
    relies_on={"balance": "balance"},
    policy=covered,
    review=lambda action: action.cost > 100_000,
    lookup=in_ledger,
    undo=refund,
)
def pay(invoice: str, cents: int) -> str:
    entry = auditcore.current_action().id
    post(entry, -cents)
    return entry


def ask_to_pay(invoice, cents):
    with auditcore.capture("accounts payable"):
        print(f"read      the balance is {get_balance()}")
        try:
            pay(invoice, cents)
        except auditcore.ReviewRequired as held:
            print(f"held      {invoice} waits for a person")
            return held.review_id


sql("CREATE TABLE entries (id TEXT PRIMARY KEY, cents INTEGER NOT NULL)")
post("opening", 500_000)

review = ask_to_pay("INV-7", 420_000)
post("payroll", -300_000)
print(f"drift     payroll leaves {get_balance()}")
auditcore.approve(review, by="finance", reason="it matches the order")
try:
    auditcore.execute(review)
except auditcore.ActionBlocked as refusal:
    print(f"refused   {refusal}")

post("customer payment", 400_000)
review = ask_to_pay("INV-7", 420_000)
auditcore.approve(review, by="finance")
entry = auditcore.execute(review)
print(f"paid      the balance is {get_balance()}")
print(f"repeat    same entry: {auditcore.execute(review) == entry}; the balance is {get_balance()}")

for _ in range(2):
    auditcore.undo(entry, by="finance", reason="the goods never came")
print(f"undone    the balance is {get_balance()}")
scratch.cleanup()
