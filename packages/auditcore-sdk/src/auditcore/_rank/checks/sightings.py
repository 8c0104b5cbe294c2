"""Whether anything before a step showed an id, in whatever case and punctuation."""

import re
from bisect import bisect_left
from collections import defaultdict, deque
from collections.abc import Collection
from typing import Any, NamedTuple

from auditcore._graph.field_values import Field, fields
from auditcore._graph.matching import could_see
from auditcore._model.trace import Step
from auditcore._rank.checks.sight import Sight

_Pieces = tuple[str, ...]
_PIECE = re.compile(r"\\[nrt]|([a-z\d]+)", re.ASCII)
_DIGITS = re.compile(r"\d+", re.ASCII)


def pieces_of(text: str) -> _Pieces:
    return tuple(filter(None, _PIECE.findall(text.lower())))


class _Text(NamedTuple):
    step: Step | None
    """None for what the run opened with."""
    pieces: str
    """Each with a space on both sides."""
    echoes: Collection[_Pieces]


class _Texts:
    """Texts in order, found by their pieces."""

    def __init__(self) -> None:
        self.texts: list[_Text] = []
        self._holding: defaultdict[str, list[int]] = defaultdict(list)

    def add(self, content: Any, step: Step | None, echoes: Collection[_Pieces] = ()) -> None:
        text = " ".join(field.text for field in fields(content))
        pieces, number, holding = pieces_of(text), len(self.texts), self._holding
        for piece in {*pieces, *_DIGITS.findall(text)}:
            holding[piece].append(number)
        self.texts.append(_Text(step, f" {' '.join(pieces)} ", echoes))

    def first(self, pieces: _Pieces, start: int = 0) -> _Text | None:
        numbers = min((self._holding.get(piece, []) for piece in pieces), key=len)
        wanted = f" {' '.join(pieces)} " if len(pieces) > 1 else ""
        for at in range(bisect_left(numbers, start), len(numbers)):
            text = self.texts[numbers[at]]
            if wanted in text.pieces and pieces not in text.echoes:
                return text
        return None


class Sightings:
    """Steps are read once, and only as far as it takes to find an id. Most are never read."""

    def __init__(self, sight: Sight) -> None:
        self._sight = sight
        self._opening, self._shown = _Texts(), _Texts()
        self._unread: deque[Step] = deque()
        self._since: dict[tuple[str, _Pieces], int] = {}
        self._is_blind = False
        """A result was hidden. From there on, an id may have come from what we cannot see."""

    def take(self, step: Step, ids: list[Field]) -> list[Field]:
        """Those of the step's ids that nothing before it showed."""
        unseen = [f for f in ids if self._sight.shows_its_start and self._is_unseen(pieces_of(f.text), step)]
        self._unread.append(step)
        return unseen

    def _is_unseen(self, pieces: _Pieces, step: Step) -> bool:
        shown, start = self._shown, self._since.get((step.kind, pieces), 0)
        while not (text := shown.first(pieces, start)):
            start = len(shown.texts)
            if not self._read_one():
                break
        source, decided = text.step if text else None, step.idx if step.turn is None else step.turn
        if source and source.idx < decided and could_see(step, source):
            return False
        for told in self._sight.opening[len(self._opening.texts) :]:
            self._opening.add(told, None)
        if self._opening.first(pieces):
            return False
        while self._read_one():
            pass
        if (
            source and source.kind == "node"
        ):  # It carried a made-up id here, and is no source for the next try.
            self._since[step.kind, pieces] = len(shown.texts)
        return not self._is_blind

    def _read_one(self) -> bool:
        if self._is_blind or not self._unread:
            return False
        step, shown = self._unread.popleft(), self._shown
        if step.kind == "node":
            shown.add(step.args, step)
            if step.idx in self._sight.carriers:
                return True
        if self._sight.is_hidden(step):
            self._is_blind = True
        elif step.status == "ok":
            shown.add(step.result, step)
        else:
            shown.add([step.result, step.error], step, {pieces_of(f.text) for f in fields(step.args)})
        return True
