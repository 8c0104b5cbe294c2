"""The flow analyses against the lints' definitions, applied to every path of small random graphs."""

import random
from collections import Counter
from itertools import pairwise

import pytest

from auditcore import analyze_plan
from auditcore.adapter import PlanBuilder
from support.plans import by_idx, lint, node, writer

RESOURCES = ["x", "y"]


def random_plan(rng):
    size = rng.randint(1, 7)
    nodes = []
    for idx in range(size):
        preds = {other for other in range(size) if rng.random() < (0.3 if other < idx else 0.12)}
        reads = [
            {
                "id": resource,
                "producer": rng.randrange(idx) if idx and rng.random() < 0.6 else None,
                "volatile": rng.random() < 0.7,
                "pinned": rng.random() < 0.08,
                "revalidates": rng.random() < 0.2,
                "untrusted": rng.random() < 0.15,
            }
            for resource in RESOURCES
            if rng.random() < 0.5
        ]
        kind = rng.choice(["tool_call", "tool_call", "decision", "approval"])
        keys = {"reads": reads, "scope": [r for r in [*RESOURCES, "z"] if rng.random() < 0.1]}
        if kind != "approval" and rng.random() < 0.45:
            keys |= {
                "writes": [rng.choice([*RESOURCES, "z"])],
                "relies_on": [r for r in RESOURCES if rng.random() < 0.15],
                "key": "k" if rng.random() < 0.2 else None,
                "review": rng.random() < 0.15,
            }
        nodes.append(
            node(idx, kind, sorted(preds | ({idx - 1} if idx and rng.random() < 0.6 else set())), **keys)
        )
    return nodes


class Definitions:
    """Each lint, spelt with no cleverness."""

    def __init__(self, nodes):
        self.nodes = nodes
        self.entries = [n["idx"] for n in nodes if n["idx"] == 0 or not n["control_preds"]]
        self.live = [n["idx"] for n in nodes if any(self.paths(e, n["idx"]) for e in self.entries)]
        self.writers = [idx for idx in self.live if nodes[idx].get("writes")]
        self.decisions = [idx for idx in self.live if nodes[idx]["kind"] == "decision"]

    def following(self, idx):
        return [n["idx"] for n in self.nodes if idx in n["control_preds"]]

    def paths(self, start, end, before=()):
        if start == end:
            return [[end]]
        onward = [to for to in self.following(start) if to != start and to not in before]
        return [[start, *rest] for to in onward for rest in self.paths(to, end, (*before, start))]

    def read(self, idx, resource):
        return next((r for r in self.nodes[idx]["reads"] if r["id"] == resource), {})

    def relies(self, idx, resource):
        return resource in self.nodes[idx].get("relies_on", [])

    def rechecks(self, idx, resource):
        return self.relies(idx, resource) or self.read(idx, resource).get("revalidates")

    def slice(self, idx, unless_pinned=None):
        if self.read(idx, unless_pinned).get("pinned"):
            return set()
        producers = {r["producer"] for r in self.nodes[idx]["reads"]} & set(self.live)
        return {idx}.union(*(self.slice(producer, unless_pinned) for producer in producers))

    def origins(self, idx, resource):
        for member in self.slice(idx, resource):
            read = self.read(member, resource)
            if read.get("volatile"):
                while read.get("producer") is not None and not (read["revalidates"] or read["pinned"]):
                    member, read = read["producer"], self.read(read["producer"], resource)
                if member in self.live and not read.get("pinned"):
                    yield member

    def unchecked(self, path, resource):
        return not any(self.rechecks(idx, resource) for idx in path)

    def spared(self, decision, resource):
        ways = [path for write in self.writers for path in self.paths(decision, write)]
        return ways and not any(self.unchecked(way, resource) for way in ways)

    def unread(self, idx, resources):
        known = self.slice(idx)
        return [r for r in resources if not any(self.read(m, r) or self.relies(m, r) for m in known)]

    def write_with_no_prior_read(self):
        for idx in self.writers:
            if not (self.nodes[idx]["relies_on"] or self.nodes[idx]["key"]):
                yield from ((idx, r) for r in self.unread(idx, self.nodes[idx]["writes"]))

    def scope_vs_snapshot(self):
        return [(idx, r) for idx in self.live for r in self.unread(idx, self.nodes[idx]["scope"])]

    def flippable_dependency_annotation(self):
        for decision in self.decisions:
            for idx in self.slice(decision):
                for read in self.nodes[idx]["reads"]:
                    loose = read["volatile"] and not (read["pinned"] or read["revalidates"])
                    if loose and read["producer"] is not None and not self.spared(decision, read["id"]):
                        yield idx, read["id"]

    def missing_revalidation_barrier(self):
        for idx in {*self.writers, *self.decisions}:
            for resource in RESOURCES:
                for origin in self.origins(idx, resource):
                    ways = self.paths(origin, idx)
                    if not ways and not self.read(origin, resource).get("revalidates"):
                        ways = [[idx]]
                    exposed = any(self.unchecked(way, resource) for way in ways)
                    if exposed and (idx in self.writers or not self.spared(idx, resource)):
                        yield idx, resource

    def approval_without_recheck(self):
        def reads_again(idx, resource):
            return self.rechecks(idx, resource) or self.read(idx, resource).get("producer", 0) is None

        approvals = [idx for idx in self.live if self.nodes[idx]["kind"] == "approval"]
        for idx in self.writers:
            for resource in RESOURCES:
                for wait in [*approvals, idx] if self.nodes[idx]["review"] else approvals:
                    before = any(self.paths(origin, wait) for origin in self.origins(idx, resource))
                    ways = self.paths(wait, idx)
                    if before and any(not any(reads_again(step, resource) for step in way) for way in ways):
                        yield idx, resource

    def repeatable_effect(self):
        for idx in self.writers:
            cycles = [path for to in self.following(idx) for path in self.paths(to, idx)]
            if not self.nodes[idx]["key"] and any(set(cycle).isdisjoint(self.decisions) for cycle in cycles):
                yield idx, self.nodes[idx]["writes"][0]

    def unsatisfiable_dependency(self):
        for idx in self.live:
            ways = [path for entry in self.entries for path in self.paths(entry, idx)]
            for resource in RESOURCES:
                producer = self.read(idx, resource).get("producer")
                if producer is not None and any(producer not in way for way in ways):
                    yield idx, resource
                unread = any(not any(self.read(step, resource) for step in way) for way in ways)
                if self.relies(idx, resource) and unread:
                    yield idx, resource

    def untrusted_input_reaches_write(self):
        for idx in self.writers:
            steering = [idx, *(decision for decision in self.decisions if self.paths(decision, idx))]
            for origin in set().union(*map(self.slice, steering)):
                ways = self.paths(origin, idx) or [[]]
                open_way = any(all(self.nodes[step]["kind"] != "approval" for step in way) for way in ways)
                if open_way and not self.nodes[idx]["review"]:
                    yield from ((idx, r["id"]) for r in self.nodes[origin]["reads"] if r["untrusted"])


