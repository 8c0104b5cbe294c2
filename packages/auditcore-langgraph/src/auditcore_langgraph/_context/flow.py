"""Within one call of one graph: who wrote each key of the state, and who handed control to whom."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from langgraph.channels import AnyValue, EphemeralValue, LastValue, UntrackedValue
from langgraph.types import Send

from auditcore import Step
from auditcore.adapter import OpenStep
from auditcore_langgraph._context.options import Graph

STATE = "state."
ROOT = "__root__"
"""The key of a state that is one value."""
AnyStep = OpenStep | Step
_REPLACING = (LastValue, EphemeralValue, UntrackedValue, AnyValue)
_ROUTES = ("branch:to:", "join:")
_MOST_WRITERS_REPEATED = 50


def has_reducer(graph: Graph | None, key: str) -> bool:
    return graph is not None and not isinstance(graph.channels.get(key), _REPLACING)


@dataclass(slots=True)
class Finished:
    """A node that has returned. Others see its writes only once its superstep is over."""

    step: AnyStep
    writes: Mapping[str, Any]
    reads: Collection[str] = ()
    overwrites: Collection[str] = ()
    routed: Iterable[tuple[str, Any]] | None = None
    """LangGraph's own list of what the task wrote, which names its successors. None if it was not seen."""
    authors: Mapping[str, list[AnyStep]] = field(default_factory=dict)
    """For a subgraph: the steps inside it that wrote each key."""


class Flow:
    def __init__(
        self, graph: Graph | None, writers: dict[str, list[AnyStep]], first: Sequence[AnyStep]
    ) -> None:
        self.graph = graph
        self.writers = writers
        self.written: set[str] = set()
        self.attempts: dict[str, AnyStep] = {}
        """By task id, the attempt that failed or paused."""
        self._values: dict[str, Any] = {}
        self._superstep: int | None = None
        self._finished: list[Finished] = []
        self._last: Sequence[AnyStep] = first
        self._unrouted: Sequence[AnyStep] = ()
        self._routes: dict[Any, list[AnyStep]] = {}
        self._linked: dict[tuple[str, str], tuple[set[int], AnyStep]] = {}

    def add(self, finished: Finished) -> None:
        self._finished.append(finished)

    def reach(self, superstep: int | None) -> None:
        """Commit the writes of the superstep before this one. None is past the last."""
        if superstep == self._superstep:
            return
        self._superstep, finished, self._finished = superstep, self._finished, []
        if not finished:
            return
        self._last = [node.step for node in finished]
        self._unrouted = [node.step for node in finished if node.routed is None]
        for key in {key for node in finished for key in node.writes}:
            self._commit(key, [node for node in finished if key in node.writes])
        for node in finished:
            for channel, value in node.routed or ():
                if isinstance(value, Send):
                    self._routes.setdefault((value.node, id(value.arg)), []).append(node.step)
                elif channel.startswith(_ROUTES):
                    self._routes.setdefault(channel, []).append(node.step)

    def _commit(self, key: str, nodes: list[Finished]) -> None:
        """A reducer keeps earlier writers, unless a new one read their work and so stands for them."""
        keeps = has_reducer(self.graph, key) and not any(key in node.reads for node in nodes)
        if resets := [node for node in nodes if key in node.overwrites]:
            nodes, keeps = resets, False
        steps = [step for node in nodes for step in node.authors.get(key) or [node.step]]
        self.writers[key] = (
            list({id(s): s for s in (*self.writers.get(key, ()), *steps)}.values()) if keeps else steps
        )
        self._values[key] = nodes[-1].writes[key]
        self.written.add(key)

    def before(self, task: str, triggers: Iterable[Any]) -> Sequence[AnyStep]:
        """The steps that handed control to a task. Where routes were not seen: the whole last superstep."""
        if task in self.attempts:
            return [self.attempts.pop(task)]
        routed = {id(step): step for trigger in triggers for step in self._routes.pop(trigger, ())}
        return [*routed.values(), *self._unrouted] or self._last

    def link(self, step: OpenStep, node: str, key: str, value: Any, grade: str) -> None:
        """Make `step` depend on the writers of a key that it read."""
        writers = self.writers.get(key, ())
        if not writers or self._may_be_cached(key, value):
            return
        if len(writers) > _MOST_WRITERS_REPEATED:
            # In a long loop, the node's last pass stands for the writers that it was already linked to.
            known, last_pass = self._linked.get((node, key), (set(), step))
            self._linked[node, key] = set(map(id, writers)), step
            if known and known <= self._linked[node, key][0]:
                step.depends_on(last_pass, STATE + key, "inferred")
                writers = [writer for writer in writers if id(writer) not in known]
        for writer in writers:
            step.depends_on(writer, STATE + key, grade)

    def _may_be_cached(self, key: str, value: Any) -> bool:
        """A node that is answered from the cache writes without being seen."""
        if self.graph is None or self.graph.cache is None or has_reducer(self.graph, key):
            return False
        written = self._values.get(key, value)
        return written is not value and (written == value) is not True

    def resume(self, nodes: Iterable[Step], *, edited: Collection[str] | None) -> None:
        """Take up the steps from before a pause. A person has since `edited` these keys, or if None, any."""
        for step in nodes:
            self.reach(step.node_attrs["superstep"])
            if step.status != "ok":
                self.attempts[step.node_attrs.get("task", "")] = step
                continue
            self.attempts.pop(step.node_attrs.get("task", ""), None)
            result = step.result if isinstance(step.result, dict) else {}
            writes = {
                key: result.get(key) for key in _keys(step.writes) if edited is not None and key not in edited
            }
            self.add(Finished(step, writes, _keys(step.reads), step.node_attrs.get("overwrites", ())))


def _keys(resources: Iterable[str]) -> list[str]:
    return [resource.removeprefix(STATE) for resource in resources if resource.startswith(STATE)]
