"""Opening and ending runs."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from types import TracebackType
from typing import Any

from auditcore._capture.call_site import Pause
from auditcore._capture.run_state import RunState
from auditcore._capture.scopes import OpenStep, Scope, current
from auditcore._capture.streaming import follow_generators, stop_following
from auditcore._log.events import Draft, Kind
from auditcore._log.index import term
from auditcore._log.log import Log, Survey, Wanted, new_id
from auditcore._log.opening import current_log
from auditcore._log.outbox import Entry, settle
from auditcore._log.payloads import Context, Labelled, RunEnded, RunStarted
from auditcore._log.reading.traces import read_trace
from auditcore._log.redaction import REDACTED_MARK
from auditcore._model.errors import AuditError, describe
from auditcore._model.settings import StrPath
from auditcore._model.threads import make_way
from auditcore._model.trace import Trace

on_run_ended: list[Callable[[Log, str], None]] = []
"""Each is called with the log and the run's id, once the run's end is stored."""


class Run(Scope):
    """An open run. `open_run` makes one for an adapter, and `capture` for plain Python."""

    def __init__(self, run: RunState, parent: OpenStep | None, shared_site: str | None = None) -> None:
        super().__init__(run, parent, None if parent else run.id, shared_site)
        self._step_id = parent._step_id if parent else None

    def end(
        self, output: Any = None, *, error: BaseException | str | None = None, paused: bool = False
    ) -> None:
        """Other processes can read the run once this returns, or on an event loop, `stored`. It ends once."""
        if self.ended:
            return
        self.ended = True
        journal = self._run.journal
        if isinstance(self._parent, OpenStep):
            self._parent.finish(output, error=error, status="held" if paused else None)
            journal.store()
            return

        def entry(log: Log) -> Entry:
            text = describe(error) if isinstance(error, BaseException) else error
            end = RunEnded(status="ok", output=log.conceal(output), error=text and log.scrub(text))
            end.status = (
                "incomplete" if journal.lost else "paused" if paused else "ok" if text is None else "error"
            )
            return Entry(Draft(Kind.RUN_ENDED, self.run_id, end.content), stored=self._announce)

        journal.add(entry)
        journal.store(last_chance=True)

    def _announce(self) -> None:
        with self.observing():
            for listener in list(on_run_ended):
                listener(self._run.journal.log, self.run_id)


def open_run(
    name: str,
    *,
    conversation: object = None,
    labels: Mapping[str, object] | None = None,
    input: Any = None,
    task: str | None = None,
    framework: str | None = None,
    resume: str | Trace | None = None,
    pause: Pause | None = None,
    nest: bool = True,
    shared_site: str | None = None,
    rules: str | None = None,
    fallback: str | None = None,
) -> Run:
    """Start a run, or with `resume` go on with an earlier one. It never raises.

    Given an id, it reads that run from the store. On an event loop, give the Trace, fetched in a thread.

    Inside an open run, and unless `nest` is false, it is a node of that run: a nested agent.
    The gate calls `pause(review)`, with no lock held, when a write needs a person. That may raise the
    framework's own pause; return true to have the gate look at the queue again; or return false to refuse.
    `shared_site` is as for `Scope.begin`. `rules` is what `rule_file` gave; by default, the `rules` setting.
    `fallback` names the model that the adapter asks once the run `has_fallen_back`.
    """
    outer = current() if nest else None
    state = outer._run if outer else RunState(resume.id if isinstance(resume, Trace) else resume or new_id())
    if isinstance(resume, Trace) and not outer:
        state.earlier = resume
    state.resumed = state.resumed or bool(resume and not outer)
    run = Run(state, outer.begin("node", name, input, agent=name) if outer else None, shared_site)
    run._pause, run._agent = pause or run._pause, name
    run._rules_file, run._fallback = rules or run._rules_file, fallback or run._fallback
    with run.observing():
        run.conversation = run.conversation if conversation is None else str(conversation)
        if resume and not outer and (earlier := run.earlier):
            run.labels = {k: v for k, v in earlier.labels.items() if REDACTED_MARK not in v}
            state.has_fallen_back = "fallback" in earlier.attrs
        run.labels = {**run.labels, **{str(k): str(v) for k, v in (labels or {}).items() if v is not None}}

    with run.observing():
        run._rules_file = run._rules_file or state.journal.log.identity.settings.rules

    def draft(log: Log) -> Draft | Entry:
        conversation, labels = (
            run.conversation and log.scrub(run.conversation),
            log.identity.redactor.labels(run.labels),
        )
        if outer:
            return Draft(Kind.CONTEXT, state.id, Context(conversation=conversation, labels=labels).content)
        start = RunStarted(conversation=conversation, labels=labels, name=log.scrub(name), task=task)
        start.framework, start.input, start.continues = framework, log.conceal(input), False
        started = Draft(Kind.RUN_STARTED, state.id, start.content)
        if not resume and (notes := run._notes()):
            start.notes = [notes.kept_from_the_start()]
        if resume or conversation is None:
            return started
        earlier = Wanted(term("conversation", conversation), 0)

        def complete(survey: Survey, ahead: Sequence[Draft]) -> None:
            named = (Labelled.of(other.content).conversation for other in ahead)
            start.continues = bool(survey.newest[earlier.term]) or conversation in named
            if start.continues and start.notes:
                del start.notes

        return Entry(started, [earlier], complete=complete)

    if not outer or (run.conversation, run.labels) != (outer.conversation, outer.labels):
        state.journal.add(draft)
    return run


@contextmanager
def added_to(
    run_id: str, conversation: str | None, labels: Mapping[str, str], tool: str, rules: str | None
) -> Iterator[None]:
    """One more tool call in an earlier run, made from the queue. A paused or failed run stays so."""
    state = RunState(run_id)
    state.resumed = True
    run = Run(state, None)
    run.conversation, run.labels, run._rules_file = conversation, labels, rules
    step = run.begin("tool_call", tool, agent="review", attrs={"from_queue": True})
    try:
        with step.active():
            yield
    finally:
        step.finish()
        run.ended = True
        state.journal.add(lambda _: Entry(stored=run._announce))
        state.journal.store(last_chance=True)


def latest_run(conversation: object) -> Trace | None:
    """A conversation's latest run, for an adapter to see whether it is one to resume. It never raises."""
    with suppress(AuditError):
        log = current_log()
        settle()
        for event in (
            () if conversation is None else log.newest(term("conversation", log.scrub(str(conversation))))
        ):
            if event.kind in (Kind.RUN_STARTED, Kind.CONTEXT):
                return read_trace(log, event.run)
    return None


