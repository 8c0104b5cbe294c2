"""The keys, the secret and the trust file that a fleet shares. Edits keep the file's comments."""

import re
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

from auditcore._inputs.files import read_text, write_file
from auditcore._log.identity import TRUST_RECHECK_SECONDS
from auditcore._log.integrity.verify import verify
from auditcore._log.log import Log
from auditcore._log.seals import order_now
from auditcore._log.signing.keys import (
    create_private,
    key_id,
    load_signer,
    new_key_pem,
    new_secret,
    public_pem,
)
from auditcore._log.signing.trust import RETIRING, ROLES, Trust, TrustedKey, read_trust_file
from auditcore._log.statements import read_checkpoint
from auditcore._model.errors import InputError, VerificationError, suggestion
from auditcore._model.settings import is_postgres, settings

FIRST_KEYS: Mapping[str, Sequence[str]] = {
    "worker": ["record"],
    "approver": ["approve", "record"],  # Running what was approved, and settling a doubt, are records.
    "eraser": ["erase"],
}
_HEADING = (
    "# The keys that may sign this fleet's log. It holds no secret, but whoever can edit it can sign.\n"
)
_UNFINISHED = re.compile(rf"^retired_size = {RETIRING}\n", re.MULTILINE)
_TABLE = re.compile(r"^(?=[ \t]*\[\[[ \t]*keys[ \t]*\]\])", re.MULTILINE)


@dataclass(frozen=True)
class FleetKey:
    name: str
    id: str
    roles: Sequence[str]
    private_key: str | None


@dataclass(frozen=True)
class Fleet:
    trust: str
    secret: str
    keys: Sequence[FleetKey]


@dataclass(frozen=True)
class Retirement:
    id: str
    size: int
    head: str | None
    disowned: int
    """How many events the key signed after the checkpoint. They no longer verify."""


def init(folder: Path) -> Fleet:
    """A key or a secret that is in the folder already is kept, so that a store's own can be carried over."""
    trust, secret = folder.absolute() / "trust.toml", folder.absolute() / "secret"
    if trust.exists():
        raise InputError(f"{trust} exists already; add a key to it with `auditcore fleet add`")
    create_private(secret, new_secret())
    keys, text = [], _HEADING
    for name, roles in FIRST_KEYS.items():
        public = _private_key(path := trust.with_name(f"{name}.pem"))
        keys.append(FleetKey(name, key_id(public), roles, str(path)))
        text += _table(name, public, roles)
    create_private(trust.with_name(".gitignore"), b"*.pem\nsecret\n")
    write_file(trust, text)
    return Fleet(str(trust), str(secret), keys)


def add(trust: Path | None, name: str, roles: Iterable[str], public_key: Path | None = None) -> FleetKey:
    """Trust one more key. Unless its public half is given, it is made beside the trust file."""
    trust, known, parts = _editable(trust)
    chosen = sorted({role.strip().lower() for listed in roles for role in listed.split(",")})
    if unknown := set(chosen) - ROLES:
        raise InputError(f"unknown role {min(unknown)!r}; {suggestion(min(unknown), ROLES)}")
    if not re.fullmatch(r"\w[\w.@-]{0,99}", name):
        raise InputError(f"{name!r} cannot name a key: use letters, digits and . @ - _")
    if name.casefold() in {(key.name or "").casefold() for key in known}:
        raise InputError(f"{trust}: a key is named {name!r} already")
    path = None if public_key else trust.absolute().with_name(f"{name}.pem")
    public, *more = [_private_key(path)] if path else [key.key for key in read_trust_file(public_key or "")]
    if more:
        raise InputError(f"{public_key}: holds several keys; add one at a time")
    if key_id(public) in Trust(known).keys:
        raise InputError(f"{trust}: key {key_id(public)} is listed already")
    write_file(trust, "".join(parts).rstrip() + "\n" + _table(name, public, chosen))
    return FleetKey(name, key_id(public), chosen, str(path) if path else None)


