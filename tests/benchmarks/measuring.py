"""What the core's benchmarks share."""

import os
import statistics
import tempfile
import time
from contextlib import chdir, contextmanager
from pathlib import Path

import auditcore
from auditcore._model import settings


@contextmanager
def scratch():
    """A working folder with its own store and key. BENCH_FOLDER chooses the disk."""
    with tempfile.TemporaryDirectory(dir=os.environ.get("BENCH_FOLDER")) as folder, chdir(folder):
        os.environ["XDG_CONFIG_HOME"] = folder
        settings.reset()
        yield Path(folder)
        auditcore.configure()


def interleaved(rounds, calls, *works):
    """Seconds a call for each of `works`: the median of rounds that take turns."""
    times = [[] for _ in works]
    for _ in range(rounds + 1):
        for work, taken in zip(works, times, strict=True):
            start = time.perf_counter()
            for _ in range(calls):
                work()
            taken.append((time.perf_counter() - start) / calls)
    return [statistics.median(taken[1:]) for taken in times]


def row(work, ours, beside, theirs, goal):
    def spelt(seconds):
        return f"{seconds * 1e6:,.0f} µs" if seconds < 0.01 else f"{seconds * 1e3:,.0f} ms"

    print(
        f"{work}: {spelt(ours)}; {beside}: {spelt(theirs)}; ratio {ours / theirs:.2f} (goal: at most {goal})"
    )
