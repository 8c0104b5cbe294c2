"""Adapters: a source becomes steps with edges, by a rule that has a name and a version."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from os import PathLike
from typing import Any, Protocol, runtime_checkable

from auditcore._model.errors import InputError, suggestion
from auditcore._model.records import DecisionRecord
from auditcore._model.trace import DependencyEdge, Grade, Step, Trace
from auditcore._rank.prior_reads import PriorReads
from auditcore._rank.source import one_run


@runtime_checkable
class Adapter(Protocol):
    """Turns a source into steps. The edges that it gives are the ones that are scored."""

    @property
    def name(self) -> str: ...

    @property
    def version(self) -> str: ...

    def to_steps(self, source: Any) -> Iterable[Step]:
        """The source's steps, each with the edges to what it rests on."""


def adapter_id(adapter: Adapter) -> str:
    return f"{adapter.name}_{adapter.version}"


class OwnRecord:
    """One decision for each record, declared to rest on the one before it."""

    name = "own_record"
    version = "v1"

    def to_steps(self, source: Any) -> list[Step]:
        records = getattr(source, "records", [source] if isinstance(source, DecisionRecord) else source)
        if isinstance(records, Trace | str | PathLike | Mapping):
            steps = [replace(step, kind="decision") for step in one_run(records).steps]
        else:
            steps = [_decision(idx, item) for idx, item in enumerate(records)]
        for before, step in zip([None, *steps], steps, strict=False):
            step.deps = [DependencyEdge(before.idx, Grade.DECLARED)] if before else []
        return steps


def _decision(idx: int, item: Any) -> Step:
    if not isinstance(item, DecisionRecord):
        raise InputError(f"own_record_v1: item {idx} is a {type(item).__name__}, not a DecisionRecord")
    return Step(
        "decision",
        item.action_type,
        item.harness.arguments,
        item.model.output,
        idx=idx,
        agent=item.model.model_id or "agent",
        status="error" if item.error else "ok",
        error=item.error,
        node_attrs={"action_type": item.action_type, "record_id": item.record_id},
    )


own_record_v1: Adapter = OwnRecord()
"""An `adapter` for `analyze_run`: each decision record is a step that rests on the one before it."""
tau_bench_prior_db_reads_v1: Adapter = PriorReads()
"""An `adapter` for `analyze_run`: each write of a tau-bench run rests on the reads before it."""
_NAMED = {adapter_id(adapter): adapter for adapter in (own_record_v1, tau_bench_prior_db_reads_v1)}


def adapter_named(name: str) -> Adapter:
    if name.lower() not in _NAMED:
        raise InputError(f"unknown adapter {name!r}; {suggestion(name, _NAMED)}")
    return _NAMED[name.lower()]
