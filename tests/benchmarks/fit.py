"""Every figure of docs/fit.md.

    python tests/benchmarks/fit.py RETAIL AIRLINE [usual] [risk] [shuffled] [scale] [--development]

The folders hold tau-bench's result files, `retail-*.json` and `*airline.json`. A hash of the id splits
the customers. Signals and thresholds were chosen on the development half alone, which is all that
--development reads. ECOD needs the `pyod` extra.
"""

import hashlib
import json
import math
import random
import sys
import time
import warnings
from collections import Counter, defaultdict
from copy import deepcopy
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import numpy as np

import auditcore
from auditcore._fit import statistics
from auditcore._fit.fitting import example_of, fit, results_of
from auditcore._fit.ranges import Detector
from auditcore._fit.risk import chances, fit_risk, fit_scorer
from auditcore._fitted.usual import judge
from auditcore._model.effects import Effects

FAULTS = {
    "hundredfold": lambda value: type(value) in (int, float) and value != 0,
    "negated": lambda value: type(value) in (int, float) and value != 0,
    "null": lambda value: value is not None and not isinstance(value, dict | list),
    "dropped key": lambda value: True,
}
SHUFFLES = 200


class Run(NamedTuple):
    customer: int
    is_development: bool
    model: str
    trace: auditcore.Trace


def load(folder, pattern):
    """A run that crashed before it named its customer is left out."""
    runs = []
    for file in sorted(file for file in Path(folder).glob(pattern) if "table" not in file.name):
        for body, trace in zip(json.loads(file.read_text()), auditcore.runs(file), strict=True):
            if customer := (body["info"].get("task") or {}).get("user_id"):
                digest = hashlib.sha256(customer.encode()).digest()
                runs.append(Run(int.from_bytes(digest[:6]), digest[0] % 2 == 0, file.stem, trace))
    return runs


def fitted_on(runs, detector=None):
    return fit([run.trace for run in runs], [run.customer for run in runs], detector)


def five_folds(runs):
    fold_of = {customer: n % 5 for n, customer in enumerate(sorted({run.customer for run in runs}))}
    for fold in range(5):
        yield tuple(
            [run for run in runs if (fold_of[run.customer] == fold) == side] for side in (False, True)
        )


def places(value):
    """Each (container, key) inside a value."""
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


def spoilt(result, fault, rng):
    """The result with one fault at a random place. An entry under an id is no field, and is not dropped."""
    result = deepcopy(result)
    open_places = [(box, key) for box, key in places(result) if FAULTS[fault](box[key])]
    if fault == "dropped key":
        open_places = [(box, key) for box, key in open_places if not any(map(str.isdigit, str(key)))]
    if not open_places:
        return None
    box, key = rng.choice(open_places)
    if fault == "dropped key":
        del box[key]
    else:
        box[key] = None if fault == "null" else box[key] * (100 if fault == "hundredfold" else -1)
    return result


def features(value, path="", found=None):
    found = defaultdict(list) if found is None else found
    if isinstance(value, dict):
        found[path + " keys"].append(len(value))
        for key, item in value.items():
            features(item, f"{path}.{'*' if any(map(str.isdigit, key)) else key}", found)
    elif isinstance(value, list):
        for item in value:
            features(item, path + "[]", found)
    elif type(value) in (int, float):
        found[path].append(value)
    else:
        found[path + " null"].append(value is None)
    return found


def whole_result_ecod(runs):
    """ECOD as it is commonly used: one row for each result, of the least and greatest at each path."""
    from pyod.models.ecod import ECOD

    def row(result, paths):
        found = features(result)
        return [float(end(found.get(path, [0]))) for path in paths for end in (min, max)]

    by_tool, models = defaultdict(list), {}
    for run in runs:
        for tool, result in results_of(run.trace):
            by_tool[tool].append(result)
    for tool, results in by_tool.items():
        counts = Counter(path for result in results for path in features(result))
        paths = [path for path, count in counts.items() if count >= len(results) / 5]
        if len(results) >= 20 and paths:
            models[tool] = paths, ECOD(contamination=0.01).fit(np.array([row(r, paths) for r in results]))
    return lambda tool, r: tool in models and models[tool][1].predict(np.array([row(r, models[tool][0])]))[0]


def profile(runs, detector=None):
    unscored = [run._replace(trace=replace(run.trace, passed=None)) for run in runs]
    reads = fitted_on(unscored, detector).fitted.reads
    return lambda tool, result: tool in reads and bool(judge(reads[tool], result).unusual)


def usual(splits, methods):
    """A result of a tool that got no profile counts, as a miss."""
    for name, method in methods.items():
        rng, tried, flagged, times = random.Random(0), Counter(), Counter(), []
        for known, unseen in splits:
            is_unusual = method(known)
            for tool, result in (read for run in unseen for read in results_of(run.trace)):
                text, start = json.dumps(result), time.process_time()
                flagged["false alarms"] += is_unusual(tool, text if method is profile else result)
                times.append(time.process_time() - start)
                tried["false alarms"] += 1
                for fault in FAULTS:
                    if (bad := spoilt(result, fault, rng)) is not None:
                        tried[fault] += 1
                        flagged[fault] += is_unusual(tool, bad)
        shares = ", ".join(
            f"{k} {flagged[k] / tried[k]:.1%} of {tried[k]:,}" for k in ("false alarms", *FAULTS)
        )
        mean, slow = np.mean(times) * 1000, np.quantile(times, 0.99) * 1000
        print(f"  {name}: {shares}; CPU {mean:.3f} ms a result, 99th percentile {slow:.3f} ms", flush=True)


