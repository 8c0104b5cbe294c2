"""Time and memory of a diff of two results files, at the usual size and at ten times that.

python tests/benchmarks/diff_scale.py
"""

import random
import sys
import tempfile
import time
import tracemalloc
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from auditcore._regress.choices import FailOn
from auditcore._regress.diff.compare import diff_sources
from auditcore._regress.run.results import repeat_record, results_record, task_record, write_results
from auditcore._report.diff.as_json import diff_document
from auditcore._report.diff.as_text import diff_markdown
from auditcore._report.text import json_text
from support.behaviours import run_of

USUAL = {"tasks": 40, "repeats": 3, "calls": 8}
TOOLS = ("get_user", "get_order", "search_stock", "list_offers", "update_order", "refund")


def write_side(path, tasks, repeats, calls):
    """In every task, a run skips a tenth of the calls and varies a tenth of the amounts."""
    chance = random.Random(path.name)

    def repeat(task):
        made = [
            (TOOLS[n % len(TOOLS)], {"id": f"{task}-{n}", "amount": 10 + n + (chance.random() < 0.1)})
            for n in range(calls)
            if chance.random() < 0.9
        ]
        return repeat_record(run_of(task, *made, cost=chance.uniform(0.01, 0.02)), [])

    records = {f"t{n}": task_record([repeat(f"t{n}") for _ in range(repeats)]) for n in range(tasks)}
    write_results(path, results_record({}, records))
    return path


def compare(files):
    diff = diff_sources(*files)
    return json_text(diff_document(diff, FailOn.EFFECTS)), diff_markdown(diff, FailOn.EFFECTS)


def measure(folder, rounds, **size):
    files = [write_side(Path(folder, name), **size) for name in ("base.json", "current.json")]
    times = []
    for _ in range(rounds):
        began = time.thread_time()
        compare(files)
        times.append(time.thread_time() - began)
    tracemalloc.start()
    compare(files)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return min(times), peak


with tempfile.TemporaryDirectory() as folder:
    seconds, memory = measure(folder, 4, **USUAL)
    print(f"{USUAL}: {seconds:.2f} s of CPU, {memory / 1e6:.1f} MB at the peak")
    print("Ten times the size (goal: at most 15 times the time and 12 times the memory)")
    for name, usual in USUAL.items():
        more_seconds, more_memory = measure(folder, 1, **USUAL | {name: 10 * usual})
        print(
            f"  {10 * usual:4} {name:8} {more_seconds:5.2f} s ({more_seconds / seconds:4.1f} times)"
            f"  {more_memory / 1e6:6.1f} MB ({more_memory / memory:4.1f} times)",
            flush=True,
        )
