"""Which public keys are believed, and for what. Trust never comes from the log."""

import re
import tomllib
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
from cryptography.hazmat.primitives.serialization import load_pem_public_key

from auditcore._inputs.files import read_text
from auditcore._log.signing.keys import inline_pem, is_signed_by, key_id, load_signer
from auditcore._model.errors import InputError, suggestion
from auditcore._model.settings import Inline, Settings, StrPath

ROLES = frozenset({"record", "approve", "erase"})
RETIRING = 2**53
"""A `retired_size` that stops a key's holders from signing, while it is found out where they stopped."""
_PEM = re.compile(r"-----BEGIN PUBLIC KEY-----[^-]*-----END PUBLIC KEY-----")
_FIELDS = {
    "name": str,
    "public_key": str,
    "roles": list,
    "vouches": list,
    "retired_size": int,
    "retired_head": str,
}


@dataclass(frozen=True)
class TrustedKey:
    key: Ed25519PublicKey
    roles: frozenset[str] = ROLES
    name: str | None = None
    retired_size: int | None = None
    """The position at which the key was retired. Later events by it do not verify."""
    retired_head: str | None = None
    """That checkpoint's head, so that a thief of the key cannot rewrite the events before it either."""
    vouches: frozenset[str] | None = None
    """The roles that its approvals may claim for a person. None is any, as for a key with no table."""


class Trust:
    def __init__(self, keys: Iterable[TrustedKey]) -> None:
        self.keys = {key_id(trusted.key): trusted for trusted in keys}

    def objection(self, key: str, role: str | None, seq: int) -> str | None:
        """Why `key` may not sign in `role` at this place in the log, or None if it may."""
        trusted = self.keys.get(key)
        if trusted is None:
            return f"key {key} is not trusted"
        if role and role not in trusted.roles:
            return f"key {key} does not have the {role} role"
        if trusted.retired_size is not None and seq > trusted.retired_size:
            when = "just now" if trusted.retired_size == RETIRING else f"after event {trusted.retired_size}"
            return f"key {key} was retired {when}"
        return None

    def vouches(self, key: str, role: str | None) -> bool:
        allowed = self.keys[key].vouches if key in self.keys else frozenset[str]()
        return role is None or allowed is None or role in allowed

    def signed(self, key: str, signature: bytes, message: bytes) -> bool:
        return is_signed_by(key, self.keys[key].key, signature, message)


def load_trust(settings: Settings, paths: Iterable[StrPath] = ()) -> Trust:
    """The keys in `paths`, else in the configured trust file, else the local key in every role."""
    files: list[StrPath | Inline] = list(paths) or ([settings.trust] if settings.trust else [])
    if files:
        return Trust(trusted for path in files for trusted in read_trust_file(path))
    try:
        return Trust([TrustedKey(load_signer(settings, create=False).public)])
    except InputError as error:
        raise InputError(
            "there is no key to trust: name the signer's public key with --key or AUDITCORE_TRUST"
        ) from error


def read_trust_file(path: StrPath | Inline) -> list[TrustedKey]:
    """A TOML file of `[[keys]]` with roles, or bare PEM public keys, which have every role."""
    if isinstance(path, Inline):
        text = path.text if "[[keys]]" in path.text else inline_pem(path)
    else:
        text = read_text(path)
    if text.lstrip().startswith("-----BEGIN"):
        if not (blocks := _PEM.findall(text)):
            raise InputError(f"{path}: holds no public key; `auditcore key` prints one")
        return [TrustedKey(_public_key(block, str(path))) for block in blocks]
    try:
        entries = tomllib.loads(text).get("keys")
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path}: neither a PEM public key nor a TOML trust file: {error}") from error
    if not entries or not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
        raise InputError(f"{path}: a trust file needs at least one [[keys]] table")
    keys = [_entry(entry, f"{path}: key {number}") for number, entry in enumerate(entries, 1)]
    if len(Trust(keys).keys) < len(keys):
        raise InputError(f"{path}: one public key is listed twice")
    return keys


def _entry(entry: dict[str, Any], where: str) -> TrustedKey:
    for name, value in entry.items():
        if name not in _FIELDS:
            raise InputError(f"{where}: unknown field {name!r}; {suggestion(name, _FIELDS)}")
        if not isinstance(value, _FIELDS[name]):
            raise InputError(f"{where}: {name} must be of type {_FIELDS[name].__name__}")
    if missing := {"public_key", "roles"} - entry.keys():
        raise InputError(f"{where}: {min(missing)} is missing")
    roles = frozenset(str(role).lower() for role in entry["roles"])
    if unknown := roles - ROLES:
        raise InputError(f"{where}: unknown role {min(unknown)!r}; {suggestion(min(unknown), ROLES)}")
    key = _public_key(entry["public_key"], where)
    vouches = frozenset(str(role).casefold() for role in entry.get("vouches", ()))
    return TrustedKey(
        key, roles, entry.get("name"), entry.get("retired_size"), entry.get("retired_head"), vouches
    )


def _public_key(pem: str, where: str) -> Ed25519PublicKey:
    try:
        key = load_pem_public_key(
            "\n".join(line.strip() for line in pem.splitlines() if line.strip()).encode()
        )
    except (ValueError, UnsupportedAlgorithm):
        key = None
    if not isinstance(key, Ed25519PublicKey):
        raise InputError(f"{where}: not an Ed25519 public key in PEM form")
    return key
