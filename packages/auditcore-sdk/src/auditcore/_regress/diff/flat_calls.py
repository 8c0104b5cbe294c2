"""A run's tool calls, with their arguments flattened so that each can be compared on its own."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from auditcore._log.redaction import REDACTED_MARK
from auditcore._model.display import readable
from auditcore._model.effects import Effects, delegate_of, name_words
from auditcore._model.trace import Step, Trace, agent_calls

# A redacted value's digest is keyed by its log's secret, and each repeat has a log of its own.
_DIGEST = re.compile(r"(\[redacted \w+) [0-9a-f]+\]")
_MONEY = re.compile(r"[$€£¥]? ?(-?[0-9]{1,18}(?:,[0-9]{3}){0,5}(?:\.[0-9]+)?)(?: ?[A-Z]{3})?")
_AMOUNT_NAMES = frozenset({"amount", "price", "total", "cost", "fee", "cents", "quantity", "qty"})


class Mark(NamedTuple):
    """A value that is neither text nor a number. In a set, Python would take True for 1."""

    text: str


Leaf = str | int | float | Mark
VARIES = Mark('"(varies)"')


@dataclass(slots=True)
class FlatCall:
    tool: str
    position: int
    is_read: bool
    leaves: list[tuple[str, Leaf]]
    """Each value under its path, such as `items.quantity`. Positions in lists are no part of a path."""
    step: Step


def calls_of(trace: Trace, effects: Effects) -> list[FlatCall] | None:
    """None for a run that crashed: where it stopped says nothing of what the agent does."""
    if trace.status == "error":
        return None
    return [
        FlatCall(
            step.name or "",
            position,
            _changes_nothing(step, effects),
            list(_leaves(readable(step.args), "")),
            step,
        )
        for position, step in enumerate(agent_calls(trace))
    ]


def _changes_nothing(step: Step, effects: Effects) -> bool:
    effect = effects.of(step)
    return effect == "read" or (effect is None and delegate_of(step) is not None)


def _leaves(value: Any, path: str) -> Iterator[tuple[str, Leaf]]:
    kind = type(value)
    if kind is dict and (value or not path):
        for key in sorted(value):
            yield from _leaves(value[key], f"{path}.{key}" if path else key)
    elif kind is list and value:
        for item in value:
            yield from _leaves(item, path)
    elif kind is str:
        yield path or "value", without_digests(value)
    else:
        yield path or "value", value if kind in (int, float) else Mark(json.dumps(value))


def without_digests(text: str) -> str:
    return _DIGEST.sub(r"\1]", text) if REDACTED_MARK in text else text


def plain(leaf: Any) -> Any:
    return json.loads(leaf.text) if isinstance(leaf, Mark) else leaf


def amount(leaf: Leaf, path: str = "") -> float | None:
    """A number, or text with a decimal point, as a Decimal is stored.

    Other text may well be an id, so "50" and "$4,999.00" count only where the argument's name says so.
    """
    if isinstance(leaf, str):
        if (found := _MONEY.fullmatch(leaf)) and _AMOUNT_NAMES.intersection(name_words(path)[-2:]):
            return float(found[1].replace(",", ""))
        return float(leaf) if re.fullmatch(r"-?[0-9]{1,18}\.[0-9]+", leaf) else None
    return float(leaf) if isinstance(leaf, int | float) and abs(leaf) < 1e300 else None
