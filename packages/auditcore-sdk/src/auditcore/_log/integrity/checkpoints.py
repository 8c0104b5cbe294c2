"""Making a checkpoint, and checking without the log that one extends another."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from auditcore._inputs.files import read_text
from auditcore._log.integrity.proofs import Prover, Rebuilder, require_root
from auditcore._log.integrity.verify import Verification, verify
from auditcore._log.opening import is_database, open_log
from auditcore._log.order import Pin
from auditcore._log.signing.keys import load_signer
from auditcore._log.signing.trust import load_trust
from auditcore._log.statements import read_checkpoint, read_statement, sign_statement
from auditcore._model.errors import InputError, VerificationError
from auditcore._model.settings import StrPath, settings

_LARGEST_BYTES = 2**16


@dataclass
class CheckpointVerification(Verification):
    """Of a checkpoint alone: no event was seen."""


def checkpoint(
    location: StrPath | None = None, extends: StrPath | None = None
) -> tuple[Verification, dict[str, Any] | None]:
    """A signed statement of the log's size and root. A log that does not verify gets none."""
    result = verify(location, checkpoint=extends)
    if not result.ok:
        return result, None
    signer = load_signer(settings(), create=False)
    claims: dict[str, Any] = {
        "size": result.size,
        "head": result.head,
        "count": result.events,
        "root": result.root,
    }
    if location is None or is_database(location):
        open_log(location).try_to_seal()
    if extends is not None:
        log = open_log(location)
        earlier = read_checkpoint(extends, log.identity.trust)
        claims["proof"] = Prover(log.store, log.identity.trust, result.size + 1, result.size, earlier).before(
            None
        )
    return result, sign_statement(signer, "checkpoint", **claims)


def is_checkpoint(location: StrPath) -> bool:
    try:
        if (
            not Path(location).is_file()
            or Path(location).stat().st_size > _LARGEST_BYTES
            or is_database(location)
        ):
            return False
        return bool(json.loads(read_text(location))["type"] == "checkpoint")
    except (LookupError, OSError, RecursionError, TypeError, ValueError):
        return False


def verify_checkpoint(later: StrPath, keys: Sequence[StrPath], earlier: StrPath | None) -> Verification:
    if earlier is None:
        raise InputError(f"{later}: it is a checkpoint. Give it, or an earlier one, as --checkpoint.")
    trust, result = load_trust(settings(), keys), CheckpointVerification(str(later))
    try:
        statement, pinned = read_statement(later, trust), read_checkpoint(earlier, trust)
        require_root(pin := Pin.of(statement, "it"))
        rebuilder = Rebuilder(pinned)
        if pin.size < pinned.size:
            raise VerificationError(f"it ends at event {pin.size}, before the checkpoint at {pinned.size}")
        if pin.size == pinned.size and pin.root != pinned.root:
            raise VerificationError(f"it and the checkpoint state different logs up to event {pin.size}")
        if pin.root != pinned.root:
            remedy = "make one with `auditcore checkpoint --extends`"
            if "proof" not in statement:
                raise VerificationError(f"it holds no proof; {remedy}")
            rebuilder.finish(statement, remedy)
    except VerificationError as error:
        result.problem = str(error)
        return result
    result.size, result.head, result.root, result.checkpoint = pin.size, pin.head, pin.root, pinned.size
    return result