class capture:
    """Open a run for the decorated functions and instrumented apps in a `with` or `async with` block."""

    def __init__(
        self,
        name: str,
        conversation: object = None,
        *,
        labels: Mapping[str, object] | None = None,
        task: str | None = None,
        rules: StrPath | None = None,
    ) -> None:
        self._options: dict[str, Any] = {
            "name": name,
            "conversation": conversation,
            "labels": labels,
            "task": task,
            "rules": None if rules is None else str(Path(rules).absolute()),
        }
        self._run: Run | None = None
        self._activation: AbstractContextManager[None] | None = None

    @property
    def id(self) -> str:
        """The run's id, as `auditcore show --run` takes it."""
        return self._opened().run_id

    @property
    def trace(self) -> Trace:
        """The run as the log has it now."""
        journal = self._opened()._run.journal
        journal.flush()
        return read_trace(journal.log, self.id)

    def _opened(self) -> Run:
        if self._run is None:
            raise AuditError("this capture has not begun: use it in a `with` block")
        return self._run

    def __enter__(self) -> "capture":
        self._run = open_run(**self._options, nest=False)
        self._activation = self._run.active()
        self._activation.__enter__()
        follow_generators(self._run)
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        assert self._activation
        stop_following(self._opened())
        self._opened().end(error=error)
        # A generator or a fixture may leave in another context than it entered. The run has ended anyway.
        with suppress(ValueError):
            self._activation.__exit__(None, None, None)

    async def __aenter__(self) -> "capture":
        await make_way()
        return self.__enter__()

    async def __aexit__(
        self, kind: object, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self.__exit__(kind, error, traceback)
        await self._opened().stored()
