"""How tools say that they did nothing. The expressions hold only words from this file."""

import re
from collections.abc import Iterable
from typing import Any

from auditcore._learn.paths import literal

_OPENING = re.compile(
    r"""[\[<]?(?:(?:tool[ _](?:use_)?)?error|exception|failed|failure|sorry|cannot|can't|could\ not|unable
    |invalid|denied|refused|rejected|declined|not\ found|no\ such)\b""",
    re.IGNORECASE | re.VERBOSE,
)
_FLAGS = (("success", False), ("ok", False), ("isError", True), ("is_error", True))
_TIMEOUT = "(?i)timed? ?out"
ANY_TEXT = "type(result) == string"


def sign_of_failure(result: Any) -> str | None:
    """A CEL expression that is true of this result and its like, if it announces a failure."""
    if isinstance(result, str) and (opening := _OPENING.match(result)):
        return f"{ANY_TEXT} && result.startsWith({literal(opening[0])})"
    if not isinstance(result, dict):
        return None
    if result.get("error"):
        return 'type(result) == map && has(result.error) && !(result.error in [null, false, "", {}, []])'
    # A record whose own status is "failed", such as a payment, has more to say than this.
    statuses = ("error", "failed", "failure") if len(result) <= 3 else ("error",)
    found = [(key, flag) for key, flag in _FLAGS if result.get(key) is flag]
    found += [("status", status) for status in statuses if result.get("status") == status]
    for key, value in found:
        return f"type(result) == map && has(result.{key}) && result.{key} == {literal(value)}"
    return None


def no_effect(signs: Iterable[str], results: Iterable[Any]) -> str | None:
    """One expression for all the `signs`. A timeout among `results` is left in doubt: it may have acted."""
    signs = set(signs)
    if ANY_TEXT in signs:
        signs = {sign for sign in signs if not sign.startswith(ANY_TEXT)} | {ANY_TEXT}
    if any(isinstance(result, str) and re.search(_TIMEOUT, result) for result in results):
        unless = f" && !result.matches({literal(_TIMEOUT)})"
        signs = {sign + unless if sign.startswith(ANY_TEXT) else sign for sign in signs}
    return " || ".join(sorted(signs)) or None
