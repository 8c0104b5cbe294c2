"""Repairs and upgrades."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from auditcore._log.events import FORMAT, Draft, Kind
from auditcore._log.identity import Identity
from auditcore._log.integrity.verify import verify
from auditcore._log.lines import LineFile
from auditcore._log.log import new_id
from auditcore._log.opening import is_database, open_log
from auditcore._log.seals import seal_events
from auditcore._log.signing.keys import load_signer
from auditcore._model.errors import InputError, VerificationError
from auditcore._model.settings import StrPath, settings


@dataclass(frozen=True)
class Upgrade:
    source: str
    format: int
    upgraded: bool
    roles: list[str]
    """The database roles whose grants were renewed."""


def upgrade(location: StrPath | None = None) -> Upgrade:
    """Give a store today's format, and seal its events if this process has a trusted key."""
    if location is not None and not is_database(location):
        raise InputError(f"{location}: not a store. Only a store has to be upgraded.")
    log = open_log(location)
    was_current, roles = log.store.is_current(), log.store.upgrade()
    with suppress(InputError):  # Without a key the workers seal it, bit by bit.
        seal_events(log.store, load_signer(settings(), create=False), log.identity.trust)
    return Upgrade(log.store.name, FORMAT, not was_current, roles)


def repair(location: StrPath | None = None) -> str:
    """Mend a file's torn last line, or a store's indexes, and say what was done. No event is changed."""
    if location is not None and not is_database(location):
        if not _begins_like_a_record(Path(location)):
            raise InputError(f"{location}: not an auditcore store or log")
        torn = LineFile(Path(location), Identity(settings())).repair()
        return f"kept {torn} torn bytes in a signed repair event" if torn else "nothing to repair"
    result = verify(location)
    if result.ok:
        return "nothing to repair"
    if not result.indexes_differ:
        raise VerificationError(f"{result.source}: {result.problem}. Only a backup can mend that.")
    draft = Draft(Kind.REPAIR, new_id(), {"rebuilt": "indexes"})
    log = open_log(location)
    log.append([draft], durable=True, also=log.store.rebuild_indexes)
    return "rebuilt the indexes from the events"


def _begins_like_a_record(path: Path) -> bool:
    with path.open("rb") as file:
        start = file.read(20).removeprefix(b"\xef\xbb\xbf").lstrip()
    return bool(start) and any(
        start[: len(mark)] == mark[: len(start)] for mark in (b'{"action_type"', b'{"after"')
    )
