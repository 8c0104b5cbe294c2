"""Runs and steps while they are open. No method here raises: a failure warns and marks the run incomplete."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import count
from typing import Any

from auditcore._capture.journal import Journal
from auditcore._capture.turns import ToolRequest, Turn, TurnQuery, Turns
from auditcore._log.events import Draft, Kind
from auditcore._log.log import Log, Survey
from auditcore._log.outbox import Entry, settle
from auditcore._log.reading.traces import read_trace
from auditcore._model.errors import InputError, Refusal, describe
from auditcore._model.guarded import Review
from auditcore._model.trace import Effect, Step, Trace

Pause = Callable[[Review], bool]

_active: ContextVar["Scope | None"] = ContextVar("auditcore_scope", default=None)
_locators: list[Callable[[], "Scope | None"]] = []
_births = count()


def current() -> "Scope | None":
    """The innermost run or step that is open around the calling code."""
    innermost = None
    for scope in (_active.get(), *(locate() for locate in _locators)):
        while scope and scope.ended:
            scope = scope._parent
        if scope and (innermost is None or scope._birth > innermost._birth):
            innermost = scope
    return innermost


def add_locator(locate: Callable[[], "Scope | None"]) -> None:
    """Let `current` ask a framework's own context, where its hooks cannot wrap the code in `active()`."""
    if locate not in _locators:
        _locators.append(locate)


class RunState:
    """What all the scopes of one run share."""

    def __init__(self, run_id: str) -> None:
        self.id = run_id
        self.journal = Journal()
        self.turns = Turns()
        self.mutex = threading.Lock()
        self.prompts: set[str] = set()
        self.resumed = False
        self.earlier: Trace | None = None


class Scope:
    """An open run or step: something that steps can begin inside."""

    def __init__(self, run: RunState, parent: "Scope | None", site: str | None) -> None:
        self.ended = False
        self.conversation: str | None = parent.conversation if parent else None
        self.labels: Mapping[str, str] = parent.labels if parent else {}
        self._run = run
        self._parent = parent
        self._birth = next(_births)
        self._pause: Pause | None = parent._pause if parent else None
        self._agent: str = parent._agent if parent else "agent"
        self._step_id: str | None = None
        self._frontier: list[str] = []
        """The finished children that no later child has followed yet."""
        self._site = site
        self._ordinals: dict[str, set[int]] = {}
        self._shared_site: str | None = None
        self._shared_ordinals: dict[str, dict[str, int]] = {}
        self._took: dict[str, tuple[set[int], int]] = {}
        """The ordinals of an enclosing site that calls inside this scope hold, by step."""
        self._turn: Turn | None = None
        self._turn_query: TurnQuery | None = None
        self._read_inside: set[str] = set()
        self._failure: Exception | None = None
        """Why this call's turn could not be found. The gate refuses it: its key is not known."""

    @property
    def run_id(self) -> str:
        return self._run.id

    @property
    def earlier(self) -> Trace | None:
        """For a resumed run: what was recorded before. Its steps serve in `depends_on` and `after`."""
        run = self._run
        if run.resumed and run.earlier is None:
            with self.observing():
                settle()
                run.earlier = read_trace(run.journal.log, run.id)
        return run.earlier

    @contextmanager
    def active(self) -> Iterator[None]:
        """Make this the scope of the decorated functions that are called in the block."""
        token = _active.set(self)
        try:
            yield
        finally:
            _active.reset(token)

    @contextmanager
    def observing(self) -> Iterator[None]:
        """For an adapter's own recording code: an exception in it warns and marks the run incomplete."""
        try:
            yield
        except Exception as error:
            self._run.journal.lose(error)

    def begin(
        self,
        kind: str,
        name: str | None = None,
        args: Any = None,
        *,
        agent: str | None = None,
        call_id: str | None = None,
        turn: "OpenStep | None" = None,
        function: object = None,
        site: str | None = None,
        shared_site: str | None = None,
        after: "Iterable[OpenStep | Step] | None" = None,
        attrs: Mapping[str, Any] | None = None,
    ) -> "OpenStep":
        """Open a step inside this one. Begin a `decision` before the model is called.

        For a tool call, `turn` is the decision that asked for it; without it, that is found by `call_id`.
        `function` is the tool's body: if it is decorated, or has the tool's name, it reports on this step
        and not on a child. `site` names a unit of work that the framework may run again, and makes this
        step one attempt at it; a call with a `call_id` is a site already. `after` are the steps that handed
        control to this one; by default, its turn, or the siblings that have just finished.

        `shared_site` is a name that rival attempts at the same work have in common although their sites
        differ, such as the pause that two resumes both go on from. Equal writes in them run once.
        """
        step = OpenStep(self, kind, name, agent, site, function)
        step._shared_site = shared_site
        try:
            step._open(args, call_id, turn, after, attrs)
        except Exception as error:
            self._run.journal.lose(error)
            step._failure = error if call_id or turn else None
        return step

    def message(self, text: Any, *, agent: str = "user") -> "OpenStep":
        """Record a message from a user."""
        step = self.begin("message", agent=agent)
        step.finish(text)
        return step

    def system(self, text: str) -> None:
        """Record a system prompt. Each different one is kept once."""
        if text and text not in self._run.prompts:
            self._run.prompts.add(text)
            self._run.journal.add(lambda log: Draft(Kind.CONTEXT, self.run_id, {"system": log.scrub(text)}))

    def flush(self) -> None:
        """Store the steps that are held back for a batch. For hooks that may not hear of the run's end."""
        self._run.journal.store()

    async def stored(self) -> None:
        """On an event loop, where nothing waits for the store: await this before a run returns or pauses."""
        with self.observing():
            await self._run.journal.stored(last_chance=True)

    def rewind(self) -> None:
        """Say that the work in this step is about to be tried again, so that its calls repeat their keys.

        It is for a step that shares an enclosing `site`. One with a site of its own is simply begun again.
        """
        with self._run.mutex:
            while self._took:
                _, (taken, ordinal) = self._took.popitem()
                taken.discard(ordinal)

    def _lineage(self) -> Iterator["Scope"]:
        scope: Scope | None = self
        while scope:
            yield scope
            scope = scope._parent

    def _conversation_key(self) -> str:
        return self.conversation or self.run_id

    def _id_of(self, step: "OpenStep | Step") -> str | None:
        if isinstance(step, OpenStep):
            return step._step_id if step._run.id == self._run.id else None
        return self.earlier.attrs["step_ids"][step.idx] if self.earlier else None


