"""What the body of a remote tool can tell the gate, beyond a result or an error."""

from dataclasses import dataclass
from typing import Any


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
