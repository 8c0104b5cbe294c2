"""`unsupported_claim`: a reply says that something was done, and no call did it."""

import re
from collections.abc import Iterable, Iterator

from auditcore._graph.field_values import TOKEN, fields
from auditcore._model.display import display
from auditcore._model.trace import Step, is_turn
from auditcore._rank.checks.check import Check
from auditcore._rank.checks.sight import Sight
from auditcore._rank.results import Finding
from auditcore._rank.tool_uses import ToolUse, has_id_shape

_DEEDS = (
    "booked|cancell?ed|charged|credited|deleted|deployed|emailed|exchanged|issued|paid|processed|purchased"
    "|rebooked|refunded|rescheduled|reserved|scheduled|sent|submitted|transferred"
)
# "I have updated the summary" may be about the reply itself, so these count only when called a success.
_EDITS = "added|applied|changed|created|modified|placed|removed|returned|updated|upgraded"
_CLAIM = re.compile(
    r"\b(?:(?:I|we)(?: have|['\u2019]ve)|ha(?:s|ve)(?: now)? been)(?: now| just| also)? "
    rf"(?:(?:successfully )?({_DEEDS})|successfully ({_EDITS})|({_EDITS}) successfully)\b",
    re.IGNORECASE,
)
_UNASSERTED = re.compile(
    r"\b(?:if|once|after|when|until|unless|whether|before|since|because|as|that|which"
    r"|no|none|nothing|not|may|might|would|should|could|must|will|already)\b",
    re.IGNORECASE,
)
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|\n")
_STEM = 5


class UnsupportedClaim(Check):
    """A claim rests on a call that may have had an effect, or on a result or message that reports one."""

    def __init__(self, sight: Sight) -> None:
        super().__init__(sight)
        self._grounds: list[ToolUse | Step] = []
        """The calls that may have had an effect, and the other steps that the model heard."""
        self._acted_on: set[str] = set()
        self._supported: set[tuple[str, frozenset[str]]] = set()
        self._claimed: set[str] = set()
        self._unchecked: list[Step] = []
        self._has_missed = False

    def take(self, step: Step, call: ToolUse | None) -> Iterable[Finding]:
        sight = self.sight
        self._unchecked.append(step)
        if call and call.effect != "read" and step.status in ("ok", "duplicate", "undone"):
            self._grounds.append(call)
            if call.effect:
                self._acted_on |= call.subject
        elif step.status == "ok" and not is_turn(step) and step.kind != "node":
            self._grounds.append(step)
        elif sight.is_reply(step) and sight.shows_its_start and not sight.is_discussion:
            for sentence, stem in _claims(step.result):
                if not (stem in self._claimed or self._has_missed or self._is_supported(sentence, stem)):
                    if self._is_blind():
                        break
                    self._claimed.add(stem)
                    evidence = f'says "{display(sentence, 160)}", but no call before it did that'
                    return [Finding("unsupported_claim", step.idx, None, evidence)]
        return ()

    def standing(self, found: list[Finding]) -> Iterable[Finding]:
        return () if self.sight.is_discussion else found

    def _is_blind(self) -> bool:
        """Whether a result was hidden, which may have reported anything."""
        self._has_missed = any(map(self.sight.is_hidden, self._unchecked))
        self._unchecked.clear()
        return self._has_missed

    def _is_supported(self, sentence: str, stem: str) -> bool:
        # A write may send a mail without saying so, so an address is not asked of it.
        named = frozenset(t.lower() for t in TOKEN.findall(sentence) if has_id_shape(t) and "@" not in t)
        if named & self._acted_on or (stem, named) in self._supported:
            return True
        if is_supported := any(_supports(ground, stem, named) for ground in reversed(self._grounds)):
            self._supported.add((stem, named))
        return is_supported


def _claims(text: str) -> Iterator[tuple[str, str]]:
    for sentence in _SENTENCE_END.split(text.replace("*", "")):
        claim = _CLAIM.search(sentence)
        if claim and not sentence.endswith("?") and not _UNASSERTED.search(sentence, 0, claim.start()):
            yield sentence.strip("- "), claim[claim.lastindex or 0].lower()[:_STEM]


def _supports(ground: ToolUse | Step, stem: str, named: frozenset[str]) -> bool:
    if isinstance(ground, ToolUse):
        return not (named and ground.subject) or _mentions([ground.step.args, ground.step.result], named)
    if ground.kind == "message":
        # A user who asks to cancel reports nothing, and one who says "it was cancelled" does.
        return bool(re.search(rf"\b(?:was|were|been|got) {stem}", display(ground.result), re.IGNORECASE))
    return _mentions(ground.result, [stem]) and (not named or _mentions([ground.args, ground.result], named))


def _mentions(content: object, words: Iterable[str]) -> bool:
    return any(word in f"{field.path} {field.text}".lower() for field in fields(content) for word in words)
