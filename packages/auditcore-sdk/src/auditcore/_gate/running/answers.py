"""What the body of a remote tool can tell the gate, beyond a result or an error."""

from dataclasses import dataclass
from typing import Any

from auditcore._model.errors import describe


@dataclass(frozen=True)
class Verbatim:
    """A write's result with the message that carried it.

    Rules and reports see `value`. The caller gets both, from a repeat too, unless the log lacks the message.
    """

    value: Any
    message: Any


class NotBegun(Exception):
    """The call was not carried out, whatever `no_effect` says. Its key and any approval stay unused."""


class Unanswered(Exception):
    """The call went out and no answer came, so it is in doubt, whatever `no_effect` says."""


_ANSWER = "_auditcore_answer"


def mark_answer(error: BaseException, result: Any) -> None:
    """This error is the tool's own answer: a run with no gate records it with `result`.

    The log and the rule file's `no_effect` then get that result too, as they do in `check`.
    """
    vars(error)[_ANSWER] = result


def as_recorded(error: BaseException) -> tuple[Any, str]:
    """The result and the error of a call that raised."""
    return (vars(error)[_ANSWER], str(error)) if _ANSWER in vars(error) else (None, describe(error))
