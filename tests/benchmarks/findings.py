"""The findings on the held-out runs, to be read, and how well disagreement tells failures from passes.

python tests/benchmarks/findings.py
"""

import sys
from pathlib import Path
from statistics import fmean

import auditcore

TESTS = Path(__file__).parents[1]
sys.path.insert(0, str(TESTS))

from support.labelled_runs import ADJUSTED_ON, SPLIT_BY_CUSTOMER, part  # noqa: E402


def auc(runs):
    scores = {True: [], False: []}
    for run in runs:
        if (score := auditcore.analyze_run(run, others=runs).disagreement) is not None:
            scores[run.passed].append(score)
    pairs = ((bad > good) + (bad == good) / 2 for bad in scores[False] for good in scores[True])
    return f"AUC {fmean(pairs):.2f} on {len(scores[False])} failures and {len(scores[True])} passes"


if __name__ == "__main__":
    traces = TESTS.parents[1] / "shared/traces"
    if not traces.is_dir():
        sys.exit("needs the public data in ../shared")
    held_out = list(part(traces, held_out=True))
    print(f"{len(held_out)} runs held out")
    for name, run in held_out:
        for finding in auditcore.analyze_run(run).findings:
            print(f"  {finding.rule}: {name} {run.id} step {finding.step}: {finding.evidence}")
    for names in (ADJUSTED_ON, SPLIT_BY_CUSTOMER[:1], SPLIT_BY_CUSTOMER[1:]):
        print(auc([run for name in names for run in auditcore.runs(traces / name)]), "in", ", ".join(names))