def examples_of(runs, is_unusual, cut=lambda trace: trace):
    traces = [cut(run.trace) for run in runs]
    unusual = [sum(is_unusual(*read) for read in results_of(trace)) for trace in traces]
    return list(map(example_of, traces, [run.customer for run in runs], unusual))


def before_the_first_write(trace):
    effects = Effects()
    first = next((step.turn for step in trace.steps if effects.of(step) == "write"), len(trace.steps))
    return replace(trace, steps=trace.steps[:first])


def with_model(run):
    """The files do not name the model inside a run, so each file stands for one."""
    steps = [replace(step, model=run.model) if step.kind == "decision" else step for step in run.trace.steps]
    return run._replace(trace=replace(run.trace, steps=steps))


def scored(name, scorer, examples):
    failed, groups = np.array([e.failed for e in examples]), np.array([e.group for e in examples])
    scores = chances(scorer, examples)
    length = statistics.oriented(np.array([float(e.counts["steps"]) for e in examples]), failed)
    error = statistics.gain_error(scores, np.zeros(len(scores)), failed, groups)
    drawn = np.random.default_rng(0).random((200, len(scores))) < scores
    floor = np.mean([statistics.calibration_error(scores, outcomes) for outcomes in drawn])
    print(
        f"  {name}: AUC {statistics.auc(scores, failed):.3f} ± {1.96 * error:.2f}, "
        f"run length {statistics.auc(length, failed):.3f}, "
        f"calibration error {statistics.calibration_error(scores, failed):.3f} "
        f"(true chances would show {floor:.3f}), on {len(scores)} runs"
    )


def reported(name, runs):
    risk = fitted_on(runs).fitted.risk
    print(f"  `fit` on {name}: {risk.validation}; {risk.withheld or 'a score is given'}")


def risk(development, held_out, other_domain):
    """The held-out figures are the scorer's, whether or not `fit` would have given it."""
    reported("the development customers", development)
    if not held_out:
        return
    is_unusual = profile(development)
    scorer = fit_scorer(examples_of(development, is_unusual))
    scored("held out", scorer, examples_of(held_out, is_unusual))
    scored(
        "held out, before the first write", scorer, examples_of(held_out, is_unusual, before_the_first_write)
    )
    scored("the other domain", scorer, examples_of(other_domain, is_unusual))
    named = [examples_of(list(map(with_model, runs)), is_unusual) for runs in (development, held_out)]
    scored("held out, with the model known", fit_scorer(named[0]), named[1])
    reported("all customers", development + held_out)
    reported("all customers, with the model known", list(map(with_model, development + held_out)))


def shuffled(runs):
    """How often a score is given for outcomes that hold nothing beyond run length."""
    rng, examples = random.Random(0), examples_of(runs, lambda *_: False)
    middle = np.mean([math.log(e.counts["steps"]) for e in examples])

    def by_customer():
        rates = defaultdict(lambda: rng.betavariate(0.5, 0.5))
        return [rng.random() < rates[e.group] for e in examples]

    draws = {
        "shuffled": lambda: rng.sample([e.failed for e in examples], len(examples)),
        "drawn by customer": by_customer,
        "drawn by length": lambda: [
            rng.random() < 1 / (1 + math.exp(2 * (middle - math.log(e.counts["steps"])))) for e in examples
        ],
    }
    for name, draw in draws.items():
        fits = [
            fit_risk([e._replace(failed=failed) for e, failed in zip(examples, draw(), strict=True)])
            for _ in range(SHUFFLES)
        ]
        higher = sum(bool(f.validation and f.validation.auc > f.validation.baseline_auc) for f in fits)
        given = sum(f.scorer is not None for f in fits)
        print(f"  outcomes {name}, {SHUFFLES} times: a higher AUC {higher}, a score {given}", flush=True)


def scale(runs):
    seconds = []
    for copies in (1, 10):
        many = [run._replace(customer=run.customer + n) for n in range(copies) for run in runs]
        start = time.process_time()
        fitted_on(many)
        seconds.append(time.process_time() - start)
        print(f"  {len(many):,} runs: {seconds[-1]:.1f} s of CPU")
    print(f"  ten times the runs take {seconds[1] / seconds[0]:.1f} times as long (goal: at most 15)")


def main(retail, airline, *options):
    warnings.simplefilter("ignore", RuntimeWarning)  # ECOD's, on constant columns.
    parts = set(options) - {"--development"} or {"usual", "risk", "shuffled", "scale"}
    domains = {"retail": load(retail, "retail-*.json"), "airline": load(airline, "*airline.json")}
    methods = {"profile": profile}
    if find_spec("pyod") and "--development" not in options:
        methods["--detector ECOD"] = lambda runs: profile(runs, Detector("ECOD"))
        methods["ECOD on whole results"] = whole_result_ecod
    for (name, runs), other in zip(domains.items(), reversed(domains.values()), strict=True):
        development = [run for run in runs if run.is_development]
        held_out = [] if "--development" in options else [run for run in runs if not run.is_development]
        sizes = (
            f"{len(rs)} runs of {len({r.customer for r in rs})} customers" for rs in (development, held_out)
        )
        print("{}: {} for development, {} held out".format(name, *sizes))
        if "usual" in parts:
            usual([(development, held_out)] if held_out else list(five_folds(development)), methods)
        if "risk" in parts:
            risk(development, held_out, other)
        if "shuffled" in parts and name == "retail":
            shuffled(development + held_out)
        if "scale" in parts and name == "retail":
            scale(development)


if __name__ == "__main__":
    main(*sys.argv[1:])
