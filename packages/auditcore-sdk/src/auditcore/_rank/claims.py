"""Claims: what a model turn states that nothing before it gave, and the later steps that take it up."""

import re
from dataclasses import dataclass, field

from auditcore._graph.field_values import TOKEN, Vocabulary, fields
from auditcore._model.trace import Step, Trace, is_turn

# A result is often a small number, which is too common to make an edge but is a claim all the same.
_NUMBER = re.compile(r"(?<![\w.,:-])(?!0\d)\d+(?:,\d{3})*(?:\.\d+)?(?![\w-]|[.,:]\d)")
_PART = re.compile(r"[^\W\d_]+|(?<![\d.,])\d+(?![\d]|[.,]\d)")
_LIST_MARK = re.compile(r"^[ \t#*(]*(?:[A-Za-z]+ )?\d{1,2}[.):]\**(?= +\S)", re.MULTILINE)
CRASH = re.compile(
    r"Traceback \(most recent call last\)|^[\w.]*(?:Error|Exception): |\bexit ?code:? [1-9]", re.MULTILINE
)
_EXIT_CODE = re.compile(r"\bexit ?code:? \d")
_SHORTEST_TERM = 7


@dataclass
class Claim:
    step: Step
    value: str
    """Of all that the turn was first to state, what was taken up most."""
    takers: list[int] = field(default_factory=list)
    """The later steps that repeat it: calls, and the turns of other speakers."""
    is_term: bool = False
    """Whether it is only an uncommon word, and no number, name or id."""


def claims_of(trace: Trace) -> list[Claim]:
    """At most one claim for each turn, in order."""
    vocabulary = Vocabulary(step.agent for step in trace.steps)
    # A word may show itself to be a name only later, so every word is followed from its first sighting.
    first: dict[str, Claim | None] = dict.fromkeys(_words(_text(trace.system)))
    values: dict[str, str] = {}
    turns = _turns(trace)
    is_discussion = len({step.agent for step in trace.steps if step.idx in turns}) > 1
    for before, step in zip([None, *trace.steps], trace.steps, strict=False):
        speaks = step.idx in turns
        author = before if before and is_output_of(before, step) else step
        text = _LIST_MARK.sub("", _text(_statement(step))) if speaks else _text(step.args)
        if speaks and text:
            values.update(_values(text, vocabulary))
        for word in _words(text):
            if word not in first:
                first[word] = Claim(author, word) if speaks else None
            elif (claim := first[word]) and (not speaks or author.agent != claim.step.agent):
                claim.takers.append(step.idx)
        if not speaks and step.kind != "node":
            first.update({word: None for word in _words(_text(step.result)) if word not in first})
    best: dict[int, Claim] = {}
    for word, claim in first.items():
        if claim and (word in values or (is_discussion and _is_term(claim, vocabulary))):
            claim.value, claim.is_term = values.get(word, word), word not in values
            best[claim.step.idx] = max(best.get(claim.step.idx, claim), claim, key=_strength)
    return sorted(best.values(), key=lambda claim: claim.step.idx)


def _turns(trace: Trace) -> set[int]:
    """AutoGen gives other agents' turns as user messages, under several names. The first is the request."""
    messages = [step for step in trace.steps if step.kind == "message"]
    relayed = [step for step in messages[1:] if step.agent != "user"]
    is_relayed = len({step.agent for step in relayed}) > 1
    return {step.idx for step in (*filter(is_turn, trace.steps), *(relayed if is_relayed else ()))}


def is_output_of(code: Step, step: Step) -> bool:
    """Whether a turn only reports what another speaker's code printed, which is that speaker's doing."""
    if not (isinstance(code.result, str) and isinstance(step.result, str)) or code.agent == step.agent:
        return False
    is_said = {code.kind, step.kind} <= {"message", "decision"}
    return is_said and "```" in code.result and _EXIT_CODE.search(step.result, 0, 80) is not None


def _is_term(claim: Claim, vocabulary: Vocabulary) -> bool:
    word = claim.value
    return len(claim.takers) > 1 and len(word) >= _SHORTEST_TERM and not vocabulary.is_common(word)


def _strength(claim: Claim) -> float:
    return 0.5 if claim.is_term else len(claim.takers)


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
