"""The amounts and ids that a run tells its user. The words around them are free to change."""

import re
from functools import lru_cache

from auditcore._model.trace import Step, Trace
from auditcore._regress.choices import OUTPUT_CHARS, RESULT_CHARS
from auditcore._regress.diff.flat_calls import FlatCall, Leaf, Mark, without_digests
from auditcore._regress.suite.checks import output_text
from auditcore._regress.suite.turns import exchanges, is_from_user

REPLY = "reply"
"""What a suite calls them, as in `ignore: reply.ids`."""
_CURRENCY = r"[$€£¥₹]|USD|EUR|GBP|JPY|CHF|CAD|AUD|CNY|INR"
_NUMBER = r"\d{1,3}(?:(?:,\d{3}){1,5}(?:\.\d+)?|(?:\.\d{3}){1,5},\d\d)|\d{1,18}(?:\.\d+|,\d\d)?"
_VALUE = re.compile(
    r"(?<![A-Za-z0-9])(?:"
    rf"(?P<minus>(?<!\w)-)?(?:{_CURRENCY}) ?(?P<after>-?(?:{_NUMBER}))(?!\d)"
    rf"|(?<![.,-])(?P<before>-?(?:{_NUMBER}))"
    rf"(?: ?(?:{_CURRENCY}|dollars?|euros?)(?!\w)|(?<=\.\d\d)(?![\w%]|[.,]\d))"
    r"|(?=[A-Za-z_-]{0,60}\d)(?P<word>[A-Za-z0-9]+(?:[-_][A-Za-z0-9]+)*))"
)
_ID = re.compile(r"(?=.{4})(?=\D*\d)(?:[^A-Z_]*[A-Z_]|[a-z](?:\D*\d){3}|\d+[a-z]+\d|\d{6,}$|.{36}$)")
_TIME_OR_SIZE = re.compile(r"\d{4}-\d\d-\d\d.*|\d{1,4}-?(?:[A-Z]{1,3}|[A-Z][a-z]+)")
_ISSUED = Mark('"(an id that a write returned)"')


def told_of(trace: Trace, calls: list[FlatCall] | None) -> list[FlatCall] | None:
    """As the arguments of one call, so that they are compared as arguments are. None if they are unknown."""
    replies = None if calls is None else _replies(trace)
    if calls is None or replies is None:
        return None
    results = " ".join(str(call.step.result) for call in calls if not call.is_read)
    known = " ".join(
        [str(call.step.result) for call in calls if call.is_read]
        + [str(step.result) for step in trace.steps if is_from_user(step)]
        + [str(call.step.args) for call in calls]
    )
    # A confirmation number changes when the system that issues it does, whatever the agent did.
    leaves: dict[tuple[str, Leaf], None] = {
        (path, _ISSUED if isinstance(value, str) and value in results and value not in known else value): None
        for reply in replies
        for path, value in _values(reply)
    }
    return [FlatCall(REPLY, 0, True, list(leaves), Step())]


def _replies(trace: Trace) -> list[str] | None:
    """The last words of each turn."""
    *earlier, last = [exchange.reply for exchange in exchanges(trace)]
    output = output_text(trace)
    if not last.startswith(output):
        # A results file cuts the output, perhaps inside a number.
        last = output.rpartition(" ")[0] if len(output) == OUTPUT_CHARS else output
    is_cut = any(len(reply) == RESULT_CHARS and reply.endswith("…") for reply in earlier)
    return None if is_cut or trace.format == "tracediff" else [*earlier, last]


@lru_cache(maxsize=8192)
def _values(reply: str) -> list[tuple[str, Leaf]]:
    values: list[tuple[str, Leaf]] = []
    for found in _VALUE.finditer(without_digests(reply)):
        if number := found["after"] or found["before"]:
            values.append(("amounts", _size(number) * (-1 if found["minus"] else 1)))
        elif _ID.match(word := found["word"]) and not _TIME_OR_SIZE.fullmatch(word):
            values.append(("ids", word))
    return values


def _size(number: str) -> int | float:
    has_decimal_comma = number[-3:-2] == ","
    size = float(number.replace(".", "").replace(",", ".") if has_decimal_comma else number.replace(",", ""))
    return int(size) if size.is_integer() else size
