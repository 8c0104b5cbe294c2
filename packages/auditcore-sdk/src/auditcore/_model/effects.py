"""Whether a tool reads or writes: by its decorator, else by the user's globs, else by its verb."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from functools import lru_cache

from auditcore._model.settings import settings
from auditcore._model.trace import Effect, Step

READ_VERBS = frozenset(
    """browse calculate check compute count describe fetch find get glob grep inspect list load look lookup
    query read retrieve search show think view""".split()  # noqa: SIM905
)
WRITE_VERBS = frozenset(
    """add append apply approve assign book buy cancel charge close commit create delete deploy drop edit
    exchange insert issue merge modify move pay place post publish purchase push put refund remove rename
    reply reserve return save schedule sell send set submit transfer update upload upsert write""".split()  # noqa: SIM905
)
_CONJUNCTIONS = frozenset({"and", "or", "then"})


class Effects:
    """Classifies tools. The globs given here, as from a suite, come before those in the settings."""

    def __init__(self, reads: Sequence[str] = (), writes: Sequence[str] = ()) -> None:
        configured = settings()
        self._globs: list[tuple[Effect, Sequence[str]]] = [
            ("write", writes),
            ("read", reads),
            ("write", configured.writes),
            ("read", configured.reads),
        ]

    def of(self, step: Step) -> Effect | None:
        if step.effect or step.kind != "tool_call":
            return step.effect
        return self.of_tool(step.name or "")

    def of_tool(self, name: str) -> Effect | None:
        for effect, globs in self._globs:
            if any(fnmatchcase(name.lower(), glob.lower()) for glob in globs):
                return effect
        return _by_verb(name)


def delegate_of(step: Step) -> str | None:
    """The agent that a call only passes work or control to. What that agent does has steps of its own."""
    agent = step.node_attrs.get("handoff") or step.node_attrs.get("delegate")
    return str(agent) if agent else None


@lru_cache(maxsize=4096)
def name_words(name: str) -> tuple[str, ...]:
    """The words of a name in snake, kebab or camel case."""
    return tuple(
        word.lower() for word in re.findall(r"[A-Z]{2,}s(?![a-z])|[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)
    )


@lru_cache(maxsize=4096)
def _by_verb(name: str) -> Effect | None:
    """The first verb decides (`get_refund` reads), unless a write is joined to it (`get_or_create`)."""
    words = name_words(name)
    # Frameworks name their handoffs `transfer_to_AGENT`, which cannot be told from a transfer of money.
    if words[:2] == ("transfer", "to"):
        return None
    # CrewAI's own tools bring back a coworker's answer. The coworker's calls are steps of their own.
    if words[-2:] == ("to", "coworker") and words[:2] in (("delegate", "work"), ("ask", "question")):
        return "read"
    effect: Effect | None = None
    for before, word in zip(["", *words], words, strict=False):
        if word in WRITE_VERBS and (effect is None or before in _CONJUNCTIONS):
            return "write"
        if word in READ_VERBS:
            effect = "read"
    return effect
