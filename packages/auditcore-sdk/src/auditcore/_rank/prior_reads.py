"""The assumption that each write of a tau-bench run rests on every read before it."""

from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import Any, cast

from auditcore._graph.layers import Coverage
from auditcore._ingest.calls import arguments, reports_error
from auditcore._ingest.fields import record
from auditcore._model.trace import DependencyEdge, Grade, Step, Trace
from auditcore._rank.source import one_run

_WRITES = ("book_", "cancel_", "modify_", "update_", "return_", "exchange_", "send_")
_NEITHER = frozenset({"calculate", "think", "transfer_to_human_agents", "list_all_airports"})


class PriorReads:
    name = "tau_bench_prior_db_reads"
    version = "v1"

    def to_steps(self, source: Any) -> list[Step]:
        steps = []
        reads: list[DependencyEdge] = []
        for given in read_run(source).steps:
            if "no_result" in given.node_attrs:
                continue
            step = Step("decision", given.name, given.args, given.result, idx=given.idx, agent=given.agent)
            steps.append(step)
            if given.kind == "tool_call":
                tool = given.name or ""
                is_write = tool.startswith(_WRITES)
                is_read = not is_write and tool not in _NEITHER
                step.kind, step.agent, step.status = "tool_call", "env", given.status
                step.node_attrs = {"tool": tool, "is_write": is_write, "is_db_read": is_read}
                if is_write:
                    step.deps = cast("list[DependencyEdge]", _Prefix(reads))
                elif is_read:
                    reads.append(DependencyEdge(step.idx, Grade.INFERRED))
        return steps


def measure(steps: Sequence[Step]) -> tuple[Coverage, dict[int, int]]:
    """Coverage and each step's dependents, without visiting the edges, whose number is quadratic."""
    dependents = {}
    later_writes = 0
    for step in reversed(steps):
        dependents[step.idx] = later_writes if step.node_attrs.get("is_db_read") else 0
        later_writes += step.node_attrs.get("is_write", False)
    return Coverage.of({Grade.INFERRED: sum(dependents.values())}, len(steps)), dependents


def read_run(source: Any) -> Trace:
    """The run, with no assumed edge. A bare message list has a step for each result, not each call."""
    if isinstance(source, list | tuple) and all("role" in record(message) for message in source):
        return _by_message([record(message) for message in source])
    return one_run(source)


def _by_message(messages: Sequence[Mapping[str, Any]]) -> Trace:
    steps: list[Step] = []
    system = []
    pending: deque[tuple[int, Mapping[str, Any]]] = deque()
    for message in messages:
        role, content = message["role"], message.get("content")
        if role == "system":
            system.append(str(content))
        elif role == "tool":
            turn, function = pending.popleft() if pending else (None, {})
            name = message.get("name") or function.get("name")
            args = arguments(function.get("arguments")) if name == function.get("name") else None
            status = "error" if reports_error(content) else "ok"
            steps.append(Step("tool_call", name, args, content, turn=turn, status=status))
        else:
            calls = map(record, message.get("tool_calls") or ())
            pending += [(len(steps), record(call.get("function")) or call) for call in calls]
            steps.append(Step("message" if role == "user" else "decision", result=content, agent=role))
    return Trace(steps, system="\n\n".join(system) or None)


class _Prefix(Sequence[DependencyEdge]):
    """A growing list as it stands now. Copies would make a long run quadratic."""

    def __init__(self, edges: list[DependencyEdge]) -> None:
        self._edges, self._length = edges, len(edges)

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[DependencyEdge]:
        return islice(self._edges, self._length)

    def __getitem__(self, at: Any) -> Any:
        return list(self)[at]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and list(self) == list(other)

    def __repr__(self) -> str:
        return repr(list(self))
