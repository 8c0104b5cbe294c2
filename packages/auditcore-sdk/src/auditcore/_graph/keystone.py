"""The step that most others rest on, kept up as steps arrive."""

from collections import Counter

from auditcore._graph.layers import best_edges
from auditcore._graph.reach import Reach, union
from auditcore._model.trace import Grade, Step


class Keystone:
    """Whatever rests on a step rests on that step's sources too, so only a step with none can lead.

    Each step therefore keeps just those, as a bitset. Their counts are held a binary digit to an integer,
    so that one addition raises all that a new step rests on, however many they are.
    """

    def __init__(self) -> None:
        self.by_grade: Counter[Grade | str] = Counter()
        self._roots: dict[int, Reach] = {}
        self._digits: list[int] = []

    def take(self, step: Step) -> None:
        roots = None
        for source, edge in best_edges(step).items():
            self.by_grade[edge.grade] += 1
            reach = self._roots.get(source) or (source, 1, None)
            roots = union(roots, reach) if roots and roots is not reach else reach
        if roots is None:
            return
        self._roots[step.idx] = roots
        carry = roots[1] << roots[0]
        for place, digit in enumerate(self._digits):
            self._digits[place], carry = digit ^ carry, digit & carry
            if not carry:
                return
        self._digits.append(carry)

    def leader(self) -> tuple[int, int]:
        """Its idx, the lowest of a tie, and how many steps rest on it."""
        leaders, count = -1, 0
        for place in reversed(range(len(self._digits))):
            if ahead := leaders & self._digits[place]:
                leaders, count = ahead, count | 1 << place
        return (leaders & -leaders).bit_length() - 1, count
