"""Plans that are written down: a dict, or a JSON or YAML file."""

import os
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Literal

from pydantic import Field

from auditcore._inputs.documents import Document, Schema, load_document
from auditcore._lint.selection import LintName, OneOrMore, Reason
from auditcore._model.plan import DECLARED, NodeKind, Plan, PlanNode, Read, Rerun, Source, Unknown
from auditcore._model.settings import settings
from auditcore._model.trace import DependencyEdge, Step

_Text = Annotated[str, Field(min_length=1)]
_Ids = Annotated[list[_Text] | None, OneOrMore]


class _Access(Schema):
    id: _Text
    producer: int | None = None
    volatile: bool = False
    pinned: bool = False
    revalidates: bool = False
    untrusted: bool = False


_Accesses = Annotated[list[Annotated[_Text | _Access, Field(union_mode="left_to_right")]] | None, OneOrMore]


class _Node(Schema):
    idx: int
    agent: _Text
    kind: NodeKind
    name: _Text | None = None
    control_preds: Annotated[list[int] | None, OneOrMore] = None
    join: Literal["any", "all"] = "any"
    fork: Literal["one", "all", "unknown"] = "one"
    reruns: Annotated[list[Rerun] | None, OneOrMore] = None
    called_by: int | None = None
    reads: _Accesses = None
    writes: _Accesses = None
    scope: _Ids = None
    relies_on: _Ids = None
    policy: bool = False
    key: _Text | None = None
    review: bool = False
    ignore: dict[LintName, Reason] | None = None


class _Plan(Schema):
    nodes: list[_Node]
    plan_id: Any = None
    framework: Any = None
    reducers: _Ids = None


def read_plan(source: Any) -> Plan:
    """The plan in a file, or in data of the same form."""
    return _read_plan(source)[0]


def _read_plan(source: Any) -> tuple[Plan, list[_Node]]:
    is_file = isinstance(source, str | os.PathLike)
    document = load_document(source) if is_file else Document(source, "the plan")
    given = document.data.get("nodes") if isinstance(document.data, Mapping) else None
    if isinstance(given, list | tuple) and len(given) > (limit := settings().max_steps):
        raise document.error(["nodes"], f"more than the limit of {limit:,} (the max_steps setting)")
    declared = document.validate(_Plan)
    _check_references(document, declared.nodes)
    name = document.name if is_file else None
    plan = Plan(
        nodes=[],
        name=name if declared.plan_id is None else str(declared.plan_id),
        state=dict.fromkeys(declared.reducers or (), True),
    )
    previous: tuple[int, ...] = ()
    for position, node in enumerate(declared.nodes):
        place = Source(document.name, document.line(["nodes", position])) if is_file else None
        plan.nodes.append(_node(node, previous, place))
        if node.fork == "unknown":
            plan.unknowns.append(Unknown(node.idx, "targets", "where it leads is not known"))
        previous = (node.idx,)
    return plan, declared.nodes


def _node(node: _Node, previous: tuple[int, ...], source: Source | None) -> PlanNode:
    return PlanNode(
        idx=node.idx,
        name=node.name or f"{node.agent}#{node.idx}",
        agent=node.agent,
        kind=node.kind,
        source=source,
        control_preds=previous if node.control_preds is None else tuple(dict.fromkeys(node.control_preds)),
        join=node.join,
        fork="all" if node.fork == "all" else "one",
        reruns=tuple(node.reruns or ()),
        called_by=node.called_by,
        reads=tuple([_read(read) for read in node.reads or ()]),
        writes=tuple([write if isinstance(write, str) else write.id for write in node.writes or ()]),
        scope=None if node.scope is None else tuple(node.scope),
        relies_on=tuple(node.relies_on or ()),
        has_policy=node.policy,
        key=node.key,
        review="always" if node.review else "none",
        ignore=node.ignore or {},
    )


def _read(read: str | _Access) -> Read:
    if isinstance(read, str):
        return Read(read)
    return Read(read.id, read.producer, read.volatile, read.pinned, read.revalidates, read.untrusted)


def _check_references(document: Document, nodes: list[_Node]) -> None:
    positions: dict[int, int] = {}
    for position, node in enumerate(nodes):
        if (first := positions.setdefault(node.idx, position)) != position:
            raise document.error(["nodes", position, "idx"], f"idx {node.idx} is also that of nodes[{first}]")

    def missing(idx: int, *place: int | str) -> Exception:
        nearest = min(positions, key=lambda known: abs(known - idx))
        return document.error(["nodes", *place], f"no node has idx {idx}; the nearest is {nearest}")

    for position, node in enumerate(nodes):
        for number, pred in enumerate(node.control_preds or ()):
            if pred not in positions:
                raise missing(pred, position, "control_preds", number)
        if node.called_by is not None and node.called_by not in positions:
            raise missing(node.called_by, position, "called_by")
        for number, read in enumerate(node.reads or ()):
            if isinstance(read, str) or read.producer is None:
                continue
            if read.producer not in positions:
                raise missing(read.producer, position, "reads", number, "producer")
            if positions[read.producer] >= position:
                cause = f"a producer is listed before the node that reads from it, and {read.producer} is not"
                raise document.error(["nodes", position, "reads", number, "producer"], cause)


class _DeclaredPlan:
    """The adapter for plans that are written down."""

    name = "declared_plan"
    version = "v1"
    id = DECLARED

    def to_steps(self, source: Any) -> list[Step]:
        plan, declared = _read_plan(source)
        return list(map(_step, plan.nodes, declared))


declared_plan_v1 = _DeclaredPlan()
"""The default `adapter` of `analyze_plan`: the plan is linted as it is written."""


def _step(node: PlanNode, declared: _Node) -> Step:
    return Step(
        "node" if node.kind == "approval" else node.kind,
        node.name,
        idx=node.idx,
        agent=node.agent,
        exec_preds=node.control_preds,
        deps=[DependencyEdge(r.producer, r.grade, r.id) for r in node.reads if r.producer is not None],
        reads=[read.id for read in node.reads],
        writes=node.writes,
        node_attrs=declared.model_dump(exclude_unset=True, exclude={"idx", "agent", "name", "control_preds"}),
    )


def plan_of_steps(steps: Iterable[Step]) -> Plan:
    """The plan that a custom adapter's steps spell. `node_attrs` may hold any key of a plan's node."""
    nodes = []
    for position, step in enumerate(steps):
        handed = [{"id": edge.resource or f"#{edge.src_idx}", "producer": edge.src_idx} for edge in step.deps]
        node = {
            "idx": step.idx if step.idx >= 0 else position,
            "agent": step.agent,
            "kind": "node" if step.kind == "message" else step.kind,
            "name": step.name,
            "control_preds": None if step.exec_preds is None else list(step.exec_preds),
            "reads": [*step.reads, *handed],
            "writes": list(step.writes),
        }
        nodes.append(
            node | {key: value for key, value in step.node_attrs.items() if key in _Node.model_fields}
        )
    return read_plan({"nodes": nodes})
