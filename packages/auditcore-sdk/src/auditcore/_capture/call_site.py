"""All that the gate gets of a run. The step of a call hands it over."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from auditcore._capture.places import Place
from auditcore._capture.run_state import RunState
from auditcore._capture.steps import StepRecord
from auditcore._capture.turns import TurnQuery
from auditcore._log.events import Draft, Kind
from auditcore._log.payloads import Context
from auditcore._model.errors import warn
from auditcore._model.guarded import Review

Pause = Callable[[Review], bool]


def no_fallback(rules: Sequence[str]) -> str:
    return (
        f"the rule file says `else: fallback` for {', '.join(map(repr, rules))}, but no fallback model "
        "was given, so a call is only refused. Pass instrument(app, fallback=model)"
    )


@dataclass
class CallSite:
    _state: RunState
    place: Place
    step: StepRecord
    conversation: str | None
    labels: Mapping[str, str]
    pause: Pause | None
    rules_file: str | None
    fallback: str | None
    """The name of the model that `instrument` was given as `fallback`."""
    alone: bool = False
    """No run was open, so the call is a run of its own."""

    def __post_init__(self) -> None:
        self.run, self.journal = self._state.id, self._state.journal
        self.conversation_key = self.conversation or self.run
        bodies = (place.body_of for place in self.place.outwards() if place is not self.place)
        self.audiences = [*filter(None, bodies), self.conversation_key]
        """Who sees a read made here, innermost first."""

    def open_calls(self) -> list[StepRecord]:
        """The run's other tool calls that have begun and not ended."""
        return [record for record in list(self._state.open_calls) if record is not self.step]

    def prompts(self) -> list[str]:
        """The run's system prompts. For a resumed run, it reads the store."""
        earlier = self._state.recorded_earlier()
        return [*self._state.prompts, *([earlier.system] if earlier and earlier.system else [])]

    def fall_back(self, rule: str) -> None:
        """A rule with `else: fallback` has refused this call."""
        if self.fallback is None:
            warn(no_fallback([rule]))
        elif not self._state.has_fallen_back:
            self._state.has_fallen_back = True
            said = Context(fallback={"rule": rule, "model": self.journal.log.scrub(self.fallback)})
            self.journal.add(lambda _: Draft(Kind.CONTEXT, self.run, said.content))

    @property
    def needs_its_turn(self) -> bool:
        return any(isinstance(place.turn, TurnQuery) for place in self.place.outwards())

    def find_its_turn(self) -> None:
        """Ask the store for a turn that this process did not see. Raises if it cannot say."""
        self.journal.flush_inputs()
        for place in self.place.outwards():
            if isinstance(query := place.turn, TurnQuery):
                place.turn = query.answer(self.journal.log.survey(query.wanted))
