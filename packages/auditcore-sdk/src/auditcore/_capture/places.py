"""Where a call stands: which model turn decided it, what that turn had seen, and which retry it would be."""

import threading
from collections.abc import Iterator
from itertools import count, takewhile

from auditcore._capture.turns import Turn, TurnQuery

_serials = count()


class Place:
    """Each open run or step has one. A `site` is a unit of work that may run again, as is a model's call."""

    def __init__(self, outer: "Place | None", site: str | None, shared_site: str | None = None) -> None:
        self.site = site
        self.turn: Turn | TurnQuery | None = None
        self.call_id: str | None = None
        self.failure: Exception | None = None
        """Why this call's turn could not be found. The gate refuses it: its key is not known."""
        self.notices: list[str] = []
        self.runs_when_asked_again = False
        """If this call is held, nothing but the model's asking again can run it."""
        self.body_of: str | None = None
        """For a write: the name of its step. What is read inside is for that body alone."""
        self._outer, self._shared_site, self._serial = outer, shared_site, next(_serials)
        self._mutex: threading.Lock = outer._mutex if outer else threading.Lock()
        self._read_inside: set[str] = set()
        self._ordinals: dict[str, set[int]] = {}
        self._shared_ordinals: dict[str, dict[str, int]] = {}
        self._took: dict[int, tuple[set[int], int]] = {}
        """The ordinals of an enclosing site that calls inside this place hold, by their places' serials."""

    def outwards(self) -> Iterator["Place"]:
        place: Place | None = self
        while place:
            yield place
            place = place._outer

    @property
    def deciding_turn(self) -> Turn | None:
        return next((place.turn for place in self.outwards() if isinstance(place.turn, Turn)), None)

    @property
    def unit_of_work(self) -> str:
        """What a retry would run again. Raises if the log could not say which it is."""
        if failure := next((place.failure for place in self.outwards() if place.failure), None):
            raise failure
        attempt = self._attempt
        turn = attempt.turn
        return (
            attempt.site
            or f"{f'{turn.run}/{turn.step}' if isinstance(turn, Turn) else 'call'}/{attempt.call_id}"
        )

    @property
    def _attempt(self) -> "Place":
        return next(place for place in self.outwards() if place.site or place.call_id)

    def seen_upto(self, resource: str) -> int | None:
        """The last event that whoever decided on this call can have seen. None: everything so far."""
        for place in self.outwards():
            if isinstance(place.turn, Turn):
                return None if resource in place._read_inside else place.turn.began.position or 0
        return None

    def tell(self, notice: str) -> None:
        """Have the adapter add this to its answer to the model's call: this one, or one around it."""
        for place in self.outwards():
            place.notices.append(notice)
            if place.call_id:
                return

    def note_read(self, resource: str) -> None:
        """Code that reads and then writes inside one tool call has seen the value, whatever the model had."""
        for place in takewhile(lambda place: not place.body_of, self.outwards()):
            if place.turn:
                place._read_inside.add(resource)

    def take_ordinal(self, call: str) -> int:
        """The lowest number that no equal call of this attempt holds."""
        attempt = self._attempt
        with self._mutex:
            taken = attempt._ordinals.setdefault(call, set())
            ordinal = next(number for number in count() if number not in taken)
            taken.add(ordinal)
            for place in takewhile(lambda place: place is not attempt, self.outwards()):
                place._took[self._serial] = taken, ordinal
            return ordinal

    def take_shared_ordinal(self, call: str, key: str) -> str | None:
        """The shared site around this call, and its number among equal calls there, which a retry keeps."""
        if (sharing := next((place for place in self.outwards() if place._shared_site), None)) is None:
            return None
        with self._mutex:
            taken = sharing._shared_ordinals.setdefault(call, {})
            used = set(taken.values())
            return (
                f"{sharing._shared_site}/{taken.setdefault(key, next(n for n in count() if n not in used))}"
            )

    def free_ordinals(self, call: str, ordinal: int, key: str) -> None:
        """The call did not succeed, so the next equal one is a retry of it and not a second call."""
        with self._mutex:
            self._attempt._ordinals[call].discard(ordinal)
            for place in self.outwards():
                place._took.pop(self._serial, None)
                place._shared_ordinals.get(call, {}).pop(key, None)

    def rewind(self) -> None:
        with self._mutex:
            while self._took:
                _, (taken, ordinal) = self._took.popitem()
                taken.discard(ordinal)
