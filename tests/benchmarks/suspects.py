"""How often `suspects` puts the labelled root cause first, or in its first three, beside simple baselines.

python tests/benchmarks/suspects.py

The labels are the AgentRx authors'. The signals were chosen on these same runs.
"""

import sys
from pathlib import Path

TESTS = Path(__file__).parents[1]
sys.path.insert(0, str(TESTS))

from support.labelled_runs import hits, magentic, other_retail_runs, retail  # noqa: E402

if __name__ == "__main__":
    traces = TESTS.parents[1] / "shared/traces"
    if not traces.is_dir():
        sys.exit("needs the public data in ../shared")
    sets = {"retail": list(retail(traces)), "magentic": list(magentic(traces))}
    sets["together"] = sets["retail"] + sets["magentic"]
    sets["with others"] = sets["retail"]
    for name, labelled in sets.items():
        others = other_retail_runs(traces) if name == "with others" else ()
        print(f"{f'{name}, {len(labelled)} runs':<20}{'top-1':>12}{'top-3':>12}")
        first, three = hits(labelled, 1, others), hits(labelled, 3, others)
        for method in first:
            cells = (f"{count:.3g} ({count / len(labelled):.0%})" for count in (first[method], three[method]))
            print(f"  {method:<18}" + "".join(f"{cell:>12}" for cell in cells))
