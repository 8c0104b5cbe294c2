"""Runs and steps while they are open. No method here raises: a failure warns and marks the run incomplete."""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from contextvars import ContextVar
from itertools import count
from typing import TYPE_CHECKING, Any

from auditcore._capture.call_site import CallSite, Pause
from auditcore._capture.places import Place
from auditcore._capture.run_state import RunState
from auditcore._capture.steps import StepRecord
from auditcore._capture.turns import ToolRequest, Turn, TurnQuery
from auditcore._log.events import Draft, Kind
from auditcore._log.log import Log, Survey
from auditcore._log.outbox import Entry
from auditcore._log.payloads import Context, StepTaken
from auditcore._model.errors import InputError
from auditcore._model.trace import Step, Trace

if TYPE_CHECKING:
    from auditcore._capture.notes import Notes
    from auditcore._rules.ruleset import Rules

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


def rules_in(file: str | None) -> "Rules | None":
    """The rules in force. Raises InputError if the file has never been good."""
    if file is None:
        return None
    from auditcore._capture.notes import watcher  # Only a program with rules pays for loading them.

    return watcher(file).current()


def add_locator(locate: Callable[[], "Scope | None"]) -> None:
    """Let `current` ask a framework's own context, where its hooks cannot wrap the code in `active()`."""
    if locate not in _locators:
        _locators.append(locate)


class Scope:
    """An open run or step: something that steps can begin inside."""

    def __init__(
        self, run: RunState, parent: "Scope | None", site: str | None, shared_site: str | None
    ) -> None:
        self.ended = False
        self.conversation: str | None = parent.conversation if parent else None
        self.labels: Mapping[str, str] = parent.labels if parent else {}
        self._run = run
        self._parent = parent
        self._birth = next(_births)
        self._pause: Pause | None = parent._pause if parent else None
        self._rules_file: str | None = parent._rules_file if parent else None
        self._fallback: str | None = parent._fallback if parent else None
        self._in_a_call: bool = parent._in_a_call if parent else False
        self._agent: str = parent._agent if parent else "agent"
        self._step_id: str | None = None
        self._frontier: dict[str, None] = {}
        """The finished children that no later child has followed yet."""
        self._place: Place = Place(parent._place if parent else None, site, shared_site)

    @property
    def run_id(self) -> str:
        return self._run.id

    @property
    def earlier(self) -> Trace | None:
        """For a resumed run: what was recorded before. Its steps serve in `depends_on` and `after`."""
        return self._run.recorded_earlier()

    @property
    def has_fallen_back(self) -> bool:
        """Whether a rule with `else: fallback` has refused a call of this run, also before a pause."""
        return self._run.has_fallen_back

    @contextmanager
    def active(self) -> Iterator[None]:
        """Make this the scope of the decorated functions that are called in the block."""
        token = _active.set(self)
        try:
            yield
        finally:
            _active.reset(token)

    def observing(self) -> AbstractContextManager[None]:
        """For an adapter's own recording code: an exception in it warns and marks the run incomplete."""
        return self._run.journal.observing()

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
        step = OpenStep(self, kind, name, agent, site, shared_site, function)
        try:
            step._open(args, call_id, turn, after, attrs)
        except Exception as error:
            self._run.journal.lose(error)
            step._place.failure = error if call_id or turn else None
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
            self._run.journal.add(
                lambda log: Draft(Kind.CONTEXT, self.run_id, Context(system=log.scrub(text)).content)
            )

    def flush(self) -> None:
        """Store the steps that are held back for a batch. For hooks that may not hear of the run's end."""
        self._run.journal.store()

    async def stored(self) -> None:
        """On an event loop, where nothing waits for the store: await this before a run returns or pauses."""
        with self.observing():
            await self._run.journal.stored(last_chance=True)

    def is_ruled(self, tool: str) -> bool:
        """Whether a tool with no decorator needs `by_rules`: the rule file names it, or cannot be read."""
        try:
            said = (rules := rules_in(self._rules_file)) and rules.tool(tool)
        except InputError:
            return True
        return bool(said and (said.gated or said.options.reads))

    def _notes(self) -> "Notes | None":
        """None if no rule looks back, or the rule file is broken: the gate says so."""
        with suppress(InputError):
            if rules := rules_in(self._rules_file):
                from auditcore._capture.notes import Notes

                notes = Notes(self._run.journal.log, rules, self._conversation_key())
                return notes if notes.are_needed else None
        return None

    def rewind(self) -> None:
        """Say that the work in this step is about to be tried again, so that its calls repeat their keys.

        It is for a step that shares an enclosing `site`. One with a site of its own is simply begun again.
        """
        self._place.rewind()

    def _conversation_key(self) -> str:
        return self.conversation or self.run_id

    def _id_of(self, step: "OpenStep | Step") -> str | None:
        if isinstance(step, OpenStep):
            return step._step_id if step._run.id == self._run.id else None
        return self.earlier.attrs["step_ids"][step.idx] if self.earlier else None


