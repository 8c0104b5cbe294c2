"""What may be copied from the recordings: the names of fields, and words that many customers share."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from auditcore._model.effects import name_words

FEWEST_OWNERS = 3
_DATA = re.compile(r"\d{3}|@|://|^(?=.*\d)[A-Z\d\W_]+$")
_DATA_INSIDE = re.compile(r"\d|^[A-Z]\w+ [A-Z]")
_WORD = re.compile(r"[^\W\d_]+(?:[ _-]\(?[^\W\d_]+\)?){0,3}")
_OWNERS = frozenset(
    """account buyer client customer email employee guest holder member owner passenger patient payee payer
    person recipient subject tenant user username""".split()  # noqa: SIM905
)
_PERSONAL = _OWNERS | frozenset(
    """address assignee author birth by city company contact country county destination gender id key login
    name nickname origin password phone province region secret sender street surname to token town
    zip""".split()  # noqa: SIM905
)
_STAGES = frozenset({"phase", "stage", "state", "status"})
_SORTS = _STAGES | {
    "category",
    "class",
    "currency",
    "kind",
    "level",
    "method",
    "mode",
    "source",
    "tier",
    "type",
}


@lru_cache(maxsize=4096)
def is_field_name(key: str, nested: bool) -> bool:
    """False for an id, an address, or what is not fit to print. Deeper in, also for a person's name."""
    is_data = _DATA.search(key) or (nested and _DATA_INSIDE.search(key))
    return 0 < len(key) <= 64 and key.isprintable() and not is_data


def is_stage(names: Sequence[str]) -> bool:
    """Whether the field says where its record stands, as `status` does."""
    return bool(names) and not _STAGES.isdisjoint(name_words(names[-1])[-1:])


def may_copy(names: Sequence[str], value: Any, record: Any) -> bool:
    """Whether the value of this field is a plain word for its record's stage or sort."""
    if not isinstance(value, str):
        return isinstance(value, bool)
    said = [word for name in names for word in name_words(name)]
    if _SORTS.isdisjoint(said[-1:]):
        return False
    if said[-1] == "state":  # It may be part of an address.
        said += [key for key in record if key in ("city", "zip")] if isinstance(record, dict) else []
    personal = _PERSONAL - _OWNERS if is_stage(names) else _PERSONAL
    return len(value) <= 32 and bool(_WORD.fullmatch(value)) and personal.isdisjoint(said)


class Holder(NamedTuple):
    """A record in which a value was found."""

    name: str
    record: Any
    subject: str | None
    """The run's label."""


def is_shared(value: Any, holders: Iterable[Holder]) -> bool:
    """Whether several customers have this value, by every sign of who a record belongs to."""
    signs: dict[str, set[str]] = {"": set()}
    for name, record, subject in holders:
        signs[""].add(name)
        named = {k: v for k, v in record.items() if _names_owner(k)} if type(record) is dict else {}
        for sign, owner in {**named, "labels.subject": subject}.items():
            if owner and not isinstance(owner, bool) and not isinstance(value, bool):
                signs.setdefault(sign, set()).add(repr(owner))
    return all(len(owners) >= FEWEST_OWNERS for owners in signs.values())


def _names_owner(key: str) -> bool:
    said = [word for word in name_words(key) if word not in ("id", "name", "number")]
    return len(said) == 1 and said[0] in _OWNERS
