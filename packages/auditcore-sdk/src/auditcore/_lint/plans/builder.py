"""`PlanBuilder`: what an adapter's `lower(app)` uses to describe an app."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any, Literal

from auditcore._capture.scopes import rules_in
from auditcore._lint.plans.arguments import Takes, arguments_of
from auditcore._lint.plans.wiring import Wiring
from auditcore._model.effects import Effects
from auditcore._model.plan import STATE, Declaration, Plan, PlanNode, Read, Rerun, Source, Unknown
from auditcore._model.settings import settings
from auditcore._model.trace import Effect


@dataclass(frozen=True)
class PlanTool:
    """A tool that a model or the user's code can call.

    Without a `declaration`, `effect` or else its name says if it writes, and it is listed as unknown.
    `approval` means that the framework itself asks a person first. `source` defaults to the declaration's.
    `takes` is the JSON Schema of its arguments, or the function. Fixes then name only arguments that it has.
    A `hosted` tool runs outside the gate.
    """

    name: str
    declaration: Declaration | None = None
    _: KW_ONLY
    approval: bool = False
    source: Source | None = None
    takes: Takes | None = field(default=None, compare=False)
    effect: Effect | None = None
    hosted: bool = False


@dataclass(frozen=True)
class Part:
    """Some nodes of a plan, which control enters at one node and leaves at one."""

    entry: int
    exit: int
    members: Sequence[int]

    @property
    def start(self) -> "Part":
        """Of a subgraph: what its first steps follow."""
        return Part(self.entry, self.entry, [self.entry])

    @property
    def end(self) -> "Part":
        """Of a subgraph: what its last steps lead to."""
        return Part(self.exit, self.exit, [self.exit])


class PlanBuilder:
    """Add parts, connect them in any order, then `build()`. What `start` does not lead to is unreachable.

        plan = PlanBuilder("my_framework")
        payer = plan.agent("payer", [PlanTool(tool.name, declaration(tool.function)) for tool in tools])
        plan.edge(plan.start, payer)
        return plan.build()

    There is no end node: a run may stop at any part that has nowhere to go. Each step is assumed to know
    all that the steps before it knew, unless `context` says otherwise. Name parts as recorded runs name
    their steps, so that the two can be matched.
    """

    def __init__(
        self, adapter: str, name: str | None = None, *, source: Source | None = None, rules: str | None = None
    ) -> None:
        """`rules` is the rule file that the app was instrumented with."""
        self._plan = Plan(nodes=[], entries=(0,), name=name, adapter=adapter, rules=rules)
        self._wiring = Wiring(self._plan)
        self._effects = Effects()
        self._prefix = ""
        self.start = self._part(self._add("start", source=source).idx)

    def state(self, key: str, *, reducer: bool = False, given: bool = False) -> None:
        """Declare a key of the state, "KEY". It is `given` if the input or a default can supply it.

        Inside `subgraph`, declare only the keys that the subgraph does not share with its parent.
        Declare keys before the steps that use them, which spell them "state.KEY" at every level.
        """
        resource = f"{STATE}{self._prefix}{key}"
        self._plan.state[resource] = reducer
        if given:
            self._plan.nodes[0].writes += (resource,)

    def step(
        self,
        name: str,
        *,
        calls: Sequence[PlanTool | Part | Literal["interrupt"]] = (),
        model: bool = False,
        reads: Iterable[str | Read] = (),
        writes: Iterable[str] = (),
        revalidates: Iterable[str] = (),
        needs: Iterable[str] = (),
        scope: Iterable[str] | None = None,
        retried: bool = False,
        source: Source | None = None,
    ) -> Part:
        """A node of the user's code. With `model`, it asks a model, and so is a decision.

        `calls` is what the code does, in order: call a tool, run another part (a crew, an agent), or
        "interrupt": wait for a person and then run again from the top, as LangGraph does.
        A string in `reads` is volatile unless it is a state key. `needs` are the state keys that it fails
        without. `retried` means that it is under a retry policy.
        """
        node = self._add(self._prefix + name, kind="decision" if model else "node", source=source)
        node.reads = (
            *(self._read(read) for read in reads),
            *(Read(resource, volatile=True, revalidates=True) for resource in revalidates),
        )
        node.writes = tuple(map(self._resource, writes))
        node.needs = tuple(map(self._resource, needs))
        node.scope = None if scope is None else tuple(scope)
        last, members = node.idx, [node.idx]
        for call in calls:
            if isinstance(call, str):
                self._rerun(members, "interrupt")
                call = self._part(self._add(f"{node.name} (interrupt)", kind="approval", source=source).idx)
            elif isinstance(call, PlanTool):
                call = self._part(self._tool(call, node).idx)
            self._wiring.always(last, call.entry)
            last = call.exit
            members += call.members
        if retried:
            self._rerun(members, "retry")
        node.ends_at = last
        return Part(node.idx, last, members)

    def agent(
        self,
        name: str,
        tools: Iterable[PlanTool] = (),
        *,
        agent: str | None = None,
        context: Iterable[Part] | None = None,
        retried: bool = False,
        source: Source | None = None,
    ) -> Part:
        """A model that calls these tools in a loop, in any order, and then goes on.

        `agent` is who does the work, if `name` is that of a task. `context` lists the only earlier parts
        whose results it is shown; None means whatever came before it.
        """
        model = self._add(self._prefix + name, kind="decision", agent=agent or name, source=source)
        members = [model.idx]
        for tool in tools:
            node = self._tool(tool, model)
            node.called_by = model.idx
            members.append(node.idx)
            self._wiring.may(model.idx, node.idx)
            self._wiring.returns(node.idx, model.idx)
        if context is not None:
            self._wiring.context[model.idx] = [part.exit for part in context]
        if retried:
            self._rerun(members, "retry")
        return Part(model.idx, model.idx, members)

    def tool_node(
        self,
        name: str,
        tools: Iterable[PlanTool],
        *,
        model: Part | None = None,
        retried: bool = False,
        source: Source | None = None,
    ) -> Part:
        """A node that runs the tools which a model asked for, in a loop that the caller connects.

        `model` becomes a decision. It defaults to the nearest step before this one.
        """
        entry = self._add(self._prefix + name, source=source)
        called = [self._tool(tool, entry).idx for tool in tools]
        done = self._add(f"{entry.name} (end)", source=source).idx
        entry.ends_at = done
        self._wiring.choose(entry.idx, called or [done])
        for idx in called:
            self._wiring.always(idx, done)
        self._wiring.asked.append((entry.idx, model.entry if model else None, called))
        if retried:
            self._rerun(called, "retry")
        return Part(entry.idx, done, [entry.idx, *called, done])

    def approval(self, name: str, *, source: Source | None = None) -> Part:
        """A point between steps at which the run waits for a person."""
        return self._part(self._add(self._prefix + name, kind="approval", source=source).idx)

    @contextmanager
    def subgraph(self, name: str, *, retried: bool = False, source: Source | None = None) -> Iterator[Part]:
        """Parts added in the block are named "NAME/...". Connect them to the part's `start` and `end`."""
        outer, name = self._prefix, self._prefix + name
        entry, done = self._add(name, source=source).idx, self._add(f"{name} (end)", source=source).idx
        self._plan.nodes[entry].ends_at = done
        members: list[int] = []
        self._prefix = f"{name}/"
        try:
            yield Part(entry, done, members)
        finally:
            self._prefix = outer
        members += range(entry, len(self._plan.nodes))
        if retried:
            self._rerun(members, "retry")

    def edge(self, source: Part, target: Part) -> None:
        """`target` always follows `source`. Several edges and branches from one part run in parallel."""
        self._wiring.always(source.exit, target.entry)

    def branch(
        self, source: Part, targets: Iterable[Part], *, together: bool = False, copies: bool = False
    ) -> None:
        """One of `targets` follows `source`, or none. With `together`, several can, in parallel.

        With `copies`, each target can also run several times at once, as with LangGraph's `Send`.
        """
        targets = list(targets)
        self._wiring.choose(source.exit, [target.entry for target in targets], together=together)
        for target in targets if copies else ():
            for idx in target.members:
                node = self._plan.nodes[idx]
                node.copies = node.copies or self._plan.nodes[target.entry].name

    def unknown_branch(self, source: Part, candidates: Iterable[Part], reason: str) -> None:
        """A router whose targets cannot be known. Pass every part of its graph as `candidates`.

        It is listed as unknown, and taken to lead to the candidates that nothing else leads to.
        """
        self._wiring.guesses.append((source.exit, [part.entry for part in candidates]))
        self._plan.unknowns.append(Unknown(source.entry, "targets", reason))

    def join(self, sources: Iterable[Part], target: Part) -> None:
        """`target` follows once all of `sources` have run. Plain edges into one part are alternatives."""
        self._wiring.join([source.exit for source in sources], target.entry)

    def handoff(self, agent: Part, target: Part) -> None:
        """Instead of calling a tool or finishing, `agent` may pass control to `target`."""
        self._wiring.may(agent.entry, target.entry)

    def delegate(self, agent: Part, target: Part) -> None:
        """`agent` may call `target` like a tool, and then gets control back."""
        self._wiring.may(agent.entry, target.entry)
        self._wiring.returns(target.exit, agent.entry)

    def unknown(self, part: Part | None, what: Literal["access", "calls"], reason: str) -> None:
        """Say what could not be seen in a part, or in the whole app.

        "access": what its code reads and writes. "calls": which tools it has, as with an MCP server.
        """
        self._plan.unknowns.append(Unknown(part.entry if part else None, what, reason))

    def is_ruled(self, tool: str) -> bool:
        """Whether the app's rule file declares this tool or names it in a rule."""
        rules = rules_in(self._plan.rules or settings().rules)
        said = rules and rules.tool(tool)
        return bool(said and (said.gated or said.options.reads))

    def build(self) -> Plan:
        """The finished plan. Call it once."""
        self._wiring.finish()
        return self._plan

    def _add(self, name: str, **fields: Any) -> PlanNode:
        return self._wiring.add(name, **fields)

    def _part(self, idx: int) -> Part:
        return Part(idx, idx, [idx])

    def _tool(self, tool: PlanTool, owner: PlanNode) -> PlanNode:
        declared = tool.declaration
        written = Source(declared.file, declared.line) if declared and declared.file else None
        source = tool.source or written or owner.source
        node = self._add(tool.name, kind="tool_call", agent=owner.agent, source=source)
        node.arguments, node.hosted = arguments_of(tool.takes), tool.hosted
        if declared is None:
            node.effect = tool.effect or self._effects.of_tool(tool.name)
            guess = f"its name suggests a {node.effect}" if node.effect else "it may be a write"
            self._plan.unknowns.append(Unknown(node.idx, "access", f"it has no @reads or @writes; {guess}"))
        elif declared.effect == "read":
            node.effect = "read"
            node.reads = (Read(declared.resource, volatile=declared.volatile, untrusted=declared.untrusted),)
        else:
            node.effect, node.writes, node.scope = "write", (declared.resource,), declared.scope
            node.relies_on, node.checks = tuple(declared.relies_on), tuple(declared.checks)
            node.has_policy, node.key, node.review = declared.has_policy, declared.key, declared.review
        if tool.approval:
            node.review = "always"
        return node

    def _read(self, read: str | Read) -> Read:
        if isinstance(read, str):
            read = Read(read, volatile=not read.startswith(STATE))
        return replace(read, id=self._resource(read.id))

    def _resource(self, resource: str) -> str:
        return self._plan.state_key(resource, self._prefix)

    def _rerun(self, members: Iterable[int], cause: Rerun) -> None:
        for idx in members:
            node = self._plan.nodes[idx]
            node.reruns = tuple(dict.fromkeys((*node.reruns, cause)))
