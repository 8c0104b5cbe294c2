"""False alarms and power of the diff, on tau-bench trials and on simulated suites.

python tests/benchmarks/diff_noise.py [--deals N] [--only alarms|power|passes|retail|suites|limits]
"""

import argparse
import random
import sys
from dataclasses import replace
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from auditcore._regress.choices import FailOn
from auditcore._regress.diff.compare import diff_traces
from support.behaviours import confirmed, noisy_suite, run_of, side
from support.trials import PLANTS, deal, planted, targets, trials_by_task

TRACES = Path(__file__).parents[3] / "shared" / "traces" / "tau-bench"
GPT, GROK = TRACES / "gpt-4o-airline.json", TRACES / "grok-4-fast-airline.json"
RETAIL = "agentrx", "grok-4-1-reasoning", "grok-4-plain"


def row(name, outcomes):
    outcomes = list(outcomes)
    print(
        f"  {name:66} {sum(outcomes):5} of {len(outcomes):<5} {sum(outcomes) / len(outcomes):7.1%}",
        flush=True,
    )


def designs():
    gpt, both = trials_by_task(GPT), trials_by_task(GPT, GROK)
    return {
        "GPT-4o, 2 against 2": (gpt, (2, 2), False),
        "GPT-4o, 2 against 1": (gpt, (2, 1), False),
        "both agents resampled, 3 against 3": (both, (3, 3), True),
    }


def alarms(deals):
    print("Unchanged comparisons that exit 1 under --fail-on changes (goal: at most 5%)")
    for name, (tasks, sizes, resample) in designs().items():
        sides = (deal(tasks, random.Random(seed), *sizes, resample=resample) for seed in range(deals))
        unchanged(name, sides)


def unchanged(name, sides):
    failed, covered = [], []
    for pair in sides:
        diff = diff_traces(*pair)
        failed.append(diff.fails(FailOn.CHANGES))
        changes = (score.change for score in diff.scoreboard if score.metric != "crash_rate")
        covered += (change.low <= 0 <= change.high for change in changes)
    row(name, failed)
    row("  the scoreboard's intervals that hold no change (goal: 95%)", covered)


def passes(deals):
    print("Comparisons that exit 1 under --fail-on regressions when each pass fails with a chance of 40%")

    def fails(seed, tasks, sizes, resample):
        chance = random.Random(f"passes {seed}")
        baseline, current = deal(tasks, chance, *sizes, resample=resample)
        worse = [replace(run, passed=run.passed and chance.random() >= 0.4) for run in current]
        return diff_traces(baseline, worse).fails(FailOn.REGRESSIONS)

    for name, design in designs().items():
        row(name, (fails(seed, *design) for seed in range(max(deals // 5, 1))))


def retail(deals):
    print("Unchanged comparisons of retail tasks that exit 1 under --fail-on changes")
    tasks = trials_by_task(*(TRACES.parent / "more" / "tau-bench" / f"retail-{name}.json" for name in RETAIL))
    tasks = {name: trials for name, trials in tasks.items() if len(trials) == len(RETAIL)}
    sides = (deal(tasks, random.Random(seed), 2, 1) for seed in range(max(deals // 2, 1)))
    unchanged("three agents' runs dealt at random, 2 against 1", sides)


def power(deals):
    for name, (tasks, sizes, resample) in designs().items():
        print(f"Planted changes established with the right tool named (goal: 90%): {name}")
        everything = []
        for kind in PLANTS:
            found, choices = [], targets(tasks, kind)
            for seed in range(max(deals // 5, 1) if choices else 0):
                chance = random.Random(f"{kind} {seed}")
                baseline, current = deal(tasks, chance, *sizes, resample=resample)
                tool, argument = chance.choice(choices)
                diff = diff_traces(baseline, planted(current, kind, tool, argument))
                found.append(any(finding.tool == tool for finding in diff.findings))
            if found:
                row(kind, found)
            everything += found
        row("all kinds", everything)


def suites(deals):
    def fails(seed, steady, noisy, own_tool=False, **change):
        tasks = noisy_suite(seed, steady, noisy)
        baseline = side(tasks, f"base {seed}", own_tool=own_tool)
        current = side(tasks, f"current {seed}", own_tool=own_tool, **change)
        return diff_traces(baseline, current).fails(FailOn.EFFECTS if change else FailOn.CHANGES)

    seeds = range(deals)
    for steady, noisy in ((20, 3), (2, 0)):
        print(f"Exits 1 in a suite of {steady} steady and {noisy} noisy tasks, 3 against 3")
        row("unchanged", (fails(seed, steady, noisy) for seed in seeds))
        for name, options in {
            "one tenfold refund": {},
            "the same in two repeats": {"changed_repeats": 2},
            "the same with a tool of its own": {"changed_repeats": 2, "own_tool": True},
        }.items():
            row(name, (fails(seed, steady, noisy, change="tenfold", **options) for seed in seeds))
    print("Exits 1 in the noisy suite after --confirm")
    for name, change in {
        "unchanged": None,
        "a wrong recipient": "recipient",
        "a second refund": "twice",
    }.items():
        fail_on = FailOn.EFFECTS if change else FailOn.CHANGES
        row(name, (confirmed(noisy_suite(seed), seed, change).fails(fail_on) for seed in seeds))


def limits(deals):
    def fails(seed, sizes, values, weights, flipping):
        chance = random.Random(seed)

        def runs(repeats):
            return [
                run_of(str(n), ("refund", {"x": chance.choices(values, weights)[0] if n < flipping else 50}))
                for n in range(20)
                for _ in range(repeats)
            ]

        return diff_traces(*map(runs, sizes)).fails(FailOn.CHANGES)

    print("Unchanged suites of 20 tasks that exit 1, where the noise is too rare to be seen")
    for name, *case in (
        ("one task flips between two texts, 3 against 3", (3, 3), "ab", (1, 1), 1),
        ("one task flips between two texts, 2 against 2", (2, 2), "ab", (1, 1), 1),
        ("one task flips between 50 and 500, 3 against 3", (3, 3), (50, 500), (1, 1), 1),
        ("each run strays with chance 2%, 3 against 3", (3, 3), "ab", (98, 2), 20),
        ("each run strays with chance 2%, 2 against 1", (2, 1), "ab", (98, 2), 20),
    ):
        row(name, (fails(seed, *case) for seed in range(deals)))


if __name__ == "__main__":
    parts = {part.__name__: part for part in (alarms, power, passes, retail, suites, limits)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--deals", type=int, default=15)
    parser.add_argument("--only", choices=parts)
    arguments = parser.parse_args()
    for name, part in parts.items():
        if part not in (suites, limits) and not TRACES.is_dir():
            print(f"{name}: skipped, since it needs the public data in ../shared")
        elif arguments.only in (None, name):
            part(arguments.deals)
