"""The signing key and the secret for keyed digests."""

import base64
import hashlib
import hmac
import os
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from auditcore._model.errors import InputError, StoreError
from auditcore._model.settings import MIN_SECRET_LENGTH, Inline, Settings, is_postgres, settings

_PEM = re.compile(r"-----BEGIN ([A-Z ]+)-----([^-]*)-----END \1-----")


def key_id(key: Ed25519PublicKey) -> str:
    return hashlib.sha256(key.public_bytes_raw()).hexdigest()[:32]


def public_pem(key: Ed25519PublicKey) -> str:
    return key.public_bytes(
        serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo
    ).decode()


_good: set[tuple[str, bytes, bytes]] = set()
"""Signatures that this process lately made or checked. The gate meets the same few again at each call."""
_MOST_GOOD = 1024


def _remember(key: str, signature: bytes, message: bytes) -> None:
    if len(_good) >= _MOST_GOOD:
        _good.clear()
    _good.add((key, signature, message))


def is_signed_by(key: str, public: Ed25519PublicKey, signature: bytes, message: bytes) -> bool:
    try:
        if (key, signature, message) not in _good:
            public.verify(signature, message)
            _remember(key, signature, message)
    except (InvalidSignature, TypeError):
        return False
    return True


class Signer:
    def __init__(self, key: Ed25519PrivateKey) -> None:
        self._key = key
        self.public = key.public_key()
        self.id = key_id(self.public)

    def sign(self, message: bytes) -> bytes:
        _remember(self.id, signature := self._key.sign(message), message)
        return signature


class Secret:
    """Makes digests that all of a store's writers agree on, and that nobody else can guess values from."""

    def __init__(self, material: bytes) -> None:
        self._keyed = hmac.new(material, digestmod="sha256")

    def tag(self, *parts: str | bytes) -> str:
        mac = self._keyed.copy()
        pieces = [part if isinstance(part, bytes) else part.encode(errors="surrogatepass") for part in parts]
        mac.update(b"".join([b"%d:%b" % (len(piece), piece) for piece in pieces]))
        return mac.hexdigest()[:32]


def key_source(settings: Settings) -> Path | Inline:
    return _source(settings.key) or _config_folder() / "key.pem"


def secret_source(settings: Settings) -> Path | Inline:
    key = _source(settings.key)
    return _source(settings.secret) or (key.parent if isinstance(key, Path) else _config_folder()) / "secret"


def _source(setting: str | Inline | None) -> Path | Inline | None:
    return Path(setting) if isinstance(setting, str) else setting


def _config_folder() -> Path:
    from platformdirs import user_config_path

    return user_config_path("auditcore", appauthor=False)


def load_signer(settings: Settings, *, create: bool) -> Signer:
    """A key that a setting names is never made implicitly: a mistyped path must not start a new identity."""
    source = key_source(settings)
    if create and not settings.key and not is_postgres(settings.store):
        _create_missing(source, new_key_pem)
    if isinstance(source, Inline):
        pem = inline_pem(source).encode()
    else:
        pem = _read(source, "signing key", "Make one with `auditcore key --create`, or set AUDITCORE_KEY.")
    try:
        key = serialization.load_pem_private_key(pem, password=None)
    except (TypeError, ValueError, UnsupportedAlgorithm):
        key = None
    if not isinstance(key, Ed25519PrivateKey):
        raise InputError(f"{source}: not an unencrypted Ed25519 private key in PEM form")
    return Signer(key)


def inline_pem(value: Inline) -> str:
    """Environment files and dashboards quote a value, and turn its line breaks into spaces or `\\n`."""
    text = value.text.strip().strip("\"'")
    if text.startswith("LS0t"):
        with suppress(ValueError):
            text = base64.b64decode(text).decode()
    text = re.sub(r"\\+[rn]", "\n", text)
    blocks = _PEM.findall(text) or [("PRIVATE KEY", text)]
    return (
        "".join(
            f"-----BEGIN {kind}-----\n{''.join(body.split())}\n-----END {kind}-----\n"
            for kind, body in blocks
        )
        .encode("ascii", "replace")
        .decode()
    )


def local_signer(*, create: bool) -> Signer:
    """With `create`, the key and the secret are made wherever the settings say, unless they exist."""
    chosen = settings()
    if create:
        _create_missing(key_source(chosen), new_key_pem)
        _create_missing(secret_source(chosen), new_secret)
    return load_signer(chosen, create=True)


def load_secret(settings: Settings, *, create: bool) -> Secret:
    source = secret_source(settings)
    if isinstance(source, Inline):
        return Secret(os.fsencode(source.text))
    if create and not settings.secret:
        _create_missing(source, new_secret)
    advice = (
        "All writers of a store share one: set AUDITCORE_SECRET to its file, or to its value of at least "
        f"{MIN_SECRET_LENGTH} characters, or make it with `auditcore key --create`."
    )
    material = _read(source, "secret", advice).removeprefix(b"\xef\xbb\xbf").strip()
    if len(material) < MIN_SECRET_LENGTH:
        raise InputError(f"{source}: the secret must be at least {MIN_SECRET_LENGTH} characters long")
    return Secret(material)


def _create_missing(source: Path | Inline, make: Callable[[], bytes]) -> None:
    if isinstance(source, Path) and not os.access(source, os.F_OK):
        create_private(source, make())


def new_key_pem() -> bytes:
    return Ed25519PrivateKey.generate().private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )


def new_secret() -> bytes:
    return os.urandom(32).hex().encode() + b"\n"


def create_private(path: Path, content: bytes) -> None:
    """Make a file with mode 0600 unless it exists. Of several racing makers one wins, with whole content."""
    import tempfile

    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=path.parent, prefix=f".{path.name}.") as draft:
            draft.write(content)
            draft.flush()
            os.fsync(draft.fileno())
            os.link(draft.name, path)
        sync_folder(path.parent)
    except OSError as error:
        if not os.access(path, os.F_OK):
            raise StoreError(f"{path}: cannot be made: {error.strerror}") from error


def sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _read(path: Path, what: str, advice: str) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        # What was taken for a file's name may be a value that we did not recognise.
        is_name = path.suffix in (".pem", ".key", ".txt") or path.name == "secret" or os.path.lexists(path)
        shown = path if is_name else "the file that the settings name"
        raise InputError(f"{shown}: cannot read the {what}: {error.strerror}. {advice}") from None