class OpenStep(Scope):
    """A step that has begun and not yet ended. Other steps can begin inside it."""

    def __init__(
        self,
        parent: Scope,
        kind: str,
        name: str | None,
        agent: str | None,
        site: str | None,
        shared_site: str | None,
        function: object,
    ) -> None:
        super().__init__(parent._run, parent, site, shared_site)
        self._record = StepRecord(self._run.journal, kind, name, function)
        self._step_id, self._agent = self._record.id, agent or self._agent
        self._began = Entry(position=0)
        self._follows_turn = False
        self._in_a_call |= kind == "tool_call"

    def _open(
        self,
        args: Any,
        call_id: str | None,
        turn: "OpenStep | None",
        after: "Iterable[OpenStep | Step] | None",
        attrs: Mapping[str, Any] | None,
    ) -> None:
        parent, run, taken, place = self._parent, self._run, self._record.taken, self._place
        assert parent
        log = run.journal.log
        taken.args, taken.attrs = log.conceal(args), log.conceal(attrs)
        taken.parent, taken.call_id, place.call_id = parent._step_id, call_id, call_id
        if self._rules_file and taken.kind == "tool_call":
            self._record.arguments, run.open_calls[self._record] = args, None
        if taken.kind == "decision":
            self._began = run.journal.mark()
        if turn:
            place.turn = Turn(turn.run_id, turn._record.id, turn._began, turn._record.taken.model)
        elif call_id:
            place.turn = run.turns.find(
                log, self._conversation_key(), ToolRequest(call_id, taken.name or "", args)
            )
        before = list(parent._frontier) if after is None else list(filter(None, map(self._id_of, after)))
        taken.after = before or ([parent._step_id] if parent._step_id else None if run.resumed else [])
        self._follows_turn = after is None
        self._link_to(place.turn, taken)

    @property
    def notice(self) -> str:
        """What the model must be told beside this tool call's result: that a reviewer changed the call."""
        return " ".join(self._place.notices)

    def _hand_over(self) -> CallSite:
        return CallSite(
            self._run,
            self._place,
            self._record,
            self.conversation,
            self.labels,
            self._pause,
            self._rules_file,
            self._fallback,
        )

    def _link_to(self, turn: Turn | TurnQuery | None, taken: StepTaken) -> None:
        if isinstance(turn, Turn) and turn.run == self.run_id:
            taken.turn, taken.after = turn.step, [turn.step] if self._follows_turn else taken.after

    def decided_now(self) -> None:
        """For a tool call from a model that is out of sight: it has seen only what was recorded so far."""
        with self.observing():
            self._place.turn = Turn("", self._record.id, self._run.journal.mark(), None)

    def runs_when_asked_again(self) -> None:
        """For a tool call that no worker can run: if it is held, the model is told to call again."""
        self._place.runs_when_asked_again = True

    def depends_on(
        self, source: "OpenStep | Step", resource: str | None = None, grade: str = "observed"
    ) -> None:
        """Record that this step rests on an earlier one."""
        with self.observing():
            if source is not self and (step_id := self._id_of(source)):
                self._record.rests_on(step_id, resource, grade)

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
        parent, run, record = self._parent, self._run, self._record
        assert parent
        with run.mutex:
            if self.ended:
                return
            self.ended = True
            for followed in record.taken.after or ():
                parent._frontier.pop(followed, None)
            parent._frontier[record.id] = None

        if record.taken.status is None:
            record.report(result, error, status)
        elif error is not None and (record.taken.effect, record.taken.status) == ("read", "ok"):
            attrs = {
                **(attrs or {}),
                "failed": True,
            }  # It returned, but with its framework's mark of an error.
        with self.observing():
            if attrs:
                extra = {name: run.journal.log.conceal(value) for name, value in attrs.items()}
                record.taken.attrs = {**(record.taken.attrs or {}), **extra}
            is_users = self._agent in ("user", "agent") and not self._in_a_call
            if (notes := self._notes()) and (tags := record.notes(notes, is_users=is_users)):
                record.taken.notes = tags
        record.arguments = record.result = None

        def entry(log: Log) -> Entry:
            if record.number >= (limit := log.identity.settings.max_steps):
                raise InputError(f"the run has more than {limit:,} steps (the max_steps setting)")
            taken = record.taken
            record.touches(reads=reads, writes=writes)
            taken.name, taken.agent = taken.name and log.scrub(taken.name), log.scrub(self._agent)
            taken.model, taken.cost_usd, taken.ended_at = model, cost_usd, time.time()
            taken.tokens_in, taken.tokens_out, taken.tokens_cached = tokens_in, tokens_out, tokens_cached
            if dependencies := record.dependencies():
                taken.deps = dependencies
            return self._entry(log, calls)

        # A turn's calls may be dispatched by another process. Other steps can wait for the next batch.
        soon = bool(calls or record.taken.notes)
        run.journal.add(entry, soon=soon, is_input=soon or record.taken.kind == "message")
        run.open_calls.pop(record, None)

    def _entry(self, log: Log, calls: Sequence[ToolRequest]) -> Entry:
        taken = StepTaken.of({name: v for name, v in self._record.taken.content.items() if v is not None})
        draft = Draft(Kind.STEP, self.run_id, taken.content, step=self._step_id)
        turn = self._place.turn
        if calls:
            taken.calls = [{"id": c.id, "name": c.name, "args": log.conceal(c.args)} for c in calls]
            asking = Turn(self.run_id, self._record.id, self._began, taken.model)
            draft.keys = self._run.turns.note(log, self._conversation_key(), asking, calls)

        def complete(survey: Survey, _: object) -> None:
            if calls:
                taken.seen_upto = self._began.position or 0
            with self.observing():
                self._link_to(turn.answer(survey) if isinstance(turn, TurnQuery) else turn, taken)

        if isinstance(turn, TurnQuery):
            return Entry(draft, turn.wanted, self._began, complete)
        return Entry(draft, after=self._began, complete=complete) if calls or turn else Entry(draft)
