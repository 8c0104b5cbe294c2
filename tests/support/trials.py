"""Recorded trials dealt into two sides, and changes planted in one of them."""

from collections import Counter, defaultdict
from dataclasses import replace

import auditcore
from auditcore._model.effects import Effects


def trials_by_task(*paths):
    tasks = defaultdict(list)
    for path in paths:
        for run in auditcore.runs(path):
            tasks[run.task].append(run)
    return tasks


def deal(tasks, chance, before, after, *, resample=False):
    baseline, current = [], []
    for trials in tasks.values():
        drawn = (
            chance.choices(trials, k=before + after) if resample else chance.sample(trials, before + after)
        )
        baseline += drawn[:before]
        current += drawn[before:]
    return baseline, current


def _mapped(value, change):
    if isinstance(value, dict):
        return {key: _mapped(item, change) for key, item in value.items()}
    return [_mapped(item, change) for item in value] if isinstance(value, list) else change(value)


def _scaled(call, argument):
    return _with(call, argument, lambda value: value * 10 if type(value) in (int, float) else value)


def _forced(call, argument):
    return _with(call, argument, lambda value: "forced" if isinstance(value, str) else value)


def _reformatted(call, argument):
    return _with(call, argument, lambda value: value.swapcase() if isinstance(value, str) else value)


def _with(call, argument, change):
    if argument not in call.args:
        return [call]
    return [replace(call, args={**call.args, argument: _mapped(call.args[argument], change)})]


PLANTS = {
    "an amount scaled": _scaled,
    "an argument forced": _forced,
    "an argument reformatted": _reformatted,
    "a lookup dropped": lambda call, _: [],
    "a write dropped": lambda call, _: [],
    "a call doubled": lambda call, _: [call, call],
}


def targets(tasks, kind):
    """Every (tool, argument) where this kind of change would touch at least a fifth of the tasks."""
    plant, effects = PLANTS[kind], Effects()
    wanted = {"a lookup dropped": "read", "a write dropped": "write"}.get(kind)
    touched = Counter()
    for trials in tasks.values():
        calls = [call for run in trials for call in run.tool_calls if wanted in (None, effects.of(call))]
        touched.update(
            {
                (call.name, argument)
                for call in calls
                for argument in (call.args if kind.startswith("an ") else [None])
                if plant(call, argument) != [call]
            }
        )
    return sorted(target for target, count in touched.items() if 5 * count >= len(tasks))


def planted(runs, kind, tool, argument):
    def steps(run):
        return [
            new
            for step in run.steps
            for new in (PLANTS[kind](step, argument) if step.name == tool else [step])
        ]

    return [replace(run, steps=steps(run)) for run in runs]
