"""The framework-free half of playback: recorded answers in, the first departure out."""

import threading
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from auditcore._capture.exceptions import revived
from auditcore._capture.isolation import isolated
from auditcore._log.opening import open_log
from auditcore._log.reading.traces import find_run, read_trace
from auditcore._log.redaction import REDACTED_MARK
from auditcore._model.display import display
from auditcore._model.errors import (
    ActionBlocked,
    ActionInDoubt,
    AuditError,
    InputError,
    ReviewRequired,
    describe,
)
from auditcore._model.sameness import fingerprint
from auditcore._model.trace import Step, Trace
from auditcore._model.values import Withheld, decode, encode, find_withheld

playing: ContextVar["Recording | None"] = ContextVar("auditcore_playing", default=None)


class Departed(AuditError, RuntimeError):
    """Stops a playback that has asked for something that the recording does not have."""


@dataclass(frozen=True)
class Departure:
    """The first place where today's code does not do what the recording has, and how."""

    step: int | None
    """The idx in the recording. None when today's code goes on past its end, or differs outside any step."""
    reason: str


@dataclass(frozen=True)
class Playback:
    """What `playback` found when it ran today's code against a recorded run."""

    departure: Departure | None
    output: Any
    trace: Trace | None
    """What today's code did."""

    @property
    def matches(self) -> bool:
        """Whether today's code did what the recording has."""
        return self.departure is None


class Recording:
    """A recorded run, handed out once each to the code that plays it back."""

    def __init__(self, run: Trace | str) -> None:
        if isinstance(run, str):
            log = open_log()
            run = read_trace(log, find_run(log, run))
        self.trace = run
        self._unused = [step for step in _apps_own(run) if not _made_again(step, run)]
        self._mutex = threading.Lock()
        self._departure: Departure | None = None
        self._unusable: InputError | None = None

    def need(self, value: Any, what: str) -> Any:
        """A recorded value that playback cannot do without."""
        if withheld := find_withheld(value):
            self._unusable = self._unusable or InputError(
                f"run {self.trace.id} cannot be played back: {what} is {withheld.reason} in the log"
            )
            raise self._unusable
        return value

    def answer(self, where: Callable[[Step], bool] = lambda _: True) -> Step:
        """The next recorded model turn, of those that `where` accepts."""
        step = self._take("decision", where, "calls the model")
        self.need([step.result, step.node_attrs], f"the model's answer at step {step.idx}")
        return step

    def call(self, name: str, args: Any, call_id: str | None = None) -> Step:
        """The recorded call of a tool. With a `call_id`, the arguments are the recorded model's own."""

        def fits(step: Step) -> bool:
            return step.name == name and (step.call_id == call_id if call_id else _covers(step.args, args))

        step = self._take("tool_call", fits, f"calls {name} with {display(args, 200)}")
        self.need(step.result, f"the result of {name} at step {step.idx}")
        return step

    def error(self, step: Step) -> Exception:
        """What a recorded step raised, as its own type if this process has that loaded. None is imported."""
        name, _, text = (step.error or "").partition(": ")
        action = step.guard.action_id if step.guard else None
        if step.status == "held":
            review = step.guard and step.guard.review
            return ReviewRequired(text, review.id if review else "", action)
        if step.status in ("blocked", "undone", "duplicate"):
            in_doubt = name == ActionInDoubt.__name__
            return ActionInDoubt(text, action) if in_doubt else ActionBlocked(text, step.status, action)
        return revived(name, text) or RuntimeError(step.error)

    def depart(self, step: Step | None, reason: str) -> Departed:
        """Note a departure, and give the exception that stops the playback."""
        self._departure = self._departure or Departure(step.idx if step else None, reason)
        return Departed(reason)

    def _take(self, kind: str, fits: Callable[[Step], bool], wish: str) -> Step:
        with self._mutex:
            for place, step in enumerate(self._unused):
                if step.kind == kind and fits(step):
                    return self._unused.pop(place)
            due = next((step for step in self._unused if step.kind in ("decision", "tool_call")), None)
        recorded = f"the recording has {_label(due)}" if due else "the recording has no more calls"
        raise self.depart(due, f"today's code {wish}; {recorded}")

    def play(self, run_app: Callable[[], Any]) -> Playback:
        """Call `run_app` with a log of its own and decorated functions answered from the recording."""
        output = failure = None
        with isolated() as scratch, self._playing():
            try:
                output = run_app()
            except Exception as error:
                failure = error
        if self._unusable:
            raise self._unusable
        today = next(iter(scratch.traces()), None)
        found = [
            self._departure,
            _first_difference(self.trace, today, failed=bool(failure)) if today else None,
        ]
        departure = min(filter(None, found), key=lambda d: (d.step is None, d.step), default=None)
        if failure and not departure and self.trace.status != "error":
            departure = Departure(None, f"today's code raises {describe(failure)}")
        return Playback(departure, output, today)

    @contextmanager
    def _playing(self) -> Iterator[None]:
        token = playing.set(self)
        try:
            yield
        finally:
            playing.reset(token)


