"""The one word that people are shown for each stored value. Logs, JSON and flags keep the stored one."""

_WORDS = {
    # What became of a call
    "blocked": "refused",
    "held": "held",
    "duplicate": "repeat",
    "in_doubt": "in doubt",
    "undone": "undone",
    # What a rule does to a call
    "block": "refused",
    "review": "held",
    "warn": "warning",
}
VERDICTS = {
    "allow": "holds",
    "rollback": "no longer holds",
    "block": "breaks the policy",
    "human_review": "needs a person",
}
"""A verdict says why, and not what became of the call: after any of the last three, it may be undone."""


def word(stored: str) -> str:
    """For a step's status, the gate's decision, an action's state or a rule's outcome."""
    return _WORDS.get(stored) or stored.replace("_", " ")


def predicate(stored: str) -> str:
    """The same word as it follows "is"."""
    return f"a {word(stored)}" if stored == "duplicate" else word(stored)


def stored_status(typed: str) -> str:
    """The status that someone means who types the word that they were shown."""
    return next((stored for stored, shown in _WORDS.items() if shown == typed), typed)
