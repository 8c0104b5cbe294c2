"""An operator's work: settling, undoing and pausing."""

import logging
from typing import Any, Literal

from fastapi import HTTPException

import auditcore
from auditcore.adapter import ActionStanding
from auditcore_console._access.people import Person
from auditcore_console._jobs.desk import Desk, finding
from auditcore_console._jobs.reviews import required, said

Finding = Literal["happened", "not_happened", "undone", "not_undone", "look_up"]
Scope = Literal["everything", "tool", "resource", "model"]
IN_EFFECT = ("committed", "undo_failed")
_STILL_IN_DOUBT = "The tool has no lookup, or that could not tell. Look in the other system, and settle it."


def find(desk: Desk, action_id: str) -> ActionStanding:
    with finding("action"):
        return desk.reader.action(action_id)


def findings(action: ActionStanding) -> tuple[Finding, ...]:
    """What a person can say of it. Its need and state are read apart: another may settle in between."""
    match action.needs, action.call.state:
        case "in_doubt", "undo_in_doubt":
            return "undone", "not_undone"
        case ("in_doubt", "in_doubt") | ("late_outcome", _):
            return "happened", "not_happened"
        case "failed_undo" | "reversal", "committed" | "undo_failed":
            return ("undone",)
    return ()


def settle(
    desk: Desk, person: Person, action_id: str, outcome: Finding, *, reason: str | None, result: Any = None
) -> ActionStanding:
    """Of two people who settle at once, the second must not overrule the first unawares."""
    _require_operator(person)
    action = find(desk, action_id)
    if not (possible := findings(action)):
        raise HTTPException(409, "This action does not need settling now. Someone may have been quicker.")
    if outcome == "look_up":
        try:
            auditcore.resolve(action.id)
        except auditcore.ActionInDoubt as error:  # Its own advice is a command.
            raise HTTPException(409, _STILL_IN_DOUBT) from error
    elif outcome in possible:
        told = required(reason)
        auditcore.resolve(action.id, outcome, result=result, by=person.id, reason=told, was=action.call.state)
    else:
        raise HTTPException(409, f"As this action stands now, say one of: {', '.join(possible)}.")
    return find(desk, action.id)


def undo(desk: Desk, person: Person, action_id: str, *, reason: str | None) -> ActionStanding:
    _require_operator(person)
    action, told = find(desk, action_id), required(reason)
    try:
        undone_now = auditcore.undo(action.id, by=person.id, reason=told)
    except auditcore.ReviewRequired:  # It has no undo, and now needs a person.
        return find(desk, action.id)
    except auditcore.AuditError:
        raise
    except Exception as error:  # The log has the message, with its secrets taken out.
        logging.getLogger("auditcore.console").warning("an undo raised %s", type(error).__name__)
        raise HTTPException(502, "The undo failed. It can be tried again.") from error
    if not undone_now:
        raise HTTPException(409, "This action had been undone already.")
    return find(desk, action.id)


def pause(person: Person, scope: Scope, name: str | None, *, reason: str | None) -> None:
    _require_operator(person)
    auditcore.pause(reason=required(reason), by=person.id, **_named(scope, name))


def is_unknown_tool(desk: Desk, name: str) -> bool:
    """A pause with a typo holds nothing, while its operator believes that the payments have stopped."""
    return not set(name) & set("*?[") and not desk.reader.runs(tool=name, limit=1).items


def unpause(person: Person, scope: Scope, name: str | None, *, reason: str | None) -> None:
    _require_operator(person)
    auditcore.unpause(reason=said(reason), by=person.id, **_named(scope, name))


def _named(scope: Scope, name: str | None) -> dict[str, str]:
    name = (name or "").strip()
    if scope == "everything" and name:
        raise auditcore.InputError(f"Say whether {name!r} is a tool, a resource or a model.")
    if scope != "everything" and not name:
        raise auditcore.InputError(f"Name the {scope}.")
    return {scope: name} if name else {}


def _require_operator(person: Person) -> None:
    if not person.operates:
        raise HTTPException(403, "For this you need the role operator.")
