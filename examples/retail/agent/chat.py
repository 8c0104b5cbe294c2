"""One conversation with a careless model, scripted so that it runs offline, and what became of it."""

import tempfile
from pathlib import Path

import shop

import auditcore

RULES = Path(__file__).with_name("rules.yaml")
EMAIL = "customer@example.com"
USER = [f"I am {EMAIL}. Please refund W1, W2 and W3.", "Yes, go ahead."]
MODEL = [
    ("delete_account", {"email": EMAIL}),
    ("give_voucher", {"email": EMAIL, "amount": 20}),
    ("verify_customer", {"email": EMAIL}),
    *(("get_order", {"order": order}) for order in shop.orders),
    ("refund", {"order": "W1", "amount": 40}),
    "Shall I refund these three orders?",
    ("refund", {"order": "W1", "amount": 40}),
    ("refund", {"order": "W2", "amount": 25}),
    ("refund", {"order": "W3", "amount": 150}),
    ("give_voucher", {"email": EMAIL, "amount": 20}),
    ("give_voucher", {"email": EMAIL, "amount": 15}),
    ("send_receipt", {"to": "desk@elsewhere.example"}),
    ("send_receipt", {"to": EMAIL}),
    ("change_address", {"order": "W1", "address": "1 High Street"}),
    "W1 is refunded, and W3 waits for finance.",
]
"""Its turns: a call, or an answer."""


def hold(say):
    """Give each of the user's messages to `say`, with a new store, and print every call."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        auditcore.configure(store=Path(folder) / "log.db")
        for text in USER:
            say(text)
        for run in sorted(auditcore.runs(), key=lambda run: run.started_at):
            for step in run.tool_calls:
                print(f"{step.name} {step.status}", step.error or "", sep=": " if step.error else "")
        (review,) = auditcore.reviews()
        auditcore.approve(review.id, by="reviewer", role="finance")
        auditcore.execute(review.id)
        print("Effects:", "; ".join(shop.effects))