def _apps_own(trace: Trace) -> list[Step]:
    """Without what was run from the review queue afterwards."""
    inside: set[int] = set()
    for step in trace.steps:
        if step.node_attrs.get("from_queue") or step.parent in inside:
            inside.add(step.idx)
    return [step for step in trace.steps if step.idx not in inside]


def _made_again(step: Step, run: Trace) -> bool:
    """A call that paused the run was made again on the resume, and that one has the result."""
    if step.status != "held":
        return False
    for later in _apps_own(run):
        if later.idx <= step.idx or _identity(later) != _identity(step) or later.turn != step.turn:
            continue
        if later.call_id == step.call_id and (step.call_id or _covers(step.args, later.args)):
            return True
    return False


def _covers(recorded: Any, today: Any) -> bool:
    """Equal, except that defaults may have been filled in, and that a redacted value could be anything."""
    if isinstance(recorded, Withheld):
        return True
    if isinstance(recorded, dict) and isinstance(today := decode(encode(today)), dict):
        return all(name in recorded and _covers(recorded[name], value) for name, value in today.items())
    return bool(find_withheld(recorded)) or fingerprint(encode(recorded)) == fingerprint(encode(today))


def _identity(step: Step) -> tuple[str, str | None]:
    return step.kind, None if step.kind == "decision" else step.name


def _label(step: Step) -> str:
    if step.kind == "tool_call":
        return f"a call of {step.name} with {display(step.args, 200)}"
    return {"decision": "a model turn", "message": "a message"}.get(step.kind, f"the node {step.name}")


def _compared(trace: Trace) -> list[Step]:
    """Steps inside a tool call are left out: playback does not enter it."""
    inside: set[int] = set()
    for step in trace.steps:
        if step.parent is not None and (
            step.parent in inside or trace.steps[step.parent].kind == "tool_call"
        ):
            inside.add(step.idx)
    return [s for s in _apps_own(trace) if s.idx not in inside and s.kind != "message" and s.status != "held"]


def _first_difference(recorded: Trace, today: Trace, *, failed: bool) -> Departure | None:
    """Steps are counted and not aligned, since parallel ones start in any order."""
    then, now = _compared(recorded), _compared(today)
    if today.system and _unredacted(recorded.system) and not _within(today.system, recorded.system):
        first_turn = next((step.idx for step in then if step.kind == "decision"), None)
        return Departure(first_turn, "the system prompt differs from the recorded one")
    left = Counter(map(_identity, now))
    for step in then:
        if not left[_identity(step)]:
            return Departure(step.idx, f"the recording has {_label(step)}, which today's code does not reach")
        left[_identity(step)] -= 1
    for step in now:
        if left[_identity(step)]:
            return Departure(None, f"today's code has {_label(step)}, which the recording does not")
    if not failed and not _covers(recorded.final_output, today.final_output):
        was, is_now = display(recorded.final_output, 200), display(today.final_output, 200)
        return Departure(then[-1].idx if then else None, f"the output was {was}, and is now {is_now}")
    return None


def _unredacted(prompt: str | None) -> bool:
    return REDACTED_MARK not in (prompt or "")


def _within(today: str, recorded: str | None) -> bool:
    return all(part in (recorded or "") for part in today.split("\n\n"))
