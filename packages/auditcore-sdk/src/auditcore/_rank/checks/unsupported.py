"""`unsupported_claim`: a reply says that something was done, and no call did it."""

import re
from collections.abc import Iterator, Mapping

from auditcore._graph.field_values import TOKEN, fields
from auditcore._model.display import display
from auditcore._model.trace import Step, Trace, is_turn
from auditcore._rank.checks.sight import is_hidden, replies, shows_its_start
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


def unsupported_claim(trace: Trace, calls: Mapping[int, ToolUse]) -> Iterator[Finding]:
    """A claim rests on a call that may have had an effect, or on a result or message that reports one."""
    if not shows_its_start(trace):
        return
    told = replies(trace, calls)
    acted: list[ToolUse] = []
    heard: list[Step] = []
    claimed: set[str] = set()
    for step in trace.steps:
        if is_hidden(step, trace):
            return
        call = calls.get(step.idx)
        if call and call.effect != "read" and step.status in ("ok", "duplicate", "undone"):
            acted.append(call)
        elif step.status == "ok" and not is_turn(step) and step.kind != "node":
            heard.append(step)
        elif step.idx in told:
            for sentence, stem in _claims(step.result):
                if stem not in claimed and not _supported(sentence, stem, acted, heard):
                    claimed.add(stem)
                    evidence = f'says "{display(sentence, 160)}", but no call before it did that'
                    yield Finding("unsupported_claim", step.idx, None, evidence)
                    break


def _claims(text: str) -> Iterator[tuple[str, str]]:
    for sentence in _SENTENCE_END.split(text.replace("*", "")):
        claim = _CLAIM.search(sentence)
        if claim and not sentence.endswith("?") and not _UNASSERTED.search(sentence, 0, claim.start()):
            yield sentence.strip("- "), claim[claim.lastindex or 0].lower()[:_STEM]


def _supported(sentence: str, stem: str, acted: list[ToolUse], heard: list[Step]) -> bool:
    # A write may send a mail without saying so, so an address is not asked of it.
    named = {token.lower() for token in TOKEN.findall(sentence) if has_id_shape(token) and "@" not in token}
    for call in reversed(acted):
        if not (named and call.subject) or _mentions([call.step.args, call.step.result], named):
            return True
    # A user who asks to cancel reports nothing, and one who says "it was cancelled" does.
    report = re.compile(rf"\b(?:was|were|been|got) {stem}", re.IGNORECASE)
    return any(
        report.search(display(step.result))
        if step.kind == "message"
        else _mentions(step.result, {stem}) and (not named or _mentions([step.args, step.result], named))
        for step in reversed(heard)
    )


def _mentions(content: object, words: set[str]) -> bool:
    return any(word in f"{field.path} {field.text}".lower() for field in fields(content) for word in words)
