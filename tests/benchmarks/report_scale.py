"""How the time and the memory of a report grow when its input is ten times the size.

python tests/benchmarks/report_scale.py [SCALE]

Each measurement is a process of its own, which reads a source and writes the text, Markdown and HTML.
Time is its CPU time, and memory the peak of its Python allocations. Start-up counts in neither.
"""

import json
import subprocess
import sys
import time
import tracemalloc
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from measuring import scratch

import auditcore
from support.reports import long_chat, pay
from support.shop import Shop


def one_run(steps):
    Path("chat.json").write_text(json.dumps(long_chat(steps, invented_at=steps // 2)))
    return "chat.json"


def many_runs(runs):
    Path("runs").mkdir()
    for n in range(runs):
        Path(f"runs/{n}.json").write_text(json.dumps(long_chat(20, invented_at=n % 40, order=f"ORD{n}")))
    return "runs"


def payments(count):
    shop = Shop()
    for n in range(count):
        shop.budget = 10_000
        pay(shop, invoice=f"INV-{n}", falls_to=None if n % 3 else 1)
    return ".auditcore/log.db"


CASES = [
    ("steps in one run", one_run, 500),
    ("runs of 20 steps", many_runs, 20),
    ("guarded payments", payments, 30),
]


def report(source):
    made = auditcore.AuditReport.from_source(source)
    return made.summary(), made.to_markdown(), made.to_html()


def measure(source):
    report(long_chat(10, invented_at=4))
    seconds = float("inf")
    for _ in range(2):
        start = time.process_time()
        size = len(report(source)[2].encode())
        seconds = min(seconds, time.process_time() - start)
    tracemalloc.start()
    report(source)
    print(json.dumps([seconds, tracemalloc.get_traced_memory()[1] / 1e6, size / 1e6]))


def measured(make, size):
    with scratch():
        command = [sys.executable, SCRIPT, "--measure", make(size)]
        return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


SCRIPT = Path(__file__).resolve()

if __name__ == "__main__" and sys.argv[1:2] == ["--measure"]:
    measure(sys.argv[2])
elif __name__ == "__main__":
    scale = int(sys.argv[1]) if sys.argv[1:] else 1
    for name, make, size in CASES:
        (time_1, memory_1, _), (time_10, memory_10, page) = (
            measured(make, size * scale * n) for n in (1, 10)
        )
        print(
            f"{size * scale:,} and {size * scale * 10:,} {name}: "
            f"{time_1:.2f} s and {time_10:.2f} s, ratio {time_10 / time_1:.1f} (goal: at most 15); "
            f"{memory_1:.1f} MB and {memory_10:.1f} MB, ratio {memory_10 / memory_1:.1f} (goal: at most 12); "
            f"page {page:.1f} MB",
            flush=True,
        )
