"""A decorated function's view of the run around it: its step, its model turn, and its place among repeats."""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from inspect import unwrap
from itertools import count, takewhile
from typing import Any

from auditcore._capture.journal import Journal
from auditcore._capture.run import capture
from auditcore._capture.scopes import OpenStep, Scope, current
from auditcore._model.guarded import Review
from auditcore._model.trace import Effect


class CallSite:
    def __init__(self, step: OpenStep) -> None:
        self._step = step
        self.alone = False
        """No run was open, so the call is a run of its own."""
        self.journal: Journal = step._run.journal
        self.run = step.run_id
        self.step = step._step_id or ""
        self.name: str = step._content["name"]
        self.conversation = step.conversation
        self.conversation_key = step._conversation_key()
        self.labels = step.labels
        bodies = (s for s in step._lineage() if s is not step and isinstance(s, OpenStep) and s._is_write)
        self.audiences = [*(f"{self.run}/{body._step_id}" for body in bodies), self.conversation_key]
        """Who sees a read made here, innermost first. One inside a write's body is for that body alone."""
        self._sharing = next((scope for scope in step._lineage() if scope._shared_site), None)

    @property
    def needs_its_turn(self) -> bool:
        return any(scope._turn_query for scope in self._step._lineage())

    def find_its_turn(self) -> None:
        """Ask the store for a turn that this process did not see. Raises if it cannot say."""
        for scope in self._step._lineage():
            if isinstance(scope, OpenStep) and (query := scope._turn_query):
                self.journal.flush_inputs()
                scope._decided_in(query.answer(self.journal.log.survey(query.wanted)))

    @property
    def _deciding(self) -> Scope | None:
        return next((scope for scope in self._step._lineage() if scope._turn), None)

    @property
    def _attempt(self) -> Scope:
        return next(scope for scope in self._step._lineage() if scope._site)

    @property
    def model_decides(self) -> bool:
        return self._deciding is not None

    @property
    def turn(self) -> str | None:
        """The step id of the model turn that decided on this call."""
        return self._deciding._turn.step if self._deciding and self._deciding._turn else None

    @property
    def site(self) -> str:
        """The unit of work that a retry would run again. Raises if the log could not say which it is."""
        for scope in self._step._lineage():
            if scope._failure:
                raise scope._failure
        return self._attempt._site or ""

    def seen_upto(self, resource: str) -> int | None:
        """The last event that whoever decided on this call can have seen. None: everything so far."""
        deciding = self._deciding
        if deciding is None or deciding._turn is None or resource in deciding._read_inside:
            return None
        return deciding._turn.began.position or 0

    def note_read(self, resource: str) -> None:
        """Code that reads and then writes inside one tool call has seen the value, whatever the model had."""
        for scope in self._step._lineage():
            if isinstance(scope, OpenStep) and scope._is_write:
                return
            if scope._turn or scope._turn_query:
                scope._read_inside.add(resource)

    def take_ordinal(self, call: str) -> int:
        """The lowest number that no equal call of this attempt holds."""
        attempt = self._attempt
        with self._step._run.mutex:
            taken = attempt._ordinals.setdefault(call, set())
            ordinal = next(number for number in count() if number not in taken)
            taken.add(ordinal)
            for scope in takewhile(lambda scope: scope is not attempt, self._step._lineage()):
                scope._took[self.step] = taken, ordinal
            return ordinal

    def free_ordinal(self, call: str, ordinal: int) -> None:
        """The call did not succeed, so the next equal one is a retry of it and not a second call."""
        self._attempt._ordinals[call].discard(ordinal)
        for scope in self._step._lineage():
            scope._took.pop(self.step, None)

    def take_shared_ordinal(self, call: str, key: str) -> str | None:
        """The shared site around this call, and its number among equal calls there, which a retry keeps."""
        if (scope := self._sharing) is None:
            return None
        with self._step._run.mutex:
            taken = scope._shared_ordinals.setdefault(call, {})
            if key not in taken:
                used = set(taken.values())
                taken[key] = next(number for number in count() if number not in used)
            return f"{scope._shared_site}/{taken[key]}"

    def free_shared_ordinal(self, call: str, key: str) -> None:
        if self._sharing:
            with self._step._run.mutex:
                self._sharing._shared_ordinals[call].pop(key, None)

    def touches(self, *, reads: Iterable[str] = (), writes: Iterable[str] = ()) -> None:
        with self._step.observing():
            self._step._touch(self.journal.log, "reads", reads)
            self._step._touch(self.journal.log, "writes", writes)

    def rests_on(self, run: str, step: str, resource: str) -> None:
        if run == self.run:
            self._step._rests_on(step, resource)

    def dependencies(self) -> list[list[str | None]]:
        return self._step._stored_deps(self.journal.log)

    def step_back(self) -> None:
        """Leave the open tool call unclaimed, for the body that is yet to run."""
        self._step._claimed = False

    def report(
        self, result: Any = None, error: BaseException | str | None = None, status: str | None = None
    ) -> None:
        with self._step.observing():
            self._step._report(self.journal.log, result, error, status)

    def pause(self, review: Review) -> bool:
        pause = self._step._pause
        return bool(pause and pause(review))


@contextmanager
def call_site(name: str, function: Any, effect: Effect, arguments: Mapping[str, Any]) -> Iterator[CallSite]:
    """The open tool call if this function is its body; else a step of its own, finished with the block.

    With no run open, the call is a run of its own.
    """
    if (scope := current()) is None:
        with capture(name), call_site(name, function, effect, arguments) as site:
            site.alone = True
            yield site
        return
    own = not (isinstance(scope, OpenStep) and _is_body_of(scope, name, function))
    step = scope.begin("tool_call", name) if own else scope
    assert isinstance(step, OpenStep)
    step._declare(effect, arguments)
    site = CallSite(step)
    try:
        with step.active():
            yield site
    except BaseException as error:
        if "status" not in step._content:
            site.report(error=error)
        raise
    finally:
        if own:
            step.finish()


def _is_body_of(step: OpenStep, name: str, function: Any) -> bool:
    if step._claimed or step._content["kind"] != "tool_call":
        return False
    if function and callable(step._function) and unwrap(step._function) is unwrap(function):
        return True
    return _letters(step._content["name"] or "") == _letters(name)


def _letters(name: str) -> str:
    return re.sub(r"[\W_]", "", name).lower()