@pytest.fixture(scope="module")
def plans():
    rng = random.Random(5)
    return [random_plan(rng) for _ in range(700)]


@pytest.mark.parametrize(
    "name",
    [
        "write_with_no_prior_read",
        "flippable_dependency_annotation",
        "scope_vs_snapshot",
        "missing_revalidation_barrier",
        "repeatable_effect",
        "unsatisfiable_dependency",
        "untrusted_input_reaches_write",
        "approval_without_recheck",
    ],
)
def test_a_lint_agrees_with_every_path(plans, name):
    fired = Counter()
    for nodes in plans:
        report = lint(*nodes, only=[name])
        found = [(f.node_idx, resource) for f in report.findings for resource in f.resources]
        assert sorted(found) == sorted(set(getattr(Definitions(nodes), name)())), nodes
        for finding in report.findings:
            assert all(a in nodes[b]["control_preds"] for a, b in pairwise(finding.path)), (nodes, finding)
        fired[bool(found)] += 1
    assert min(fired[True], fired[False]) >= 25


def test_the_path_shown_passes_no_barrier(plans):
    shown = 0
    for nodes in plans:
        for finding in lint(*nodes, only=["missing_revalidation_barrier"]).findings:
            assert Definitions(nodes).unchecked(finding.path, finding.resource_id)
            assert finding.path[-1:] in ((), (finding.node_idx,))
            shown += len(finding.path) > 2
    assert shown >= 25


def test_the_path_shown_passes_no_supplier(plans):
    shown = 0
    for nodes in plans:
        plan = Definitions(nodes)
        for finding in lint(*nodes, only=["unsatisfiable_dependency"]).findings:
            if producer := plan.read(finding.node_idx, finding.resource_id).get("producer"):
                assert finding.path[-1] == finding.node_idx
                ways = [way for entry in plan.entries for way in plan.paths(entry, finding.path[0])]
                assert any(producer not in (*way, *finding.path) for way in ways)
                shown += 1
    assert shown >= 25


def test_each_unreachable_node_is_behind_one_finding(plans):
    cut_off = 0
    for nodes in plans:
        plan = Definitions(nodes)
        heads = [idx for _, idx, _ in by_idx(lint(*nodes, only=["unreachable_node"]))]
        behind = {idx for idx in range(len(nodes)) if any(plan.paths(head, idx) for head in heads)}
        assert behind - set(plan.live) == set(range(len(nodes))) - set(plan.live)
        assert not any(a in plan.live or (a != b and plan.paths(a, b)) for a in heads for b in heads)
        cut_off += bool(heads)
    assert cut_off >= 25


def program(plan, rng, depth):
    """A random nest of sequences, choices, loops and forks: (first, last, writes, contested)."""
    form = rng.choice(["sequence", "choice", "loop", "fork"]) if depth and rng.random() < 0.85 else "step"
    if form == "step":
        resource = rng.choice("abcdef")
        tools = [writer("write", resource)]
        part = plan.agent("model", tools) if rng.random() < 0.3 else plan.step("code", calls=tools)
        return part, part, {resource}, set()
    one, two = program(plan, rng, depth - 1), program(plan, rng, depth - 1)
    first, last = plan.step("first"), plan.step("last")
    if form in ("sequence", "loop"):
        plan.edge(first, one[0])
        plan.edge(one[1], two[0])
        plan.branch(two[1], [last, first] if form == "loop" else [last])
    elif form == "choice":
        plan.branch(first, [one[0], two[0]])
        plan.edge(one[1], last)
        plan.edge(two[1], last)
    else:
        plan.branch(first, [one[0], two[0]], together=True)
        plan.join([one[1], two[1]], last)
    return first, last, one[2] | two[2], one[3] | two[3] | (one[2] & two[2] if form == "fork" else set())


def test_writes_conflict_exactly_when_a_fork_separates_them():
    rng = random.Random(7)
    fired = Counter()
    for _ in range(300):
        plan = PlanBuilder("test")
        first, _, _, contested = program(plan, rng, 3)
        plan.edge(plan.start, first)
        findings = analyze_plan(plan.build(), select=["parallel_write_conflict"]).findings
        assert {finding.resource_id for finding in findings} == contested
        fired[bool(contested)] += 1
    assert min(fired[True], fired[False]) >= 25
