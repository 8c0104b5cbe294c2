"""What following an open run costs for each step, and whether it agrees with `analyze_run` on public runs.

python tests/benchmarks/open_runs.py [STEPS]
"""

import os
import sys
import tempfile
import time
import warnings
from contextlib import suppress
from pathlib import Path
from statistics import median

sys.path.insert(0, str(Path(__file__).parents[1]))

from analyze_run import conversation

import auditcore
from support.open_runs import recording

TRACES = Path(__file__).parents[3] / "shared/traces"
WINDOW = 200


def cost(steps):
    """A chain in which each call rests on all before it, and on a new result: the keystone's worst case."""
    live, spent = None, []
    for run in recording(auditcore.analyze_run(conversation(steps)).trace):
        run.flush()
        live = live or auditcore.follow(run.run_id)
        start = time.thread_time()
        _ = live.findings, live.keystone
        spent.append(time.thread_time() - start)
    print("CPU time to read one new step from SQLite, and to ask for the findings and the keystone")
    for upto in (WINDOW, steps // 10, steps):
        print(f"  at step {upto:>7,}  {median(spent[max(0, upto - WINDOW) : upto]) * 1000:6.2f} ms")
    run.end()
    start = time.thread_time()
    assert live.ended
    _ = live.findings
    print(f"  once, at the end: {(time.thread_time() - start) / steps * 1000:.2f} ms for each step")


def agreement():
    runs = findings = same_findings = same_keystone = 0
    for path in sorted(path for path in TRACES.rglob("*") if path.is_file()):
        traces = []
        with suppress(auditcore.InputError), warnings.catch_warnings(action="ignore"):
            traces = auditcore.runs(path)
        for trace in filter(lambda trace: trace.steps, traces):
            *_, run = recording(trace)
            live = auditcore.follow(run.run_id)
            found, keystone = live.findings, live.keystone
            run.end()
            report = auditcore.analyze_run(auditcore.runs(run=run.run_id)[0])
            assert (live.findings, live.keystone) == (report.findings, report.keystone)
            runs, findings = runs + 1, findings + len(report.findings)
            same_findings += found == report.findings
            same_keystone += keystone == report.keystone
    print(f"{runs} public runs, recorded again, with {findings} findings. All agree once they have ended.")
    print(
        f"  After the last step but before the end: findings in {same_findings}, keystone in {same_keystone}"
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        auditcore.configure(store="log.db")
        cost(int(sys.argv[1]) if len(sys.argv) > 1 else 20_000)
        agreement()
