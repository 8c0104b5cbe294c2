"""Reviews and sweeps, for a terminal."""

from collections.abc import Iterator, Sequence

from auditcore._gate.recovery.sweep import Swept
from auditcore._model.guarded import Evidence, Review
from auditcore._model.words import word
from auditcore._report.text import inline, moment

_VALUE_CHARS = 500


def reviews_text(reviews: Sequence[Review]) -> str:
    return "\n\n".join("\n".join(_review(review)) for review in reviews) or "No reviews are open."


def _review(review: Review) -> Iterator[str]:
    wish = "undo by hand: " if review.purpose == "undo" else ""
    state = "approved, not yet run" if review.state == "approved" else review.state
    yield f"{review.id}  {state}  {wish}{inline(review.tool)} {inline(review.arguments)}"
    if review.edited_arguments is not None:
        yield f"  changed:  to {inline(review.edited_arguments)} by {inline(review.edited_by)}"
    yield f"  why:      {inline(review.reason)}"
    yield f"  asked:    {moment(review.asked_at)} in run {inline(review.run)}"
    if review.conversation:
        yield f"  thread:   {inline(review.conversation)}"
    if review.labels:
        yield f"  labels:   {inline(review.labels)}"
    if review.expires_at:
        yield f"  expires:  {moment(review.expires_at)}"
    if review.approvers and review.needs:
        names = (f"{given.by} ({given.role})" if given.role else given.by for given in review.approvers)
        yield f"  approved: {inline(', '.join(names))}"
    if review.awaits:
        yield f"  awaits:   {inline(review.awaits)}"
    if review.decided_at:
        who = f" by {inline(review.decided_by)}" if review.decided_by else ""
        yield f"  decided:  {moment(review.decided_at)}{who}" + (
            f": {inline(review.note)}" if review.note else ""
        )
    for entry in review.evidence:
        yield from _evidence(entry)


def _evidence(entry: Evidence) -> Iterator[str]:
    yield f"  {'check' if entry.is_check else 'relies on'} {inline(entry.resource)}" + (
        "  (CHANGED)" if entry.changed else ""
    )
    if not entry.is_check:
        yield f"    agent saw  {inline(entry.seen, _VALUE_CHARS)}  at {moment(entry.seen_at)}"
    if entry.live_at is None:
        yield "    last read  failed"
    else:
        yield f"    last read  {inline(entry.live, _VALUE_CHARS)}  at {moment(entry.live_at)}"


def sweep_text(found: Sequence[Swept]) -> str:
    lines = []
    for swept in found:
        lines.append(f"{swept.action_id}  {word(swept.status)}  {inline(swept.tool)}: {inline(swept.reason)}")
        lines += [line for entry in swept.evidence for line in _evidence(entry)]
    if any(swept.status == "stale" for swept in found):
        lines.append("Nothing was changed. Add --apply to undo the stale ones.")
    return "\n".join(lines) or "No action in this period fails its still_holds."
