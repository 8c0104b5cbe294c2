"""Runs of a shop to fit on. A run in which the agent exchanges several items at once tends to fail."""

import json
import random
from pathlib import Path

from support.rules import call, messages

STORED = Path(__file__).parents[1] / "formats" / "fitted" / "v1.json"
"""Written by `auditcore fit` from `shop_runs()`. Never regenerate it: users keep such files."""


def order(rng=None, customer="zoe", **changes):
    rng = rng or random.Random(0)
    card = {"kind": "card", "last_four": f"{rng.randrange(10_000):04}"}
    voucher = {"kind": "voucher", "balance": rng.randrange(60)}
    colour = rng.choice(["colour", "finish", "pattern"])
    return {
        "status": "delivered",
        "total": round(rng.uniform(20, 200), 2),
        "tax": f"{rng.uniform(2, 20):.2f}",
        "account": f"AC-{rng.randrange(10**6)}",
        "items": [{"price": round(rng.uniform(10, 90), 2), "options": {colour: "red"}} for _ in range(3)],
        "payments": {f"pay_{rng.randrange(10**6):06}": how for how in (card, voucher)},
        "notes": {customer: "regular", f"{customer}@example.com": "verified"},
    } | changes


def shop_run(result=None, items=1, talk=0, model="small", customer="zoe", **about):
    ids = [f"IT-100{n}" for n in range(items)]
    turns = [
        f"Please exchange {' '.join(ids)} of order 1.",
        call("get_order", result or order(), order=1, customer=customer),
        *["Go on."] * talk,
        call("update_items", order=1, ids=ids),
    ]
    said = [m | {"model": model} if m["role"] == "assistant" else m for m in messages(*turns)]
    return {"messages": said, **about}


def shop_runs(count=160, customers=40, fails=lambda items, talk: items > 2):
    rng, runs = random.Random(1), []
    for number in range(count):
        customer = "cust" + "".join(chr(97 + int(digit)) for digit in str(number % customers))
        items, talk = rng.randint(1, 4), rng.randrange(6)
        failed = fails and fails(items, talk) != (rng.random() < 0.1)
        model = "small" if rng.random() < (0.7 if failed else 0.3) else "large"
        outcome = {"passed": not failed} if fails else {}
        runs.append(shop_run(order(rng, customer), items, talk, model, customer, id=f"r{number}", **outcome))
    return runs


def saved(runs, name="runs.jsonl"):
    Path(name).write_text("".join(json.dumps(run) + "\n" for run in runs))
    return name
