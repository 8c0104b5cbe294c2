"""Claims: what a model turn states that nothing before it gave, and the later steps that take it up."""

import re
from dataclasses import dataclass, field

from auditcore._graph.contents import TOKEN, Vocabulary, fields
from auditcore._graph.matching import is_turn
from auditcore._model.trace import Step, Trace

# A result is often a small number, which is too common to make an edge but is a claim all the same.
_NUMBER = re.compile(r"(?<![\w.,:-])(?!0\d)\d+(?:,\d{3})*(?:\.\d+)?(?![\w-]|[.,:]\d)")
_PART = re.compile(r"[^\W\d_]+|(?<![\d.,])\d+(?![\d]|[.,]\d)")
_LIST_MARK = re.compile(r"^[ \t#*(]*(?:[A-Za-z]+ )?\d{1,2}[.):]\**(?= +\S)", re.MULTILINE)
CRASH = re.compile(
    r"Traceback \(most recent call last\)|^[\w.]*(?:Error|Exception): |\bexit ?code:? [1-9]", re.MULTILINE
)


@dataclass
class Claim:
    step: Step
    value: str
    """Of all that the turn was first to state, what was taken up most."""
    takers: list[int] = field(default_factory=list)
    """The later steps that repeat it: calls, and the turns of other speakers."""


def claims_of(trace: Trace) -> list[Claim]:
    """At most one claim for each turn, in order."""
    vocabulary = Vocabulary(step.agent for step in trace.steps)
    # A word may show itself to be a name only later, so every word is followed from its first sighting.
    first: dict[str, Claim | None] = dict.fromkeys(_words(_text(trace.system)))
    values: dict[str, str] = {}
    for step in trace.steps:
        speaks = is_turn(step)
        text = _LIST_MARK.sub("", _text(_statement(step))) if speaks else _text(step.args)
        if speaks and text:
            values.update(_values(text, vocabulary))
        for word in _words(text):
            if word not in first:
                first[word] = Claim(step, word) if speaks else None
            elif (claim := first[word]) and (not speaks or step.agent != claim.step.agent):
                claim.takers.append(step.idx)
        if not speaks and step.kind != "node":
            first.update({word: None for word in _words(_text(step.result)) if word not in first})
    best: dict[int, Claim] = {}
    for word, claim in first.items():
        if claim and word in values:
            claim.value = values[word]
            if len(claim.takers) > len(best.setdefault(claim.step.idx, claim).takers):
                best[claim.step.idx] = claim
    return list(best.values())


def _statement(turn: Step) -> object:
    """What a turn says, up to any error output in it."""
    crash = CRASH.search(turn.result) if isinstance(turn.result, str) else None
    return turn.result[: crash.start()] if crash else turn.result


def _text(content: object) -> str:
    return "\n".join(part.text for part in fields(content))


def _words(text: str) -> dict[str, None]:
    """Every word and number in a text, in order, and the parts of those that are joined."""
    lowered = text.lower()
    tokens = dict.fromkeys(TOKEN.findall(lowered) + _PART.findall(lowered))
    return {_plain(token) if token[0].isdigit() else token: None for token in tokens}


def _values(text: str, vocabulary: Vocabulary) -> dict[str, str]:
    numbers = {_plain(number): number for number in _NUMBER.findall(text) if number not in ("0", "1")}
    return {value.key: value.spelt for value in vocabulary.values(text, "")} | numbers


def _plain(token: str) -> str:
    """One spelling for a number: 1,200.50 is 1200.5, and 08 is 8."""
    digits = token.replace(",", "")
    if not digits.replace(".", "", 1).isdigit():
        return token
    return digits.rstrip("0").rstrip(".") if "." in digits else digits.lstrip("0")
