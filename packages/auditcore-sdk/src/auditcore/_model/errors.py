"""Everything that auditcore raises or warns."""

import difflib
import logging
import warnings
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:
    from auditcore._model.guarded import Review


class AuditError(Exception):
    """Base of every error that auditcore raises."""


class InputError(AuditError, ValueError):
    """A file, setting or argument cannot be used. The message names the place and the cause."""


class DecisionRefused(InputError):
    """A decision on a review was not recorded. `review` is that review as it stands, if there is one.

    `cause` is `unknown`, `decided` (it is closed or approved, or this person has approved), `edited` (someone
    has changed its arguments), `forbidden` (this person or key may not) or `arguments` (see `problems`).
    """

    def __init__(
        self,
        message: str,
        cause: Literal["unknown", "decided", "edited", "forbidden", "arguments"] = "forbidden",
        review: "Review | None" = None,
        problems: Mapping[str, str] | None = None,
    ) -> None:
        super().__init__(message)
        self.cause, self.review, self.problems = cause, review, dict(problems or {})


class StoreError(AuditError):
    """The log cannot be read or written right now."""


class VerificationError(AuditError, ValueError):
    """Stored bytes are not what a trusted key signed. The message names the first bad event."""


class ReplayUndecidable(AuditError):
    """Raised by a policy that cannot decide. The action goes to a person."""


class Refusal(AuditError, RuntimeError):
    """The gate did not run a write. The message is worded for the model that asked for it.

    It is a RuntimeError because frameworks' default retry policies leave those alone.
    """

    def __init__(self, message: str, status: str = "blocked", action_id: str | None = None) -> None:
        super().__init__(message)
        self.status = status
        """The step's status: `held` if the call waits for a person, and `blocked` if it was refused."""
        self.action_id = action_id
        """The action that it concerns, if there is one."""


class ActionBlocked(Refusal):
    """The write must not run: it is stale, against policy, rejected, undone or already done."""


class ReviewRequired(Refusal):
    """The write waits for a person, in the queue under `review_id`."""

    def __init__(self, message: str, review_id: str = "", action_id: str | None = None) -> None:
        super().__init__(message, "held", action_id)
        self.review_id = review_id
        """What `approve`, `reject` and `execute` take."""


class ActionInDoubt(Refusal):
    """An earlier action, `action_id`, may or may not have had its effect, and must be settled first."""

    def __init__(self, message: str, action_id: str | None = None) -> None:
        super().__init__(message, "blocked", action_id)


class AuditWarning(UserWarning):
    """Something could not be recorded or read. The agent goes on."""


def warn(message: str) -> None:
    """Warn without ever raising, even where warnings are errors: observation must not break an agent."""
    try:
        warnings.warn(message, AuditWarning, stacklevel=3)
    except AuditWarning:
        logging.getLogger("auditcore").warning(message)


def describe(error: BaseException) -> str:
    try:
        text = str(error)
    except Exception:
        text = ""
    return f"{type(error).__name__}: {text}" if text else type(error).__name__


def cause_of(error: BaseException) -> str:
    """Our own errors say what happened. Any other needs its type."""
    return str(error) if isinstance(error, AuditError) else describe(error)


def suggestion(word: Any, known: Iterable[str]) -> str:
    """The tail of a message about an unknown name: the nearest spelling, or else the choices."""
    choices = sorted(known)
    if close := difflib.get_close_matches(str(word).lower(), choices, n=1):
        return f"did you mean {close[0]!r}?"
    return f"expected one of: {', '.join(choices)}"


def missing_extra(feature: str, extra: str) -> InputError:
    return InputError(
        f"{feature} needs auditcore-sdk[{extra}]. In a clone: pip install './packages/auditcore-sdk[{extra}]'"
    )
