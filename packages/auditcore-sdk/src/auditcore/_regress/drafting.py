"""A first suite from recorded runs. It expects only what every good run of a task did."""

import io
import json
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from auditcore._ingest.sources import load_traces
from auditcore._inputs.files import write_file
from auditcore._model.display import display, readable
from auditcore._model.effects import Effects
from auditcore._model.errors import InputError, warn
from auditcore._model.sameness import fingerprint
from auditcore._model.trace import Trace, agent_calls
from auditcore._model.values import encode
from auditcore._regress.diff.compare import task_of
from auditcore._regress.diff.volatile import looks_generated
from auditcore._regress.run.joining import as_one_run
from auditcore._regress.suite.expectations import contains
from auditcore._regress.suite.tolerances import Tolerances
from auditcore._regress.suite.turns import exchanges

_UNSTEADY: Any = object()


def draft_suite(source: str) -> dict[str, Any]:
    groups: dict[str, list[Trace]] = {}
    for trace in _whole_conversations(load_traces(source)):
        groups.setdefault(task_of(trace) or _key(_given(trace)), []).append(trace)
    # Equal inputs become one task, so that no input can be both in dev and in the holdout.
    by_input: dict[str, list[Trace]] = {}
    for runs in groups.values():
        if given := _given(_typical(runs)):
            by_input.setdefault(_key(given), []).extend(runs)
    if not by_input:
        raise InputError(f"{source}: no run has an input or a user's message to make a task from")
    if left_out := sum(map(len, groups.values())) - sum(map(len, by_input.values())):
        warn(f"{source}: runs left out for having no input: {left_out}")
    return {"suite": Path(source).stem, "tasks": [_task(key, runs) for key, runs in by_input.items()]}


def as_yaml(suite: dict[str, Any]) -> str:
    writer, text = YAML(typ="safe", pure=True), io.StringIO()
    writer.default_flow_style = False
    writer.sort_base_mapping_type_on_output = False  # type: ignore[assignment]
    writer.width = 4096
    writer.indent(mapping=2, sequence=4, offset=2)
    # The rules of YAML 1.1 put quotes around `no` and `12:30`, which then read the same everywhere.
    writer.version = (1, 1)
    writer.representer.ignore_aliases = lambda _: True
    writer.dump(suite, text)
    return text.getvalue().removeprefix("%YAML 1.1\n---\n")


def write_draft(suite: dict[str, Any], path: Path) -> None:
    if path.exists():
        raise InputError(f"{path}: it exists already; a draft overwrites nothing")
    is_yaml = path.suffix.lower() in (".yaml", ".yml")
    write_file(path, as_yaml(suite) if is_yaml else json.dumps(suite, indent=2) + "\n")


def _whole_conversations(traces: Iterable[Trace]) -> Iterator[Trace]:
    """A framework records each turn of a conversation as a run of its own."""
    groups: dict[object, list[Trace]] = {}
    for place, trace in enumerate(traces):
        is_turn = trace.conversation is not None and len(_said(trace)) == 1
        groups.setdefault((trace.conversation, task_of(trace)) if is_turn else place, []).append(trace)
    for runs in groups.values():
        if whole := as_one_run(runs):
            yield replace(whole, input=None) if runs[1:] else whole


def _said(trace: Trace) -> list[str]:
    turns = (
        "\n\n".join(display(step.result) for step in turn.said if step.result) for turn in exchanges(trace)
    )
    return [text for text in turns if text]


def _given(trace: Trace) -> dict[str, Any]:
    """A task's `input` or `turns`. A run with an input of its own was one call, whoever spoke inside it."""
    said = _said(trace)
    if len(said) > 1 and (
        trace.input is None or (isinstance(trace.input, str) and said[0].startswith(trace.input))
    ):
        return {"turns": said}
    given = readable(next(iter(said), None) if trace.input is None else trace.input)
    return {} if given is None else {"input": given}


