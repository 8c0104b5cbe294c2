"""The log's terms and values as people read them."""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, NamedTuple

from auditcore import Review, Step
from auditcore.adapter import json_or_text, readable

Path = tuple[str | int, ...]
_ABSENT = object()
# Controls, and characters that hide or reorder text. Joiners are left, since scripts and emoji need them.
_UNSEEN = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\xad\u200b\u202a-\u202e\u2060-\u2069\ufeff]")


class Status(NamedTuple):
    words: str
    tone: str


REVIEW_STATES = {
    "pending": Status("Waiting", "medium"),
    "approved": Status("Approved, not yet run", "low"),
    "executed": Status("Approved and run", "pass"),
    "rejected": Status("Rejected", "high"),
    "expired": Status("Expired", "neutral"),
    "withdrawn": Status("Withdrawn", "neutral"),
    "superseded": Status("Superseded", "neutral"),
}
ACTION_STATES = {
    "committed": Status("Done", "pass"),
    "no_effect": Status("Had no effect", "neutral"),
    "in_doubt": Status("In doubt", "medium"),
    "undone": Status("Undone", "neutral"),
    "undo_failed": Status("Undo failed", "high"),
    "undo_in_doubt": Status("Undo in doubt", "medium"),
}
RUN_STATES = {
    "ok": Status("Finished", "neutral"),
    "error": Status("Failed", "high"),
    "paused": Status("Paused", "medium"),
    "incomplete": Status("Not finished", "low"),
}
OUTCOMES = {
    "ran": Status("Ran", "low"),
    "refused": Status("Refused", "high"),
    "held": Status("Held", "medium"),
    "deduplicated": Status("Repeats", "declared"),
    "shadow": Status("Shadow stops", "matched"),
}
NEEDS = {
    "in_doubt": "Nobody knows whether this took effect. Until it is settled, its record cannot be changed.",
    "failed_undo": "Undoing this failed, so it still stands.",
    "late_outcome": "Its worker reported another outcome after this had been settled.",
    "reversal": "This is to be undone, and a person must do it by hand.",
}
FINDINGS = {
    "happened": "It happened",
    "not_happened": "It did not happen, and may be tried again",
    "undone": "It has been undone",
    "not_undone": "It was not undone",
}
DEVELOPMENTS = {
    "committed": "Took effect",
    "no_effect": "Had no effect",
    "absent": "Had no effect",
    "undo_started": "Undo begun",
}
LABELS = {"subject": "Customer", "actor": "Requested by"}


def humane(name: Any) -> str:
    """`issue_refund` and `issueRefund` are "Issue refund"."""
    text = re.sub(r"(?<=[a-z])([A-Z])(?=[a-z])", lambda m: f" {m[1].lower()}", str(name)).replace("_", " ")
    text = re.sub(r"\bid\b", "ID", text.strip()) or str(name)
    return text[:1].upper() + text[1:]


def sentence(text: Any) -> str:
    """A message of the core's. It may begin with a name, so only a plain word gets a capital."""
    text = re.sub(r"^[a-z]+(?= )", lambda m: m[0].capitalize(), str(text).strip())
    return text if text.endswith((".", "?", "!")) else f"{text}."


def deciders(review: Review) -> str:
    """All who approved, and not only the last."""
    agreed = review.approvers if review.state in ("approved", "executed") else ()
    return " and ".join(approver.by for approver in agreed) or review.decided_by or ""


def reasons(review: Review) -> list[tuple[str | None, str]]:
    """Why it was held, in parts, each with the rule that gave it."""
    found: list[tuple[str | None, str]] = []
    rest = review.reason
    for rule in reversed(review.rules):
        before, named, why = rest.rpartition(f"the rule {rule!r}: ")
        found.insert(0, (rule, why if named else ""))
        rest = before.removesuffix("; ") if named else rest
    return [(None, rest), *found] if rest else found


def path_words(path: Path) -> str:
    return " · ".join(str(step + 1) if isinstance(step, int) else humane(step) for step in path) or "Value"


def shown(value: Any, limit: int | None = None) -> str:
    plain = readable(value)
    if isinstance(plain, bool):
        return "Yes" if plain else "No"
    if plain is None or plain in ("", [], {}):
        return "(empty)"
    text = plain if isinstance(plain, str) else json.dumps(plain, ensure_ascii=False)
    text = text if limit is None or len(text) <= limit else text[: limit - 1] + "…"
    return _UNSEEN.sub(lambda found: f"⟨U+{ord(found[0]):04X}⟩", text)


def leaves(value: Any) -> dict[Path, Any]:
    return dict(_leaves((), readable(value)))


def _leaves(path: Path, plain: Any) -> Iterator[tuple[Path, Any]]:
    if plain and isinstance(plain, dict | list):
        for step, item in plain.items() if isinstance(plain, dict) else enumerate(plain):
            yield from _leaves((*path, step), item)
    else:
        yield path, plain


@dataclass(frozen=True)
class Pair:
    label: str
    before: str
    after: str
    differs: bool


def side_by_side(before: Any, after: Any, limit: int | None = None) -> list[Pair]:
    old, new = leaves(before), leaves(after)
    return [
        Pair(
            path_words(path),
            shown(old[path], limit) if path in old else "(none)",
            shown(new[path], limit) if path in new else "(none)",
            old.get(path, _ABSENT) != new.get(path, _ABSENT),
        )
        for path in old | new
    ]


def evidence_pairs(evidence: Any) -> list[Pair]:
    """What has changed comes first. Tools often return their records as JSON text."""
    seen, live = (json_or_text(v) if str(v)[:1] in "{[" else v for v in (evidence.seen, evidence.live))
    seen, live = live if evidence.is_check else seen, seen if evidence.live_at is None else live
    return sorted(side_by_side(seen, live, 1000), key=lambda pair: not pair.differs)


class Said(NamedTuple):
    speaker: str
    """`user`, `agent` or `tool`."""
    name: str
    text: str


def talk(steps: Iterable[Step]) -> list[Said]:
    found = []
    for step in steps:
        if step.kind == "tool_call":
            found.append(Said("tool", humane(step.name), brief(step.args)))
        elif step.kind == "message" and step.result:
            found.append(Said("user", humane(step.agent), shown(step.result, 5000)))
        elif step.kind == "decision" and step.result:
            found.append(Said("agent", "Agent", shown(step.result, 5000)))
    return found


def brief(arguments: Any) -> str:
    parts = [f"{path_words(path)}: {shown(value, 60)}" for path, value in leaves(arguments).items() if path]
    return ", ".join(parts[:4] + ["…"] * (len(parts) > 4))


def instant(seconds: float) -> datetime:
    """An expiry can be set beyond the calendar."""
    return datetime.fromtimestamp(min(max(seconds, 0), 253402300799), UTC)


def dollars(amount: float) -> str:
    return f"${amount:,.4f}" if 0 < amount < 0.1 else f"${amount:,.2f}"
