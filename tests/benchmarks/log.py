"""Appending and verifying decision records, beside auditable's unsigned file."""

import json
import tracemalloc
from pathlib import Path

import auditable
from auditable.graph.loader import load_log
from measuring import interleaved, row, scratch

import auditcore
from auditcore._log.integrity.verify import verify

STATE = {
    "budget": 10_000.0,
    "currency": "USD",
    "vendors": [f"vendor-{n:03}" for n in range(20)],
    "version": 7,
}
LINES = [{"item": f"part {n}", "quantity": n, "price": 19.5} for n in range(10)]
BASIS = "The invoice matches the purchase order, and the budget covers it. " * 4


def recorder(library, sink):
    def record():
        with library.audit("pay", snapshot=library.DependencySnapshot(STATE, 1.0), sink=sink) as decision:
            decision.read(invoice="INV-1", lines=LINES).model("gpt-4o", BASIS, "approve")
            decision.act(library.Action("pay", {"vendor": "acme", "invoice": "INV-1"}, 4200.0))
        return decision.record

    return record


def peak_memory():
    tracemalloc.start()
    verify()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return f"{peak / 2**20:.1f} MiB"


with scratch():
    ours, theirs = recorder(auditcore, None), recorder(auditable, auditable.FileSink("theirs.jsonl"))
    mine, peer = interleaved(9, 500, ours, theirs)
    size = len(json.dumps(ours().to_dict(), separators=(",", ":")))
    row(f"A signed record of {size} bytes", mine, "auditable's FileSink", peer, 0.5)

    count = len(Path("theirs.jsonl").read_text().splitlines())
    mine, peer = interleaved(3, 1, verify, lambda: load_log("theirs.jsonl"))
    row("verify, a record", mine / count, "auditable's load_log", peer / count, 0.4)
    small = peak_memory()
    for _ in range(4 * count):
        ours()
    print(f"verify's peak memory: {small} for {count:,} events, {peak_memory()} for {5 * count:,}")
