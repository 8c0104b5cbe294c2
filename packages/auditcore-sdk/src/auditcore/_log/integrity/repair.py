"""Checkpoints and repairs."""

from pathlib import Path
from typing import Any

from auditcore._log.events import Draft, Kind
from auditcore._log.identity import Identity
from auditcore._log.integrity.verify import Verification, verify
from auditcore._log.lines import LineFile
from auditcore._log.log import new_id
from auditcore._log.opening import is_database, open_log
from auditcore._log.signing.keys import load_signer
from auditcore._log.statements import sign_statement
from auditcore._log.stores import tables
from auditcore._model.errors import InputError, VerificationError
from auditcore._model.settings import StrPath, settings


def checkpoint(location: StrPath | None = None) -> tuple[Verification, dict[str, Any] | None]:
    """A signed statement of the log's size and head. A log that does not verify gets none."""
    result = verify(location)
    if not result.ok:
        return result, None
    signer = load_signer(settings(), create=False)
    return result, sign_statement(signer, "checkpoint", size=result.events, head=result.head)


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
    open_log(location).append([draft], durable=True, also=tables.rebuild_indexes)
    return "rebuilt the indexes from the events"


def _begins_like_a_record(path: Path) -> bool:
    with path.open("rb") as file:
        start = file.read(20).removeprefix(b"\xef\xbb\xbf").lstrip()
    return bool(start) and any(
        start[: len(mark)] == mark[: len(start)] for mark in (b'{"action_type"', b'{"after"')
    )
