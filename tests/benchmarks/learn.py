"""What `auditcore learn` finds in tau-bench's runs, on customers that it has not seen, and how it scales.

Run: python tests/benchmarks/learn.py RETAIL_FOLDER AIRLINE_FOLDER [--development]

The customers are split by a hash of `info.task.user_id`. The heuristics were adjusted on the development half
alone, which `--development` splits again, so that it never looks at the other.
"""

import hashlib
import json
import sys
import time
from collections import Counter
from dataclasses import replace
from pathlib import Path

from measuring import scratch

import auditcore
from auditcore._learn.drafting import draft
from auditcore._learn.text import as_yaml
from auditcore._rules.file.loading import load_rules
from auditcore._rules.recorded.check import check_traces

# The tools that change tau-bench's database. They are the truth to measure by, and `learn` never sees them.
WRITES = ("book_", "cancel_", "exchange_", "modify_", "return_", "send_", "update_")


def customer(record):
    return (record["info"].get("task") or {}).get("user_id")


def halves(records, byte):
    sides = [], []
    for record in records:
        sides[hashlib.sha256(customer(record).encode()).digest()[byte] % 2].append(record)
    return sides


def learnt(traces):
    found = draft(traces, 10)
    Path("auditcore.yaml").write_text(text := as_yaml(found))
    return found, text, load_rules("auditcore.yaml")


def share(hits):
    return f"{sum(hits)} of {len(hits)} ({sum(hits) / max(len(hits), 1):.1%})"


def measure(title, seen, unseen):
    found, _, rules = learnt(auditcore.runs(seen))
    traces = auditcore.runs(unseen)
    violations = check_traces(rules, traces).violations
    flagged = {(violation.run, violation.step) for violation in violations}
    writes = [(t, step) for t in traces for step in t.tool_calls if step.name.startswith(WRITES)]
    refused = [(t.id, step.idx) for t, step in writes if step.status == "error"]
    passed = [(t.id, step.idx) for t, step in writes if t.passed]
    accepted = [place for place in passed if place not in refused]
    sizes = [f"{len(side)} runs of {len(set(map(customer, side)))} customers" for side in (seen, unseen)]
    print(f"  {title}: {len(found.rules)} rules from {sizes[0]}, checked on {sizes[1]}")
    print(f"    writes that the backend refused: {share([place in flagged for place in refused])}")
    print(f"    writes of passed runs: {share([place in flagged for place in passed])}")
    print(f"    of those, that the backend accepted: {share([place in flagged for place in accepted])}")
    for rule, count in Counter(v.rule for v in violations if (v.run, v.step) in accepted).most_common():
        print(f"      {count} by {rule!r}")


def whole(records):
    traces = auditcore.runs(records)
    found, text, _ = learnt(traces)
    print(f"  from all {len(traces)} runs: {len(found.rules)} rules in {len(text.splitlines())} lines")
    writes = [tool for tool in found.tools if tool.name.startswith(WRITES)]
    print(f"    writes found: {share([tool.kind.effect == 'write' for tool in writes])}")
    print(f"    with relies_on: {share([bool(tool.relies_on) for tool in writes])}")
    names = {tool.name: f"tool{at}" for at, tool in enumerate(found.tools)}
    nameless = [
        replace(t, steps=[replace(s, name=names.get(s.name, s.name)) for s in t.steps]) for t in traces
    ]
    blind = {tool.name for tool in draft(nameless, 10).that("write")}
    found = share([names[tool.name] in blind for tool in writes])
    wrong = blind - {names[tool.name] for tool in writes}
    print(f"    found without their names: {found}, {len(wrong)} wrongly")


def scaling(records):
    def seconds(copies):
        traces = auditcore.runs(records * copies)
        start = time.process_time()
        as_yaml(draft(traces, 10))
        return time.process_time() - start

    few, many = seconds(1), seconds(10)
    print(f"  {len(records)} runs: {few:.1f} s of CPU; ten times as many: {many:.1f} s; ", end="")
    print(f"ratio {many / few:.1f} (goal: at most 15)")


if __name__ == "__main__":
    retail, airline = (Path(folder).absolute() for folder in sys.argv[1:3])
    domains = {"retail": retail.glob("retail-[!t]*.json"), "airline": airline.glob("*airline.json")}
    with scratch():
        for domain, files in domains.items():
            records = [r for file in sorted(files) for r in json.loads(file.read_text()) if customer(r)]
            development, held_out = halves(records, 0)
            print(
                domain
                + (" (goal: at least 60% of the refused, at most 1% of the passed)" * (domain == "retail"))
            )
            if "--development" in sys.argv:
                one, other = halves(development, 1)
                measure("one way", one, other)
                measure("the other way", other, one)
                whole(development)
                continue
            measure("held out", development, held_out)
            measure("halves swapped, so checked on the development customers", held_out, development)
            whole(records)
            if domain == "retail":
                scaling(development[::3])
