"""The review queue, which lives in the log."""

import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from auditcore._gate.call import recall
from auditcore._gate.call.edits import changes_of
from auditcore._gate.call.facts import read_afresh, redacted
from auditcore._gate.declare.identity import same
from auditcore._gate.recovery.changes import changes_in
from auditcore._gate.recovery.resolve import person
from auditcore._gate.running.runners import SYNC, finish
from auditcore._log.events import Draft, Event, Kind, role_for
from auditcore._log.index import OPEN_REVIEW, term
from auditcore._log.log import Fence, Log, Overtaken, Wanted
from auditcore._log.opening import current_log, existing_log
from auditcore._log.payloads import ReviewAnswered
from auditcore._log.reading.actions import same_person, verified_review
from auditcore._log.stores.queries import END
from auditcore._model.errors import DecisionRefused, InputError, StoreError, warn
from auditcore._model.guarded import Review


def reviews(*, closed: bool = False, live: bool = False, conversation: object = None) -> list[Review]:
    """The reviews that wait for a decision, or were approved and have not run, oldest first.

    `closed` adds all the others. `live` reads again what each open one rests on, with this process's tools.
    """
    log = current_log()
    if closed:
        ids = [event.review or "" for event in log.find(term("kind", Kind.REVIEW))]
    else:
        ids = log.store.unfinished(OPEN_REVIEW)
    found = sorted(
        filter(None, (verified_review(log, review) for review in ids)), key=lambda pair: pair[0].seq
    )
    return [
        _with_live_values(log, asked, review) if live and _is_open(review) else review
        for asked, review in found
        if (closed or _is_open(review)) and (conversation is None or review.conversation == str(conversation))
    ]


def _is_open(review: Review) -> bool:
    return review.state in ("pending", "approved")


def _with_live_values(log: Log, asked: Event, review: Review) -> Review:
    try:
        call = recall.recall(asked)
        facts = finish(read_afresh(SYNC, log, call.facts, call.with_injected({})))
    except InputError as error:
        warn(f"review {review.id} shows its last recorded values: {error}")
        return review
    for fact in facts:
        if fact.failure:
            warn(f"review {review.id} shows a last recorded value: {fact.failure}")
    fresh = redacted(log, facts)
    merged = (new if new.live_at else old for old, new in zip(review.evidence, fresh, strict=True))
    return replace(review, evidence=tuple(merged))


def find_review(log: Log, review_id: str) -> tuple[Event, Review]:
    if found := verified_review(log, review_id.strip().lower()):
        return found
    raise DecisionRefused(f"{log.store.name}: there is no review {review_id!r}", "unknown")


def review(review_id: str, *, live: bool = False) -> Review:
    """One review as it stands now, open or closed. `live` is as for `reviews`."""
    asked, found = find_review(log := existing_log(), review_id)
    return _with_live_values(log, asked, found) if live and _is_open(found) else found


def approve(
    review_id: str,
    *,
    by: str | None = None,
    reason: str | None = None,
    expires_in: float | None = None,
    role: str | None = None,
    arguments: Mapping[str, Any] | None = None,
) -> Review:
    """Let one action run, once, if its policy still allows it then. `expires_in` is in seconds.

    Where a rule asks for a role, `role` says that `by` has it. The review is pending until all have approved.
    `arguments` gives new values by name. Only approvals with the same values add up, and the changed call is
    judged again. Like `reject` and `withdraw`, it raises DecisionRefused if nothing was recorded.
    """
    return _decide(review_id, Kind.APPROVED, by, reason, expires_in, role, arguments)


def reject(review_id: str, *, by: str | None = None, reason: str | None = None) -> Review:
    """Refuse an action, or take back an approval that has not been used. The model is told `reason`."""
    return _decide(review_id, Kind.REJECTED, by, reason)


def withdraw(review_id: str, *, by: str | None = None, reason: str | None = None) -> Review:
    """Close a review whose action is no longer wanted. It needs no approver's key."""
    return _decide(review_id, Kind.WITHDRAWN, by, reason)


class _KeyRefused(DecisionRefused, StoreError):
    """The store would not take an event that does not verify."""


def _require_key(log: Log, kind: Kind, review: Review, role: str | None) -> None:
    identity, key = log.identity, log.identity.signer.id
    if identity.settings.trust and (why := identity.trust.objection(key, role_for(kind), END)):
        raise _KeyRefused(f"cannot record {kind!s}: by {identity.settings.trust}, {why}", "forbidden", review)
    if not identity.trust.vouches(key, role):
        advice = f'Its entry there needs vouches = ["{role}"]'
        message = f"the trust file does not let key {key} vouch for the role {role}. {advice}"
        raise DecisionRefused(message, "forbidden", review)


def _require_person(review: Review, answer: ReviewAnswered) -> None:
    """The gate would not count these approvals, so the person is told now."""
    if not review.needs:
        return
    if not (name := same_person(answer.by or "")):
        raise DecisionRefused("say who approves: pass by=, or --by", "forbidden", review)
    if name == same_person(review.labels.get("actor", "")):
        message = f"{answer.by} is the actor of this run, and cannot approve it"
        raise DecisionRefused(message, "forbidden", review)
    if not any(need.role in (None, answer.role) for need in review.needs):
        message = f"review {review.id} waits for {review.awaits}: say yours with role=, or --role"
        raise DecisionRefused(message, "forbidden", review)


def _require_news(review: Review, answer: ReviewAnswered) -> None:
    if same_person(answer.by or "") in {same_person(approver.by) for approver in review.approvers}:
        said = f"{answer.by} has approved already"
    elif review.needs and not any(need.missing for need in review.needs if need.role in (None, answer.role)):
        said = f"the role {answer.role} has approved already"
    else:
        return
    raise DecisionRefused(f"{said}; review {review.id} waits for {review.awaits}", "decided", review)


def _decide(
    review_id: str,
    kind: Kind,
    by: str | None,
    reason: str | None,
    lasts: float | None = None,
    role: str | None = None,
    arguments: Mapping[str, Any] | None = None,
) -> Review:
    log = existing_log()
    answer = ReviewAnswered(by=log.scrub(person(by)), detail=reason and log.scrub(reason))
    if role:
        answer.role = role.strip().casefold()
    if lasts is not None:
        answer.expires_at = time.time() + lasts
    while True:
        fence = Fence(log.survey([Wanted(term("review", review_id.strip().lower()), 0)]).newest)
        asked, found = find_review(log, review_id)
        if not _is_open(found) or (found.state, kind) == ("approved", Kind.APPROVED):
            raise DecisionRefused(f"review {found.id} is already {found.state}", "decided", found)
        _require_key(log, kind, found, answer.role)
        content = dict(answer.content)
        if kind == Kind.APPROVED:
            _require_person(found, answer)
            if changes := changes_in(log, asked, found, arguments):
                ReviewAnswered.of(content).changes = log.conceal(changes)
            if same(changes, changes_of(found)):
                _require_news(found, answer)
        draft = Draft(kind, asked.run, content, action=found.action_id, review=found.id)
        with suppress(Overtaken):
            log.append([draft], durable=True, fence=fence)
            return find_review(log, review_id)[1]
