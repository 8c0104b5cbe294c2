"""Importing ten times as much should take at most 15 times the time, and 12 times the memory.

Usage: python tests/benchmarks/import_scaling.py [TURNS]
Time is the best CPU time of three, memory is the peak by tracemalloc, and the floor is `json.loads` alone.
"""

import json
import sys
import tempfile
import time
import tracemalloc
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from auditcore import runs
from support.trace_samples import SCRIPT, long_script, tau_bench
from support.trace_writers import FORMATS

CHOSEN = ("openai_chat", "openai_responses", "claude", "langsmith", "otlp_genai", "flat_openinference")
CHOSEN += ("codex", "langfuse", "inspect")
SHAPES = {name: lambda size, name=name: FORMATS[name](long_script(size)) for name in CHOSEN}
SHAPES["many tau-bench runs"] = lambda size: tau_bench(SCRIPT) * (size // 4)


def seconds(work):
    started = time.process_time()
    work()
    return time.process_time() - started


def measure(path):
    best = min(seconds(lambda: runs(path)) for _ in range(3))
    floor = min(seconds(lambda: json.loads(path.read_bytes())) for _ in range(3))
    tracemalloc.start()
    steps = sum(len(trace.steps) for trace in runs(path))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return steps, best, floor, peak


def main(turns=500):
    print(f"{'':<20}{'steps':>8}{'seconds':>9}{'x floor':>9}{'MiB':>7}{'time x10':>10}{'memory x10':>12}")
    missed = False
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "trace.json"
        for name, write in SHAPES.items():
            figures = []
            for size in (turns, 10 * turns):
                path.write_text(json.dumps(write(size)))
                figures.append(measure(path))
            (_, small_time, _, small_peak), (steps, took, floor, peak) = figures
            slower, larger = took / small_time, peak / small_peak
            missed |= slower > 15 or larger > 12
            own = f"{steps:>8,}{took:>9.3f}{took / floor:>9.1f}{peak / 2**20:>7.1f}"
            print(f"{name:<20}{own}{slower:>10.1f}{larger:>12.1f}")
    print("goal missed" if missed else "goal met: at most 15 times the time and 12 times the memory")
    return missed


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