def _key(given: dict[str, Any]) -> str:
    def plain(value: Any) -> Any:
        return " ".join(value.casefold().split()) if isinstance(value, str) else value

    same = [plain(turn) for turn in given["turns"]] if "turns" in given else plain(given.get("input"))
    return f"task-{fingerprint(encode(same)).hex()[:10]}"


def _is_good(run: Trace) -> bool:
    return run.status != "error" and run.passed is not False


def _typical(runs: list[Trace]) -> Trace:
    """The run whose user the task repeats. A user who was misled may have said other things."""
    return next((run for run in runs if _is_good(run) and _given(run)), runs[0])


def _task(key: str, runs: list[Trace]) -> dict[str, Any]:
    good = list(filter(_is_good, runs))
    description = (
        f"Drafted from {len(good)} of {len(runs)} recorded runs; failed ones are left out."
        if good
        else "Every recorded run failed, so nothing is expected yet. Add what should happen."
    )
    task = {"id": task_of(runs[0]) or key, "description": description, **_given(_typical(runs))}
    return task | ({"expect": expect} if good and (expect := _expectations(good)) else {})


def _expectations(runs: Sequence[Trace]) -> dict[str, Any]:
    sequences = [[call.name or "" for call in agent_calls(run)] for run in runs]
    if len(runs) == 1:
        # One run cannot show what is steady, so only its outline is expected.
        return {"tools": list(dict.fromkeys(sequences[0]))} if sequences[0] else {}
    counts = [Counter(sequence) for sequence in sequences]
    always = [tool for tool in counts[0] if all(tool in count for count in counts)]
    expect: dict[str, Any]
    if all(sequence == sequences[0] for sequence in sequences):
        expect = {"tools": sequences[0], "mode": "strict"}
    elif all(count == counts[0] for count in counts):
        expect = {"tools": sequences[0], "mode": "unordered"}
    else:
        effects = Effects()
        writes = [tool for tool in always if effects.of_tool(tool) != "read"]
        exact = {tool: counts[0][tool] for tool in writes if len({count[tool] for count in counts}) == 1}
        parts = {"tools": _in_every_order(always, sequences), "calls": exact}
        expect = {name: part for name, part in parts.items() if part}
    arguments = {tool: steady for tool in always if (steady := _steady_arguments(tool, runs))}
    return expect | ({"args": arguments} if arguments else {})


def _in_every_order(tools: list[str], sequences: list[list[str]]) -> list[str]:
    """As many of the tools as come in the same order in every run."""
    kept: list[str] = []
    for tool in tools:
        if all(all(name in rest for name in (*kept, tool)) for rest in map(iter, sequences)):
            kept.append(tool)
    return kept


def _steady_arguments(tool: str, runs: Sequence[Trace]) -> Any:
    made = [[readable(call.args) for call in agent_calls(run) if call.name == tool] for run in runs]
    if all(len(calls) == 1 for calls in made):
        steady = _common([calls[0] for calls in made], "")
        return steady if isinstance(steady, dict) else None
    # Of several calls, those that every run made.
    candidates = {
        fingerprint(encode(args)): args for first in made[0] if isinstance(args := _common([first], ""), dict)
    }
    kept: list[Any] = []
    for args in candidates.values():
        overlaps = any(
            contains(a, b, tool, Tolerances()) for other in kept for a, b in ((args, other), (other, args))
        )
        if not overlaps and all(
            any(contains(call, args, tool, Tolerances()) for call in calls) for calls in made
        ):
            kept.append(args)
    return kept[0] if len(kept) == 1 else kept


def _common(values: list[Any], path: str) -> Any:
    first = values[0]
    if all(isinstance(value, dict) for value in values):
        shared = [key for key in first if all(key in value for value in values)]
        parts = {key: _common([value[key] for value in values], key) for key in shared}
        return {key: part for key, part in parts.items() if part is not _UNSTEADY} or _UNSTEADY
    if any(value != first for value in values) or "[redacted" in str(first):
        return _UNSTEADY
    return _UNSTEADY if isinstance(first, str | int | float) and looks_generated(first, path) else first
