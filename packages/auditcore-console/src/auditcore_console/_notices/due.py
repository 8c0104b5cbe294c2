"""The notices that a store calls for. They follow from how things stand, so none is lost with a process."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from auditcore import Review
from auditcore.adapter import ActionStanding, Reader, readable

_OF_NEED = {
    "in_doubt": ("action.in_doubt", "Nobody knows whether an action took effect"),
    "failed_undo": ("action.undo_failed", "An undo failed"),
    "late_outcome": ("action.late_outcome", "An action reported back after it was settled"),
}


@dataclass(frozen=True, kw_only=True)
class Notice:
    id: str
    """The same in every process and on every try."""
    about: str
    """The id of the review or the action."""
    type: str
    headline: str
    at: float
    tool: str
    run: str
    url: str
    details: dict[str, Any] | None
    """These may hold a customer's data."""


@dataclass(frozen=True, kw_only=True)
class Watch:
    reader: Reader
    console_url: str
    overdue_seconds: float
    details: bool

    def due(self) -> list[Notice]:
        """Oldest first."""
        notices = [self._of_review(review) for review in self._reviews()]
        notices += map(self._of_action, self.reader.attention().actions)
        return sorted(filter(None, notices), key=lambda notice: notice.at)

    def _reviews(self) -> Iterator[Review]:
        page = self.reader.reviews(limit=200)
        yield from page.items
        while page.next:
            yield from (page := self.reader.reviews(limit=200, after=page.next)).items

    def _of_review(self, review: Review) -> Notice | None:
        """One that expires is overdue halfway there, while somebody can still decide."""
        overdue_at = review.asked_at + self.overdue_seconds
        if review.expires_at:
            overdue_at = min(overdue_at, (review.asked_at + review.expires_at) / 2)
        what = "A request to undo an action" if review.purpose == "undo" else "An action"
        if time.time() >= overdue_at:
            stage, at = "overdue", overdue_at
            told = "still waits for a decision" if review.state == "pending" else "is approved, but not done"
        elif review.state == "pending":
            stage, at, told = "requested", review.asked_at, "waits for a decision"
        else:
            return None
        return Notice(
            id=f"msg_{review.id}_{stage}",
            about=review.id,
            type=f"review.{stage}",
            headline=f"{what} {told}",
            at=at,
            tool=review.tool,
            run=review.run,
            url=f"{self.console_url}/reviews/{review.id}",
            details=self._details(review.reason, review.arguments, review.labels),
        )

    def _of_action(self, action: ActionStanding) -> Notice | None:
        if action.needs not in _OF_NEED:  # A request to undo is a review.
            return None
        kind, headline = _OF_NEED[action.needs]
        return Notice(
            id=f"msg_{action.id}_{round(action.since * 1e6)}",
            about=action.id,
            type=kind,
            headline=headline,
            at=action.since,
            tool=action.call.tool,
            run=action.run,
            url=f"{self.console_url}/actions/{action.id}",
            details=self._details(action.detail, action.call.arguments, action.labels),
        )

    def _details(self, reason: str | None, arguments: Any, labels: dict[str, str]) -> dict[str, Any] | None:
        details = {"reason": reason, "arguments": readable(arguments), "labels": labels}
        return details if self.details else None


def timestamp(at: float) -> str:
    return datetime.fromtimestamp(at, UTC).isoformat().replace("+00:00", "Z")
