"""The four lints that auditable 0.1.0 also has, on a chain with a few volatile reads.

Both sides get the same dict and make their whole report, so validation and coverage are timed too.
"""

import gc
import time

from auditable.graph.pre import analyze_plan as peer

from auditcore import analyze_plan

SHARED = [
    "write_with_no_prior_read",
    "flippable_dependency_annotation",
    "scope_vs_snapshot",
    "missing_revalidation_barrier",
]
VOLATILE = 3


def chain(size):
    """Each node rests on the one before. The first few read a volatile value; every tenth writes."""
    nodes = []
    for idx in range(size):
        reads = [{"id": f"value{idx - 1}", "producer": idx - 1}] if idx else []
        reads += [{"id": f"price{idx}", "volatile": True}] if idx < VOLATILE else []
        reads += [{"id": "price0", "producer": 0, "volatile": True}] if idx % 100 == 1 else []
        node = {"idx": idx, "agent": "agent", "kind": "decision" if idx % 2 else "tool_call", "reads": reads}
        if idx % 10 == 8:
            node["writes"] = [f"order{idx}"]
        nodes.append(node)
    nodes[0]["scope"] = ["price0", "ledger"]
    return {"nodes": nodes}


def best(analyse, plan, repeats):
    """The least CPU time, and the distinct findings."""
    times = []
    for _ in range(repeats):
        gc.collect()
        started = time.process_time()
        report = analyse(plan)
        times.append(time.process_time() - started)
        found = {(finding.lint, finding.node_idx, finding.resource_id) for finding in report.findings}
        del report
    return min(times), found


def shared(plan):
    return analyze_plan(plan, select=SHARED)


def main():
    small, large = chain(1_000), chain(10_000)
    theirs, their_findings = best(peer, small, 2)
    ours, findings = best(shared, small, 9)
    larger, more = best(shared, large, 5)
    everything, all_findings = best(analyze_plan, small, 9)
    for name, seconds, found, ratio in [
        ("auditable,  1,000 nodes", theirs, their_findings, "the peer"),
        ("auditcore,  1,000 nodes", ours, findings, f"{theirs / ours:.0f} times faster"),
        ("auditcore, 10,000 nodes", larger, more, f"{larger / ours:.1f} times the cost of 1,000"),
        ("all lints,  1,000 nodes", everything, all_findings, f"{theirs / everything:.0f} times faster"),
    ]:
        print(f"{name}: {seconds:7.3f} s {len(found):7,} distinct findings  {ratio}")
    print("Both find the same." if findings == their_findings else "THE FINDINGS DIFFER.")


if __name__ == "__main__":
    main()
