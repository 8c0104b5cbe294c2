"""`analyze_run` beside auditable 0.1.0, and its growth from 10,000 steps to 100,000.

python tests/benchmarks/analyze_run.py
"""

import gc
import json
import resource
import subprocess
import sys
import time
from pathlib import Path

import auditcore

AIRLINE = Path(__file__).parents[3] / "shared/traces/tau-bench/gpt-4o-airline.json"
ASSUMED = auditcore.tau_bench_prior_db_reads_v1


def conversation(steps):
    """Reads and writes in turn. Each uses the user's id and the order that the call before it returned."""
    messages = [{"role": "user", "content": "I am mia_li_3668. Start from order ORD-000000."}]
    for n in range((steps - 1) // 2):
        name = "update_order" if n % 2 else "get_order"
        arguments = json.dumps({"user_id": "mia_li_3668", "order_id": f"ORD-{n:06}"})
        result = json.dumps({"order_id": f"ORD-{n:06}", "next": f"ORD-{n + 1:06}", "total": 10.25 + n})
        call = {"id": f"call_{n}", "type": "function", "function": {"name": name, "arguments": arguments}}
        messages.append({"role": "assistant", "content": None, "tool_calls": [call]})
        messages.append({"role": "tool", "tool_call_id": f"call_{n}", "name": name, "content": result})
    return [*messages, {"role": "assistant", "content": "All done."}]


def everything(messages):
    report = auditcore.analyze_run(messages)
    return report.keystone, report.findings, report.suspects


WAYS = {
    "under the prior-read adapter": lambda messages: auditcore.analyze_run(messages, adapter=ASSUMED),
    "on matched values": auditcore.analyze_run,
    "with findings and suspects": everything,
}


def cpu_seconds(work, repeats):
    best = float("inf")
    for _ in range(repeats):
        gc.collect()
        start = time.process_time()
        work()
        best = min(best, time.process_time() - start)
    return best


def scores(report):
    return report.state, report.coverage.n_dep_edges, [(row.idx, row.score) for row in report.ranked]


def beside_auditable():
    import auditable
    from auditable.graph.adapters import tau_bench_prior_db_reads_v1 as theirs

    messages = conversation(500)
    peer = cpu_seconds(lambda: auditable.analyze_run(messages, adapter=theirs), 1)
    print(f"500 steps, CPU time\n  {'auditable 0.1.0':<30}{peer * 1000:9.1f} ms")
    for way, analyse in WAYS.items():
        ours = cpu_seconds(lambda analyse=analyse: analyse(messages), 10)
        print(f"  {way:<30}{ours * 1000:9.1f} ms  {peer / ours:6.0f} times faster")
    published = json.loads(AIRLINE.read_bytes()) if AIRLINE.exists() else []
    runs = [messages, *(run["traj"] for run in published)]
    same = sum(
        scores(auditable.analyze_run(run, adapter=theirs))
        == scores(auditcore.analyze_run(run, adapter=ASSUMED))
        for run in runs
    )
    print(f"  same state, edge count, order and scores in {same} of {len(runs)} runs")


def peak_mib():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def measure(way, steps):
    """In a process of its own, so that the peak is this size's."""
    WAYS[way](conversation(10))
    before = peak_mib()
    messages = conversation(steps)
    seconds = cpu_seconds(lambda: WAYS[way](messages), 2)
    print(json.dumps([seconds, peak_mib() - before, peak_mib()]))


def growth():
    print("10,000 steps -> 100,000 steps: CPU time, and memory above the process's own")
    for way in WAYS:
        (short, small, _), (long, large, peak) = (
            json.loads(subprocess.check_output([sys.executable, __file__, way, str(steps)]))
            for steps in (10_000, 100_000)
        )
        print(
            f"  {way:<30}{short:5.2f} s -> {long:5.2f} s ({long / short:4.1f} times)"
            f"  {small:3.0f} MiB -> {large:3.0f} MiB ({large / small:4.1f} times), peak {peak:.0f} MiB"
        )


if __name__ == "__main__":
    if len(sys.argv) == 3:
        measure(sys.argv[1], int(sys.argv[2]))
    else:
        # Growth comes first: a child process starts with the peak memory of its parent.
        growth()
        beside_auditable()
