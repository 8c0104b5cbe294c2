"""A decorated function's view of the run around it: its step, and its place."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from inspect import unwrap
from typing import Any

from auditcore._capture.run import capture
from auditcore._capture.scopes import OpenStep, Scope, current
from auditcore._capture.steps import StepRecord
from auditcore._capture.turns import TurnQuery
from auditcore._model.trace import Effect


class CallSite:
    """All that the gate gets of a run."""

    def __init__(self, step: OpenStep) -> None:
        self.alone = False
        """No run was open, so the call is a run of its own."""
        self.journal, self.place, self.step, self.pause = (
            step._run.journal,
            step._place,
            step._record,
            step._pause,
        )
        self.run, self.conversation, self.labels = step.run_id, step.conversation, step.labels
        self.conversation_key = step._conversation_key()
        bodies = (place.body_of for place in self.place.outwards() if place is not self.place)
        self.audiences = [*filter(None, bodies), self.conversation_key]
        """Who sees a read made here, innermost first."""
        self.rules_file = step._rules_file
        self._scope = step

    def open_calls(self) -> list[StepRecord]:
        """The run's other tool calls that have begun and not ended."""
        return [record for record in list(self._scope._run.open_calls) if record is not self.step]

    def prompts(self) -> list[str]:
        """The run's system prompts. For a resumed run, it reads the store."""
        earlier = self._scope.earlier
        return [*self._scope._run.prompts, *([earlier.system] if earlier and earlier.system else [])]

    @property
    def needs_its_turn(self) -> bool:
        return any(isinstance(place.turn, TurnQuery) for place in self.place.outwards())

    def find_its_turn(self) -> None:
        """Ask the store for a turn that this process did not see. Raises if it cannot say."""
        self.journal.flush_inputs()
        for place in self.place.outwards():
            if isinstance(query := place.turn, TurnQuery):
                place.turn = query.answer(self.journal.log.survey(query.wanted))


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
    site = CallSite(step)
    site.step.declare(effect, arguments)
    if effect == "write":
        site.place.body_of = f"{site.run}/{site.step.id}"
    try:
        with step.active():
            yield site
    except BaseException as error:
        if site.step.taken.status is None:
            site.step.report(error=error)
        raise
    finally:
        if own:
            step.finish()


def names_of_call(scope: Scope | None, name: str, function: Any) -> list[str]:
    """The framework's name for this call, if it has one, and the function's."""
    if isinstance(scope, OpenStep) and _is_body_of(scope, name, function):
        return [scope._record.taken.name or name, name]
    return [name]


def _is_body_of(step: OpenStep, name: str, function: Any) -> bool:
    if step._record.claimed or step._record.taken.kind != "tool_call":
        return False
    if function and callable(step._function) and unwrap(step._function) is unwrap(function):
        return True
    return _letters(step._record.taken.name or "") == _letters(name)


def _letters(name: str) -> str:
    return re.sub(r"[\W_]", "", name).lower()
