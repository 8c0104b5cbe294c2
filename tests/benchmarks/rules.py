"""What rules cost a call, `check` beside `rank`, and what the retail example finds.

Run: python tests/benchmarks/rules.py [FOLDER of tau-bench's retail runs]
"""

import json
import os
import resource
import statistics
import subprocess
import sys
import time
from pathlib import Path

from measuring import interleaved, scratch

import auditcore
from auditcore._inputs.documents import Document
from auditcore._rules.contributions import precedents, said_tokens
from auditcore._rules.evaluator import Inquiry
from auditcore._rules.file.loading import compile_rules, load_rules
from auditcore._rules.questions import Proposal
from auditcore._rules.recorded.check import check_traces
from auditcore._rules.recorded.conversation import Conversation, Past, Totals
from auditcore.adapter import open_run, rule_file

RETAIL = Path(__file__).parents[2] / "examples" / "retail" / "auditcore.yaml"
TWENTY = [
    {"require": 'state.order.status == "delivered" && args.amount <= state.order.total'},
    {"require": "args.amount <= state.order.total - state.order.refunded"},
    {"require": "args.amount > 0"},
    {"require": 'args.currency in ["EUR", "USD"]'},
    {"require": "args.currency == state.order.currency"},
    {"require": "state.order.customer == labels.subject"},
    {"require": "args.items.all(i, i in state.order.items)"},
    {"require": 'args.order.startsWith("A")'},
    {"require": 'now - timestamp(state.order.placed) < duration("87600h")'},
    {"when": 'model == "small"', "require": "args.amount < 20"},
    {"when": "state.order.flagged", "forbid": True},
    {"when": "args.amount > 100", "review": True},
    {"when": "args.amount > 1000", "review": {"role": "finance", "people": 2}},
    {"after": {"tool": "verify", "same": "customer"}},
    {"after": "user"},
    {"not_after": {"tool": "replace", "same": "order"}},
    {"not_after": {"tool": "close_account"}},
    {"limit": {"sum": "args.amount", "max": 500, "per": "labels.subject", "within": "24h"}},
    {"limit": {"max": 3, "within": "conversation"}},
    {"sourced": "to"},
]


def one_call(earlier_turns):
    rules = [{"name": f"rule {n}", "tools": "refund", **rule} for n, rule in enumerate(TWENTY)]
    rules = compile_rules(Document({"rules": rules}, "the rules"))
    conversation = Conversation(spoke_at=earlier_turns)
    for turn in range(earlier_turns):
        conversation.vouch(said_tokens(f"Refund order A{turn} to ACC-{turn}"), turn)
        conversation.succeeded.update(dict.fromkeys(precedents(rules, "verify", {"customer": turn}), turn))
    args = {"order": "A1", "customer": 1, "amount": 49.9, "currency": "EUR", "items": ["a"], "to": "ACC-1"}
    order = {"status": "delivered", "total": 80.5, "refunded": 10, "currency": "EUR", "customer": "c"}
    order |= {"items": ["a", "b"], "flagged": False, "placed": "2026-03-01T12:00:00Z"}
    past = Past(conversation, Totals(), earlier_turns + 1, time.time())

    def judge():
        call = Proposal("refund", args, labels={"subject": "c"}, model="large", now=past.now, run="r")
        inquiry = Inquiry(rules, call)
        return inquiry.needs, inquiry.judge({"order": order}, past)

    assert judge()[1].outcome is None
    times = []
    for _ in range(15):
        start = time.process_time()
        for _ in range(200):
            judge()
        times.append((time.process_time() - start) / 200)
    cost = statistics.median(times) * 1e6
    print(f"20 rules after {earlier_turns:,} turns: {cost:.0f} µs of CPU a call (goal: at most 300)")


def in_the_gate(what, tests):
    """The same rules on a live write, which also looks up their history, locks and records them."""
    record = {"status": "delivered", "total": 80.5, "refunded": 10, "currency": "EUR", "customer": "c"}
    record |= {"items": ["a", "b"], "flagged": False, "placed": "2026-03-01T12:00:00Z"}
    get = auditcore.reads("order:{order}", name="get")(lambda order: record)
    verify = auditcore.reads("customer", name="verify")(lambda customer: True)

    @auditcore.writes("refund", relies_on={"order": "order:{order}"})
    def refund(order, customer, amount, currency, items, to):
        return "refunded"

    def conversation(rules):
        run = open_run("bench", labels={"subject": "c"}, rules=rules)
        with run.active():
            get("A1"), verify(1), run.message("Yes, to ACC-1")
        turn = run.begin("decision")
        turn.finish(model="large")

        def call():
            step = run.begin("tool_call", "refund", turn=turn)
            with step.active():
                step.finish(refund("A1", 1, 49.9, "EUR", ["a"], "ACC-1"))

        return call

    with scratch():
        rules = [{"name": f"rule {n}", "tools": "refund", **rule} for n, rule in enumerate(tests)]
        rules = [
            rule | {"limit": rule["limit"] | {"max": 10**9}} if "limit" in rule else rule for rule in rules
        ]
        Path("rules.json").write_text(json.dumps({"rules": rules}))
        os.utime("rules.json", (0, 0))
        ruled, plain = interleaved(9, 50, conversation(rule_file("rules.json")), conversation(None))
    added = (ruled - plain) * 1e3
    print(f"20 {what} add {added:.2f} ms to a guarded write of {plain * 1e3:.2f} ms (goal: at most 0.3)")


def cpu_of(*arguments):
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    done = subprocess.run([Path(sys.executable).with_name("auditcore"), *arguments], capture_output=True)
    assert done.returncode in (0, 1) and done.stdout, done.stderr
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - sum(before[:2])


def beside_rank(folder):
    rounds = [(cpu_of("check", folder, "--rules", RETAIL), cpu_of("rank", folder)) for _ in range(3)]
    check, rank = map(statistics.median, zip(*rounds, strict=True))
    print(f"check: {check:.2f} s of CPU; rank: {rank:.2f} s; ratio {check / rank:.2f} (goal: at most 1.5)")


def findings(folder):
    rules = load_rules(RETAIL)
    for path in sorted(Path(folder).glob("retail-[!t]*.json")):
        traces = auditcore.runs(path)
        flagged = {(found.run, found.step) for found in check_traces(rules, traces).violations}
        writes = [
            (step.status == "error", trace.passed, (trace.id, step.idx) in flagged)
            for trace in traces
            for step in trace.tool_calls
            if rules.tool(step.name).options.writes
        ]
        groups = {
            "refused by the backend": [hit for refused, _, hit in writes if refused],
            "in passed runs": [hit for _, passed, hit in writes if passed],
            "accepted, in passed runs": [hit for refused, passed, hit in writes if passed and not refused],
            "accepted, in failed runs": [hit for refused, passed, hit in writes if not (passed or refused)],
        }
        print(f"{path.name}: " + "; ".join(f"{name} {sum(g)} of {len(g)}" for name, g in groups.items()))


if __name__ == "__main__":
    one_call(10)
    one_call(10_000)
    in_the_gate("rules of every kind", TWENTY)
    in_the_gate("rules that are expressions", (TWENTY[:11] * 2)[:20])
    for given in sys.argv[1:]:
        findings(given)
        beside_rank(given)
