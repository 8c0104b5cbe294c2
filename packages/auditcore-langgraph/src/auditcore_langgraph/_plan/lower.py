"""`lower`: a graph's structure as a plan. It reads the builder, since `get_graph` hides joins and guesses."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import MISSING
from functools import partial
from typing import Any

from langgraph.constants import END, START
from langgraph.graph import StateGraph

from auditcore import Plan
from auditcore.adapter import Part, PlanBuilder
from auditcore_langgraph import _private
from auditcore_langgraph._context.flow import has_reducer
from auditcore_langgraph._context.options import Graph
from auditcore_langgraph._instrument import require_graph
from auditcore_langgraph._plan import kinds
from auditcore_langgraph._plan.nodes import Lowered, Nodes, tools_run_by
from auditcore_langgraph._source import Code, Jump, read_code


def lower(app: Graph | StateGraph[Any, Any, Any, Any]) -> Plan:
    """The app's nodes, branches, joins, loops, tools and approval points. It calls no model and no node."""
    graph = require_graph(app.compile() if isinstance(app, StateGraph) else app)
    _private.check(graph)
    options = getattr(graph, "_auditcore", None)
    plan = PlanBuilder("langgraph", graph.name, rules=options.rules if options else None)
    _Lowering(plan, graph, plan.start, None, (), [graph]).run()
    return plan.build()


def _nest(
    plan: PlanBuilder, around: list[Graph], name: str, graph: Graph, shared: Collection[str], retried: bool
) -> Lowered:
    with plan.subgraph(name, retried=retried) as part:
        if any(graph is outer for outer in around):
            plan.edge(part.start, part.end)
            plan.unknown(part, "calls", "the graph calls itself")
            return Lowered(part)
        jumps = _Lowering(plan, graph, part.start, part.end, shared, [*around, graph]).run()
    return Lowered(part, jumps)