class OpenStep(Scope):
    def __init__(
        self,
        parent: Scope,
        kind: str,
        name: str | None,
        agent: str | None,
        site: str | None,
        function: object,
    ) -> None:
        super().__init__(parent._run, parent, site)
        self._step_id, self._number = self._run.journal.next_step()
        self._agent = agent or self._agent
        self._function = function
        self._claimed = self._follows_turn = False
        self._began = Entry(position=0)
        self._deps: list[tuple[str, str, str | None]] = []
        self._content: dict[str, Any] = {"kind": kind, "name": name, "started_at": time.time()}

    def _open(
        self,
        args: Any,
        call_id: str | None,
        turn: "OpenStep | None",
        after: "Iterable[OpenStep | Step] | None",
        attrs: Mapping[str, Any] | None,
    ) -> None:
        parent, run, content = self._parent, self._run, self._content
        assert parent
        log = run.journal.log
        content.update(
            args=log.conceal(args), attrs=log.conceal(attrs), parent=parent._step_id, call_id=call_id
        )
        if content["kind"] == "decision":
            self._began = run.journal.mark()
        found: Turn | TurnQuery | None = Turn(turn.run_id, turn._step_id or "", turn._began) if turn else None
        if call_id and not turn:
            found = run.turns.find(
                log, self._conversation_key(), ToolRequest(call_id, content["name"] or "", args)
            )
        self._follows_turn = after is None
        if isinstance(found, TurnQuery):
            self._turn_query = found
        else:
            self._decided_in(found)
        if after is not None:
            before = [step_id for step in after if (step_id := self._id_of(step))]
        else:
            before = [content["turn"]] if "turn" in content else list(parent._frontier)
        content["after"] = before or ([parent._step_id] if parent._step_id else None if run.resumed else [])

    def _decided_in(self, turn: Turn | None) -> None:
        self._turn, content = turn, self._content
        if (call_id := content["call_id"]) and not self._site:
            self._site = f"{turn.run}/{turn.step}/{call_id}" if turn else f"call/{call_id}"
        if turn and turn.run == self.run_id:
            content["turn"] = turn.step
            if self._follows_turn:
                content["after"] = [turn.step]
        self._turn_query = None

    def depends_on(
        self, source: "OpenStep | Step", resource: str | None = None, grade: str = "observed"
    ) -> None:
        with self.observing():
            if source is not self and (step_id := self._id_of(source)):
                self._rests_on(step_id, resource, grade)

    def _rests_on(self, step_id: str, resource: str | None, grade: str = "observed") -> None:
        if (step_id, grade, resource) not in self._deps:
            self._deps.append((step_id, grade, resource))

    def _stored_deps(self, log: Log) -> list[list[str | None]]:
        return [[step, grade, resource and log.scrub(resource)] for step, grade, resource in self._deps]

    def finish(
        self,
        result: Any = None,
        *,
        error: BaseException | str | None = None,
        status: str | None = None,
        model: str | None = None,
        tokens_in: int | None = None,
        tokens_out: int | None = None,
        tokens_cached: int | None = None,
        cost_usd: float | None = None,
        calls: Sequence[ToolRequest] = (),
        reads: Iterable[str] = (),
        writes: Iterable[str] = (),
        attrs: Mapping[str, Any] | None = None,
    ) -> None:
        """Record the step. Finishing twice changes nothing. What a decorated body reported is kept.

        Finish a decision, with its `calls`, before those calls begin. `tokens_in` includes cached tokens.
        """
        parent, run = self._parent, self._run
        assert parent
        with run.mutex:
            if self.ended:
                return
            self.ended = True
            followed = self._content.get("after") or ()
            parent._frontier = [*(s for s in parent._frontier if s not in followed), self._step_id or ""]

        def entry(log: Log) -> Entry:
            if self._number >= (limit := log.identity.settings.max_steps):
                raise InputError(f"the run has more than {limit:,} steps (the max_steps setting)")
            content = self._content
            if "status" not in content:
                self._report(log, result, error, status)
            content.update(
                model=model, tokens_in=tokens_in, tokens_out=tokens_out, tokens_cached=tokens_cached
            )
            content.update(cost_usd=cost_usd, ended_at=time.time(), agent=log.scrub(self._agent))
            content["name"] = content["name"] and log.scrub(content["name"])
            self._touch(log, "reads", reads)
            self._touch(log, "writes", writes)
            content["deps"] = self._stored_deps(log) or None
            if attrs:
                extra = {name: log.conceal(value) for name, value in attrs.items()}
                content["attrs"] = {**(content.get("attrs") or {}), **extra}
            names = self._ask_for(log, calls) if calls else []
            known = {name: value for name, value in content.items() if value is not None}
            query = self._turn_query

            def complete(survey: Survey, _: object) -> None:
                if calls:
                    known["seen_upto"] = self._began.position or 0
                if query:
                    with self.observing():
                        self._decided_in(query.answer(survey))
                    known.update({name: content[name] for name in ("turn", "after") if content.get(name)})

            draft = Draft(Kind.STEP, run.id, known, step=self._step_id, keys=names)
            return Entry(draft, query.wanted if query else (), self._began if calls else None, complete)

        # A turn's calls may be dispatched by another process. Other steps can wait for the next batch.
        run.journal.add(entry, soon=bool(calls), is_input=bool(calls) or self._content["kind"] == "message")

    def _report(
        self, log: Log, result: Any, error: BaseException | str | None, status: str | None = None
    ) -> None:
        failed = error.status if isinstance(error, Refusal) else "ok" if error is None else "error"
        text = describe(error) if isinstance(error, BaseException) else error
        self._content.update(
            status=status or failed, result=log.conceal(result), error=text and log.scrub(text)
        )

    def _touch(self, log: Log, how: str, resources: Iterable[str]) -> None:
        if resources:
            self._content[how] = list(
                dict.fromkeys([*self._content.get(how, ()), *map(log.scrub, resources)])
            )

    def _ask_for(self, log: Log, calls: Sequence[ToolRequest]) -> list[str]:
        self._content["seen_upto"] = 0
        self._content["calls"] = [{"id": c.id, "name": c.name, "args": log.conceal(c.args)} for c in calls]
        turn = Turn(self.run_id, self._step_id or "", self._began)
        return self._run.turns.note(log, self._conversation_key(), turn, calls)

    @property
    def _is_write(self) -> bool:
        return self._content.get("effect") == "write"

    def _declare(self, effect: Effect, arguments: Mapping[str, Any]) -> None:
        self._claimed = True
        with self.observing():
            self._content.update(effect=effect, args=self._run.journal.log.conceal(arguments))