def retire(log: Log, trust: Path | None, which: str, checkpoint: Path | None = None) -> Retirement:
    """Stop trusting a key, by name or id, after a checkpoint: by default, the end of the log now."""
    trust, known, parts = _editable(trust)
    place = _find(trust, known, which)
    retiring = key_id(known[place].key)
    result = verify(keys=[trust], checkpoint=checkpoint)
    # What a thief wrote after the checkpoint must not stand in the way.
    whole_enough = result.checkpoint is not None and result.size >= result.checkpoint
    if not (result.ok or whole_enough):
        raise VerificationError(
            f"{result.source}: {result.problem}. No key was retired: give a --checkpoint from before that."
        )

    def write(size: int, head: str | None = None) -> None:
        lines = f"retired_size = {size}\n" + (f'retired_head = "{head}"\n' if head else "")
        header, _, rest = _UNFINISHED.sub("", parts[place + 1]).partition("\n")
        write_file(trust, "".join([*parts[: place + 1], f"{header}\n{lines}{rest}", *parts[place + 2 :]]))

    if checkpoint:
        size, head, *_ = read_checkpoint(checkpoint, Trust(known))
        write(size, head)
    else:
        log.store.require_current()
        write(RETIRING)
    # Each writer that shares the file reads it again and stops, so that none signs one event too many.
    time.sleep(TRUST_RECHECK_SECONDS * 1.1)
    if not checkpoint:
        end = order_now(log.store, Trust(known))
        write(size := end.size, head := end.head)
    disowned = sum(event.envelope.get("key") == retiring for event in log.events(after=size))
    return Retirement(retiring, size, head, disowned)


def grant(log: Log, role: str) -> None:
    """Give a database role what a worker needs, and no way to change an event."""
    if not is_postgres(settings().store):
        raise InputError(
            f"{log.store.name}: only a PostgreSQL store has roles; set AUDITCORE_STORE to its URL"
        )
    from auditcore._log.stores.postgres.store import PostgresStore

    assert isinstance(log.store, PostgresStore)
    log.store.grant_worker(role)


def _find(trust: Path, known: Sequence[TrustedKey], which: str) -> int:
    wanted = which.strip().casefold()
    places = [n for n, key in enumerate(known) if wanted in ((key.name or "").casefold(), key_id(key.key))]
    if len(places) > 1:
        raise InputError(f"{trust}: several keys are named {which!r}; give the id of one")
    if not places:
        names = [key.name or key_id(key.key) for key in known]
        raise InputError(f"{trust}: there is no key {which!r}; {suggestion(which, names)}")
    if (size := known[places[0]].retired_size) not in (None, RETIRING):
        raise InputError(f"{trust}: {which!r} was retired already, after event {size}")
    return places[0]


def _editable(given: Path | None) -> tuple[Path, list[TrustedKey], list[str]]:
    """The trust file, its keys, and its text cut before each key's table."""
    if not isinstance(path := given or settings().trust, str | Path):
        raise InputError(
            "name the trust file with --trust or AUDITCORE_TRUST; `auditcore fleet init` makes one"
        )
    known, parts = read_trust_file(path), _TABLE.split(read_text(path).replace("\r\n", "\n"))
    if len(parts) != len(known) + 1:
        raise InputError(f"{path}: only a TOML trust file with a [[keys]] line for each key can be edited")
    return Path(path), known, parts


def _private_key(path: Path) -> Ed25519PublicKey:
    create_private(path, new_key_pem())
    return load_signer(replace(settings(), key=str(path)), create=False).public


def _table(name: str, key: Ed25519PublicKey, roles: Iterable[str]) -> str:
    listed = ", ".join(f'"{role}"' for role in roles)
    return (
        f'\n[[keys]]  # id {key_id(key)}\nname = "{name}"\nroles = [{listed}]\n'
        f'public_key = """\n{public_pem(key)}"""\n'
    )
