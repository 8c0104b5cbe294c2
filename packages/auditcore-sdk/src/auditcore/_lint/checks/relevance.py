"""Which of the reads before a write concern it, and how the write can name them."""

import re
from collections.abc import Mapping

from auditcore._inputs.templates import LABELS
from auditcore._lint.resources import overlap, shape
from auditcore._model.effects import name_words
from auditcore._model.plan import PlanNode

_FIELD = re.compile(r"\{([^{}.\[:!]+)([^{}]*)\}")
_GENERIC = frozenset({"id", "name", "key", "number", "no", "code", "ref"})


def concerning(write: PlanNode, readers: Mapping[str, PlanNode]) -> list[str]:
    """Of these resources, each with the node that reads it, those that a write is taken to rest on.

    They are the one that it writes and those that its arguments name. A write that has none of those, and
    says nothing itself, may rest on a resource with a fixed name, unless other arguments look that up.
    """
    named = [
        resource
        for resource in readers
        if any(overlap(resource, own) for own in write.effects)
        or ("{" in resource and as_named_by(write, resource))
    ]
    if named or write.relies_on:
        return named
    return [
        resource
        for resource, reader in readers.items()
        if "{" not in resource
        and (not reader.arguments or write.arguments is None or reader.arguments.keys() & write.arguments)
    ]


def as_named_by(write: PlanNode, resource: str) -> str | None:
    """The template in the write's own arguments. None if they cannot fill it in."""
    for own in write.effects:
        if shape(own) == shape(resource) and own != "{computed}":
            return own
    if write.arguments is None:
        return resource
    names = {field: _argument(write, resource, field) for field in fields(resource)}
    if None in names.values():
        return None
    return _FIELD.sub(lambda found: f"{{{names.get(found[1], found[1])}{found[2]}}}", resource)


def fields(template: str) -> list[str]:
    """The arguments that a template needs."""
    return [name for name, rest in _FIELD.findall(template) if name != LABELS or not rest]


def _argument(write: PlanNode, resource: str, field: str) -> str | None:
    """For "order:{id}" that is `order_id` or `order`, and `id` only in a tool such as `cancel_order`."""
    # Its own templates may also name what the framework passes, which no schema lists.
    own = [
        name for text in (*write.effects, *write.relies_on) if text != "{computed}" for name in fields(text)
    ]
    arguments = list(dict.fromkeys([*(write.arguments or ()), *own]))
    if field in arguments and (_subject(field) or set(name_words(write.name)) & _subject(shape(resource))):
        return field
    subject = _subject(field) or _subject(shape(resource))
    alike = [name for name in arguments if subject and _subject(name) == subject]
    return alike[0] if len(alike) == 1 else None


def _subject(name: str) -> frozenset[str]:
    return frozenset(name_words(name)) - _GENERIC
