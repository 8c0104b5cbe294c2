"""Signed statements about a log, such as checkpoints, seals and the ends of exported runs."""

import json
import time
from typing import Any

from auditcore._inputs.files import read_text
from auditcore._log.events import FORMAT, refuse_newer
from auditcore._log.order import Pin
from auditcore._log.signing.keys import Signer
from auditcore._log.signing.trust import Trust
from auditcore._model.errors import InputError, VerificationError
from auditcore._model.settings import StrPath
from auditcore._model.values import canonical_json

SIGNING_PREFIX = b"auditcore.statement\n"


def sign_statement(signer: Signer, kind: str, **fields: Any) -> dict[str, Any]:
    body = {"v": FORMAT, "type": kind, **fields, "at": time.time_ns() // 1000, "key": signer.id}
    return {**body, "signature": signer.sign(SIGNING_PREFIX + canonical_json(body)).hex()}


def check_statement(statement: Any, kind: str, trust: Trust, where: str, *, size: int = 0) -> None:
    """Raise unless a trusted key, not retired before a log had `size` events, signed this statement."""
    if not isinstance(statement, dict) or statement.get("type") != kind:
        raise InputError(f"{where}: not a signed {kind}")
    refuse_newer(statement.get("v"), where)
    body = {name: value for name, value in statement.items() if name != "signature"}
    key = str(statement.get("key"))
    if objection := trust.objection(key, None, size):
        raise VerificationError(f"{where}: {objection}")
    try:
        signature = bytes.fromhex(statement["signature"])
    except (KeyError, TypeError, ValueError):
        signature = b""
    if not trust.signed(key, signature, SIGNING_PREFIX + canonical_json(body)):
        raise VerificationError(f"{where}: the signature of the {kind} does not match")


def read_checkpoint(path: StrPath, trust: Trust) -> Pin:
    return Pin.of(read_statement(path, trust), "the checkpoint")


def read_statement(path: StrPath, trust: Trust) -> dict[str, Any]:
    try:
        statement = json.loads(read_text(path))
    except (json.JSONDecodeError, RecursionError) as error:
        raise InputError(f"{path}: not a signed checkpoint: {error}") from error
    size = statement.get("size") if isinstance(statement, dict) else None
    check_statement(statement, "checkpoint", trust, str(path), size=size if isinstance(size, int) else 0)
    return dict(statement)