class _Lowering:
    def __init__(
        self,
        plan: PlanBuilder,
        graph: Graph,
        start: Part,
        end: Part | None,
        shared: Collection[str],
        around: list[Graph],
    ) -> None:
        self._plan, self._graph, self._shared = plan, graph, shared
        self._builder: Any = getattr(graph, "builder", None)
        self._ends = {START: start, END: end} if end else {START: start}
        self._nodes = Nodes(
            plan, self._builder.channels if self._builder else (), partial(_nest, plan, around)
        )
        self._lowered: dict[str, Lowered] = {}
        self._leads_to: dict[str, set[str]] = defaultdict(set)
        """Where a router or a jump can go from each node."""

    def run(self) -> list[Jump]:
        """Returns the jumps that leave this graph for its parent."""
        if self._builder is None:
            self._entrypoint()
            return []
        self._declare_state()
        routers = [
            (source, branch, _router_code(branch))
            for source, branches in self._builder.branches.items()
            for branch in branches.values()
        ]
        self._add_nodes({jump.target for *_, code in routers for jump in code.jumps if jump.copies})
        for source, branch, code in routers:
            self._route(source, branch, code)
        for name in self._lowered:
            self._jump(name)
        self._connect()
        return [
            Jump(j.target, j.copies) for node in self._lowered.values() for j in node.jumps if j.to_parent
        ]

    def _entrypoint(self) -> None:
        for name, node in self._graph.nodes.items():
            function = kinds.function_of(kinds.inside(node.bound))
            part = self._nodes.function(name, function, retried=bool(self._graph.retry_policy)).part
            self._plan.edge(self._ends[START], part)
            if END in self._ends:
                self._plan.edge(part, self._ends[END])
            self._plan.unknown_branch(part, [], "its own code orders its calls, which are taken as written")

    def _declare_state(self) -> None:
        builder = self._builder
        for key in builder.channels:
            if key not in self._shared:
                reducer = has_reducer(self._graph, key)
                supplied = not self._shared and key in builder.schemas[builder.input_schema]
                self._plan.state(
                    key, reducer=reducer, given=supplied or reducer or _has_default(builder.schemas, key)
                )

    def _add_nodes(self, sent_to: Collection[str | None]) -> None:
        nodes = {name: self._graph.nodes[name] for name in self._builder.nodes}
        runnables = {name: kinds.inside(node.bound) for name, node in nodes.items()}
        retried = {name: bool(node.retry_policy or self._graph.retry_policy) for name, node in nodes.items()}
        tools = {name: tools_run_by(runnable) for name, runnable in runnables.items()}
        asked_first = {t for r in runnables.values() for t in kinds.asks_first(kinds.function_of(r)) or ()}
        for name in sorted(nodes, key=lambda name: tools[name] is not None):
            if (run := tools[name]) is None:
                node = self._nodes.node(
                    name, runnables[name], retried=retried[name], takes_state=name not in sent_to
                )
            else:
                node = self._nodes.tool_node(
                    name, run, self._model_before(name), asked_first, retried=retried[name]
                )
            node.part = self._with_pauses(name, node.part)
            self._lowered[name] = node

    def _model_before(self, name: str) -> Part | None:
        links = [*self._builder.edges]
        for source, branches in self._builder.branches.items():
            links += [(source, target) for b in branches.values() for target in (b.ends or {}).values()]
        queue = [name]
        for current in queue:
            if (node := self._lowered.get(current)) and node.is_model:
                return node.part
            queue += sorted({source for source, target in links if target == current} - set(queue))
        return None

    def _with_pauses(self, name: str, part: Part) -> Part:
        before, after = self._graph.interrupt_before_nodes, self._graph.interrupt_after_nodes
        if before == "*" or name in before:
            self._plan.edge(pause := self._plan.approval(f"{name} (before)"), part)
            part = Part(pause.entry, part.exit, [*pause.members, *part.members])
        if after == "*" or name in after:
            self._plan.edge(part, pause := self._plan.approval(f"{name} (after)"))
            part = Part(part.entry, pause.exit, [*part.members, *pause.members])
        return part

    def _part(self, name: str) -> Part:
        return self._lowered[name].part if name in self._lowered else self._ends[name]

    def _parts(self, names: Iterable[str]) -> list[Part]:
        """Only a subgraph has an end, and a `goto` may name a node that is not there."""
        return [self._part(n) for n in dict.fromkeys(names) if n in self._lowered or n in self._ends]

    def _route(self, source: str, branch: Any, code: Code) -> None:
        declared = None if branch.ends is None else list(branch.ends.values())
        self._branch(source, declared or [], code.jumps, together=code.returns_several)
        if declared is None:
            self._unknown(source, "its router has no path map and no Literal return type")

    def _jump(self, name: str) -> None:
        spec, jumps = self._builder.nodes[name], [j for j in self._lowered[name].jumps if not j.to_parent]
        self._branch(name, list(spec.ends or ()), jumps, together=False)
        if not spec.ends and any(jump.target is None for jump in jumps):
            self._unknown(name, "it picks its goto while running, and declares no destinations")
        if handler := getattr(self._graph.nodes[name], "error_handler_node", None):  # New in LangGraph 1.2.
            self._plan.handoff(self._part(name), self._part(handler))

    def _branch(self, source: str, declared: list[str], jumps: list[Jump], *, together: bool) -> None:
        """`goto` and `Send` can also reach nodes that were not declared."""
        targets = [*declared, *(jump.target for jump in jumps if jump.target)]
        sends = [jump.target for jump in jumps if jump.copies]
        copied = [t for t in targets if t != END and (t in sends or None in sends)]
        part = self._part(source)
        self._leads_to[source].update(targets)
        if copied:
            self._plan.branch(part, self._parts(copied), together=together, copies=True)
        if others := self._parts(target for target in targets if target not in copied):
            self._plan.branch(part, others, together=together and not copied)

    def _unknown(self, source: str, reason: str) -> None:
        self._plan.unknown_branch(self._part(source), self._parts([*self._lowered, END]), reason)

    def _connect(self) -> None:
        builder = self._builder
        sources: dict[str, list[str]] = defaultdict(list)
        for source, target in sorted(builder.edges):
            sources[target].append(source)
        groups = [(list(starts), target) for starts, target in sorted(builder.waiting_edges)]
        entered = {t for targets in self._leads_to.values() for t in targets} | {t for _, t in groups}
        only_source = {t: found[0] for t, found in sources.items() if len(found) == 1 and t not in entered}
        for target, found in sources.items():
            waits = target == END or builder.nodes[target].defer
            together: dict[tuple[str, int], list[str]] = defaultdict(list)
            for source in found:
                origin, distance = _origin(source, only_source)
                together[origin, 0 if waits else distance].append(source)
            groups += [(group, target) for group in together.values()]
        followed = {source for group, _ in groups for source in group} | builder.branches.keys()
        groups += [([n], END) for n in self._lowered if n not in followed and not self._leads_to[n]]
        for group, target in groups:
            for part in self._parts([target]):
                if len(group) == 1:
                    self._plan.edge(self._part(group[0]), part)
                else:
                    self._plan.join(self._parts(group), part)


def _origin(node: str, only_source: dict[str, str]) -> tuple[str, int]:
    """Nodes that plain edges alone put at one distance from one node always run in one superstep."""
    chain = [node]
    while (source := only_source.get(chain[-1])) and source not in chain:
        chain.append(source)
    return chain[-1], len(chain)


def _router_code(branch: Any) -> Code:
    function = kinds.function_of(branch.path)
    return (function and not kinds.is_prebuilt(function) and read_code(function)) or Code()


def _has_default(schemas: Iterable[Any], key: str) -> bool:
    for schema in schemas:
        if (field := getattr(schema, "model_fields", {}).get(key)) and not field.is_required():
            return True
        field = getattr(schema, "__dataclass_fields__", {}).get(key)
        if field and (field.default, field.default_factory) != (MISSING, MISSING):
            return True
    return False
