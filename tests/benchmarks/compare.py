"""How often `compare` finds a difference between groups that were dealt at random.

python tests/benchmarks/compare.py [DEALS]
"""

import random
import sys
from pathlib import Path

import auditcore
from auditcore._compare import comparison
from auditcore._compare.groups import Group, Groups

SETS = {"tau-bench/gpt-4o-airline.json": (100, 20), "more/tau-bench/retail-grok-4-plain.json": (57, 10)}

if __name__ == "__main__":
    traces = Path(__file__).parents[3] / "shared/traces"
    if not traces.is_dir():
        sys.exit("needs the public data in ../shared")
    deals, draw = int(sys.argv[1]) if sys.argv[1:] else 250, random.Random(0)
    traits_of, known = comparison.traits_of, {}
    comparison.traits_of = lambda run, _: known[id(run)]  # They are the same in every deal.
    for name, sizes in SETS.items():
        runs = auditcore.runs(traces / name)
        known.update({id(run): traits_of(run, None) for run in runs})
        for size in sizes:
            alarms = 0
            for _ in range(deals):
                draw.shuffle(runs)
                groups = Groups(Group("a", runs[:size]), Group("b", runs[size:]))
                alarms += bool(comparison.compare(groups).differences)
            print(f"{name}, {size} against {len(runs) - size}: {alarms} of {deals} deals differ")
