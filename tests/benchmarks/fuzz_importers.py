"""Feeds damaged traces to the importers for a bounded time. Anything but a run or an InputError is a crash.

Usage: python tests/benchmarks/fuzz_importers.py [SECONDS] [SEED]
"""

import json
import random
import sys
import time
import traceback
import warnings
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from auditcore import AuditWarning, InputError, normalize_trace, runs
from auditcore._graph.layers import StepGraph
from auditcore._graph.reach import reach_counts
from auditcore._ingest.documents import parse
from auditcore._report.runs.show import show_document, show_text
from auditcore._report.text import json_text
from support.trace_samples import SCRIPT, damage
from support.trace_writers import FORMATS

PUBLIC = Path(__file__).parents[3] / "shared" / "traces"


def seeds():
    texts = [json.dumps(write(SCRIPT)) for write in FORMATS.values()]
    small = [path for path in sorted(PUBLIC.rglob("*/*.json*")) if path.stat().st_size < 140_000]
    return texts + [json.dumps(parse(path.read_text("utf-8"))) for path in small]


def damaged(text, chance):
    if chance.random() < 0.1:
        at = chance.randrange(len(text))
        return parse(
            text[:at] + chance.choice(['"', "\n", "}", "\\", "\0", ""]) + text[at + chance.randrange(9) :]
        )
    document = json.loads(text)
    for _ in range(chance.randint(1, 8)):
        damage(document, chance)
    return document


def exercise(document):
    traces = runs(document)
    for trace in traces:
        reach_counts(StepGraph(trace.steps).handoffs)
    json_text(show_document(traces))
    show_text(traces).encode()
    normalize_trace(document)


def main(seconds=40, seed=0):
    warnings.simplefilter("ignore", AuditWarning)
    chance, texts, outcomes, crashes = random.Random(seed), seeds(), Counter(), {}
    weights = [len(text) ** -0.5 for text in texts]
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        try:
            exercise(damaged(chance.choices(texts, weights)[0], chance))
            outcomes["read"] += 1
        except InputError:
            outcomes["refused"] += 1
        except Exception as error:
            outcomes["crashed"] += 1
            place = traceback.extract_tb(error.__traceback__)[-1]
            crashes.setdefault((place.filename, place.lineno), traceback.format_exc(-3))
    print(*crashes.values(), sep="\n")
    print(
        f"{outcomes.total():,} inputs from {len(texts)} seeds in {seconds} s (seed {seed}): {dict(outcomes)}"
    )
    return bool(crashes)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
