"""Turns a builder's edges, branches and joins into nodes that each fork and join in one way."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from auditcore._graph.reach import reachable
from auditcore._model.plan import Plan, PlanNode


class Wiring:
    """A node that mixes kinds of edges gets a helper node for each kind."""

    def __init__(self, plan: Plan) -> None:
        self._nodes = plan.nodes
        self._parallel: dict[int, list[int]] = defaultdict(list)
        self._branches: dict[int, list[list[int]]] = defaultdict(list)
        self._instead: dict[int, list[int]] = defaultdict(list)
        self._returns: set[tuple[int, int]] = set()
        self._preds: dict[int, dict[int, None]] = defaultdict(dict)
        self.context: dict[int, list[int]] = {}
        self.guesses: list[tuple[int, list[int]]] = []
        self.asked: list[tuple[int, int | None, list[int]]] = []
        """Each tool node, with its model if that is known, and its tools."""

    def add(self, name: str, **fields: Any) -> PlanNode:
        self._nodes.append(PlanNode(idx=len(self._nodes), name=name, **fields))
        return self._nodes[-1]

    def always(self, source: int, target: int) -> None:
        if target not in self._parallel[source]:
            self._parallel[source].append(target)

    def choose(self, source: int, targets: list[int], *, together: bool = False) -> None:
        if together:
            for target in targets:
                self.always(source, target)
        elif targets:
            self._branches[source].append(targets)

    def may(self, source: int, target: int) -> None:
        """An alternative to everything else that follows `source`."""
        self._instead[source].append(target)

    def returns(self, source: int, caller: int) -> None:
        self.may(source, caller)
        self._returns.add((source, caller))

    def join(self, sources: list[int], target: int) -> None:
        gate = self._helper(target, "join")
        self._nodes[gate].join = "all"
        for source in sources:
            self.always(source, gate)
        self.always(gate, target)

    def finish(self) -> None:
        self._guess()
        declared = len(self._nodes)
        for idx in range(declared):
            self._connect(idx)
        for node in self._nodes:
            node.sees = node.control_preds = tuple(self._preds[node.idx])
            if node.idx in self.context:
                returning = [pred for pred in node.control_preds if (pred, node.idx) in self._returns]
                node.sees = (*self.context[node.idx], *returning)
        for entry, model, tools in self.asked:
            model = self._step_before(entry, declared) if model is None else model
            self._nodes[model].kind = "decision"
            for idx in tools:
                self._nodes[idx].called_by = model

    def _successors(self) -> dict[int, list[int]]:
        return {
            idx: [*self._parallel[idx], *self._instead[idx], *(t for ts in self._branches[idx] for t in ts)]
            for idx in range(len(self._nodes))
        }

    def _guess(self) -> None:
        """Give each unknown router, once it is reached, the heads of what is still out of reach."""
        waiting = list(self.guesses)
        while waiting:
            successors = self._successors()
            reached = {0} | reachable(successors, [0])
            ready = [guess for guess in waiting if guess[0] in reached]
            if not ready:
                return
            waiting = [guess for guess in waiting if guess[0] not in reached]
            entered = {target for targets in successors.values() for target in targets}
            for source, candidates in ready:
                heads, covered = [], set(reached)
                for idx in sorted(candidates, key=entered.__contains__):
                    if idx not in covered:
                        heads.append(idx)
                        covered |= reachable(successors, [idx])
                self.choose(source, heads)

    def _connect(self, idx: int) -> None:
        parallel, branches, instead = self._parallel[idx], self._branches[idx], self._instead[idx]
        self._link(idx, instead)
        if len(parallel) + len(branches) <= 1:
            self._link(idx, branches[0] if branches else parallel)
            return
        hub = idx
        if instead:
            hub = self._helper(idx, "end")
            self._link(idx, [hub])
        self._nodes[hub].fork = "all"
        self._link(hub, parallel)
        for targets in branches:
            router = self._helper(idx, "router")
            self._link(hub, [router])
            self._link(router, targets)

    def _link(self, source: int, targets: Iterable[int]) -> None:
        for target in targets:
            self._preds[target][source] = None

    def _helper(self, idx: int, role: str) -> int:
        owner = self._nodes[idx]
        return self.add(f"{owner.name} ({role})", agent=owner.agent, source=owner.source).idx

    def _step_before(self, entry: int, declared: int) -> int:
        """The nearest node of the user's own before a tool node; failing that, the tool node itself."""
        queue = [entry]
        for idx in queue:
            if 0 < idx < declared and idx != entry and self._nodes[idx].kind in ("decision", "node"):
                return idx
            queue += [pred for pred in self._preds[idx] if pred not in queue]
        return entry
