"""What waits in an outbox, and how a batch of it is stored."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from auditcore._log.events import Draft, Event
from auditcore._log.log import Fence, Log, Survey, Wanted

LARGEST_BATCH, _LARGEST_BATCH_BYTES = 1000, 4 * 2**20


@dataclass(eq=False)
class Entry:
    """An event to store. With no draft it is a mark, which learns how far the log has come at its place."""

    draft: Draft | None = None
    wanted: Sequence[Wanted] = ()
    after: "Entry | None" = None
    complete: Callable[[Survey, Sequence[Draft]], None] | None = None
    """Fills in what only the store knows, once `after` has its position. It gets the answers to `wanted`, and
    the drafts ahead of this one that are not stored yet."""
    stored: Callable[[], None] | None = None
    failed: Callable[[Exception], None] | None = None
    dropped: Callable[[Exception], None] | None = None
    """Called if it turns out that the store can never take it."""
    position: int | None = None
    size: int = 0


def next_batch(entries: Iterable[Entry], most: int) -> tuple[list[Entry], bool]:
    """The first few, and whether that is all of them."""
    batch: list[Entry] = []
    size = 0
    for entry in entries:
        size += entry.size
        full = len(batch) >= most or size > _LARGEST_BATCH_BYTES
        if batch and (full or (entry.after and entry.after.position is None)):
            return batch, False
        batch.append(entry)
    return batch, True


def store_batch(
    log: Log,
    batch: list[Entry],
    extra: Sequence[Draft] = (),
    durable: bool = False,
    fence: Fence | None = None,
) -> list[Event]:
    """Gives each entry its position, and returns the events of `extra`."""
    wanted = [asked for entry in batch if entry.complete for asked in entry.wanted]
    survey, drafts = log.survey(wanted) if wanted else Survey({}, {}, {}), list[Draft]()
    for entry in batch:
        complete, entry.complete = entry.complete, None
        if complete:
            complete(survey, drafts)
        if entry.draft:
            drafts.append(entry.draft)
    events = log.append([*drafts, *extra], durable=durable, fence=fence) if drafts or extra else []
    following = 0
    for entry in batch:
        if following < len(events):
            entry.position = events[following].seq - (entry.draft is None)
        else:
            entry.position = events[-1].seq if events else batch[0].position or log.store.size()
        following += entry.draft is not None
    return events[len(drafts) :]
