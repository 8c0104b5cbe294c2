"""A plan, filled in with what recorded runs did."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from auditcore._graph.reach import reachable, reverse
from auditcore._lint.coverage import Dependency
from auditcore._lint.resources import overlap
from auditcore._model.effects import Effects, delegate_of
from auditcore._model.plan import STATE, Plan, PlanNode, Read, Unknown
from auditcore._model.trace import Grade, Step, Trace


@dataclass(frozen=True)
class Unplanned:
    """A step, or a move from one step to another, that ran although the plan does not have it."""

    kind: str
    name: str
    runs: int
    first_run: str


class Observed:
    """`plan` is a copy of the plan that was given, with what the runs add."""

    def __init__(self, plan: Plan, traces: Iterable[Trace]) -> None:
        self.plan = replace(plan, nodes=[replace(node) for node in plan.nodes], unknowns=list(plan.unknowns))
        self.dependencies: set[Dependency] = set()
        self.runs = 0
        self.matched: set[int] = set()
        self._nodes = {node.idx: node for node in self.plan.nodes}
        self._named: dict[tuple[bool, str], list[PlanNode]] = defaultdict(list)
        for node in self.plan.nodes:
            self._named[node.kind == "tool_call", node.name].append(node)
        self._outside: Counter[tuple[str, str]] = Counter()
        self._first_run: dict[tuple[str, str], str] = {}
        self._added: set[int] = set()
        self._seen_into: set[int] = set()
        self._moves: dict[tuple[int, int], list[str]] = defaultdict(list)
        self._always_produced: dict[tuple[int, str], bool] = {}
        for trace in traces:
            self.runs += 1
            self._learn(trace)
        self._add_moves()
        for (idx, resource), produced in self._always_produced.items():
            if produced and not self.plan.state.get(resource) and resource not in self._nodes[idx].needs:
                self._nodes[idx].needs += (resource,)
        self.plan.unknowns = [
            unknown
            for unknown in self.plan.unknowns
            if not (unknown.what == "access" and unknown.node in self._seen_into)
        ]

    @property
    def unplanned(self) -> list[Unplanned]:
        return [Unplanned(*step, runs, self._first_run[step]) for step, runs in self._outside.items()]

    def _learn(self, trace: Trace) -> None:
        steps = {step.idx: step for step in trace.steps}
        found: dict[int, PlanNode] = {}
        outside: dict[tuple[str, str], None] = {}
        for step in trace.steps:
            if step.kind not in ("node", "tool_call") or not (
                name := step.node_attrs.get("path") or step.name
            ):
                continue
            # A handoff, or an agent used as a tool, is an edge of the plan and not a node.
            if (False, delegate_of(step)) in self._named:
                continue
            owner = _enclosing(step, steps, found)
            name = (step.name or name) if step.kind == "tool_call" else name
            node = self._match(step, name, owner) or self._add_tool(step, owner, steps, found)
            if node is None or node.idx in self._added:
                outside[step.kind, name] = None
            if node is not None:
                found[step.idx] = node
                self.matched.add(node.idx)
                self._fill(node, step)
        for step_idx, node in found.items():
            self._connect(steps[step_idx], node, steps, found, trace.id)
        for key in outside:
            self._outside[key] += 1
            self._first_run.setdefault(key, trace.id)

    def _match(self, step: Step, name: str, owner: PlanNode | None) -> PlanNode | None:
        """Of several nodes with one name, it is the one in the same step or agent."""
        nodes = self._named.get((step.kind == "tool_call", name), [])
        if owner:
            inside = (node for node in nodes if node.idx > owner.idx and node.agent == owner.agent)
            if nearest := next(inside, None):
                return nearest
        return next((node for node in nodes if node.agent == step.agent), nodes[0] if nodes else None)

    def _fill(self, node: PlanNode, step: Step) -> None:
        for resource in [self._resource(node, step, resource) for resource in step.reads]:
            if not any(overlap(resource, known) for known in (*(r.id for r in node.reads), *node.rechecks)):
                volatile = not resource.startswith(STATE)
                node.reads += (Read(resource, volatile=volatile, grade=Grade.OBSERVED),)
        for resource in [self._resource(node, step, resource) for resource in step.writes]:
            if not any(overlap(resource, known) for known in node.writes):
                node.writes += (resource,)
        if step.reads or step.writes or (step.kind == "node" and step.status == "ok"):
            self._seen_into.add(node.idx)

    def _connect(
        self, step: Step, node: PlanNode, steps: Mapping[int, Step], found: Mapping[int, PlanNode], run: str
    ) -> None:
        edges = [edge for edge in step.deps if edge.grade == Grade.OBSERVED and edge.src_idx in found]
        for edge in edges:
            resource = edge.resource and self._resource(node, step, edge.resource)
            self.dependencies.add(Dependency(node.idx, found[edge.src_idx].idx, resource, Grade.OBSERVED))
        for read in step.reads:
            if read.startswith(STATE):
                key = node.idx, self._resource(node, step, read)
                produced = any(edge.resource == read for edge in edges)
                self._always_produced[key] = produced and self._always_produced.get(key, True)
        for pred in step.exec_preds or ():
            if (
                pred in found
                and step.kind == steps[pred].kind == "node"
                and step.parent == steps[pred].parent
            ):
                self._moves[found[pred].idx, node.idx].append(run)

    def _resource(self, node: PlanNode, step: Step, resource: str) -> str:
        """The template behind a concrete resource: each part that is an argument's value becomes its name."""
        if resource.startswith(STATE):
            return self.plan.state_key(resource, node.name)
        arguments = step.args if isinstance(step.args, Mapping) else {}
        names = {
            str(value): f"{{{name}}}" for name, value in arguments.items() if isinstance(value, str | int)
        }
        kind, *parts = resource.split(":")
        return ":".join([kind, *(names.get(part, part) for part in parts)])

    def _add_tool(
        self, step: Step, owner: PlanNode | None, steps: Mapping[int, Step], found: Mapping[int, PlanNode]
    ) -> PlanNode | None:
        """A tool that only a run shows joins the loop of its model, or follows the code that called it."""
        if step.kind != "tool_call" or not step.name:
            return None
        if step.turn is not None and step.turn in steps:
            models = (node for node in self._named.get((False, step.agent), []) if node.kind == "decision")
            owner = _enclosing(steps[step.turn], steps, found) or next(models, None)
        if owner is None:
            return None
        node = PlanNode(
            idx=max(self._nodes) + 1,
            name=step.name,
            agent=owner.agent,
            kind="tool_call",
            source=owner.source,
            effect=Effects().of(step),
        )
        evidence = step.guard.evidence if step.guard else ()
        node.relies_on = tuple(self._resource(node, step, e.resource) for e in evidence if not e.is_check)
        node.checks = tuple(self._resource(node, step, e.resource) for e in evidence if e.is_check)
        if step.turn is None:
            node.reruns = tuple(cause for cause in owner.reruns if cause == "retry")
            self._follow(owner, node)
        else:
            self._loop(owner, node)
        self.plan.nodes.append(node)
        self._nodes[node.idx] = node
        self._named[True, node.name].append(node)
        self._added.add(node.idx)
        reason = "only a run shows this tool; a key, policy or review that it may have is not known"
        self.plan.unknowns.append(Unknown(node.idx, "declaration", reason))
        return node

    def _follow(self, owner: PlanNode, tool: PlanNode) -> None:
        last = self._exit(owner)
        for node in self.plan.nodes:
            node.control_preds = tuple(tool.idx if idx == last.idx else idx for idx in node.control_preds)
            node.sees = tuple(tool.idx if idx == last.idx else idx for idx in node.sees)
        tool.control_preds = tool.sees = (last.idx,)
        tool.fork, tool.copies, last.fork, owner.ends_at = last.fork, owner.copies, "one", tool.idx

    def _loop(self, model: PlanNode, tool: PlanNode) -> None:
        tool.control_preds = tool.sees = (model.idx,)
        tool.called_by, tool.copies = model.idx, model.copies
        model.kind = "decision"
        model.control_preds += (tool.idx,)
        model.sees += (tool.idx,)

    def _exit(self, node: PlanNode) -> PlanNode:
        return node if node.ends_at is None else self._nodes[node.ends_at]

    def _add_moves(self) -> None:
        """A move that no path of the plan allows becomes an edge."""
        successors = reverse({node.idx: node.control_preds for node in self.plan.nodes})
        for (source, target), runs in self._moves.items():
            if target not in reachable(successors, [source]):
                before, after = self._nodes[source], self._nodes[target]
                after.control_preds += (self._exit(before).idx,)
                after.sees += (self._exit(before).idx,) if before.sees else ()
                move = "edge", f"{before.name} -> {after.name}"
                self._outside[move], self._first_run[move] = len(set(runs)), runs[0]


def _enclosing(step: Step, steps: Mapping[int, Step], found: Mapping[int, PlanNode]) -> PlanNode | None:
    """The node of the nearest step that this one ran inside."""
    for _ in steps:
        if step.parent is None or step.parent not in steps:
            break
        step = steps[step.parent]
        if step.idx in found:
            return found[step.idx]
    return None
