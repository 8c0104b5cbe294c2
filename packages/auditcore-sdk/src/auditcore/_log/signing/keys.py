"""The signing key and the secret for keyed digests."""

import hashlib
import hmac
import os
from pathlib import Path

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from auditcore._model.errors import InputError, StoreError
from auditcore._model.settings import Settings, is_postgres, settings

_MIN_SECRET_BYTES = 32


def key_id(key: Ed25519PublicKey) -> str:
    return hashlib.sha256(key.public_bytes_raw()).hexdigest()[:32]


def public_pem(key: Ed25519PublicKey) -> str:
    return key.public_bytes(
        serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo
    ).decode()


class Signer:
    def __init__(self, key: Ed25519PrivateKey) -> None:
        self.sign = key.sign
        self.public = key.public_key()
        self.id = key_id(self.public)


class Secret:
    """Makes digests that all of a store's writers agree on, and that nobody else can guess values from."""

    def __init__(self, material: bytes) -> None:
        self._keyed = hmac.new(material, digestmod="sha256")

    def tag(self, *parts: str | bytes) -> str:
        mac = self._keyed.copy()
        for part in parts:
            piece = part if isinstance(part, bytes) else part.encode(errors="surrogatepass")
            mac.update(b"%d:%b" % (len(piece), piece))
        return mac.hexdigest()[:32]


def key_path(settings: Settings) -> Path:
    from platformdirs import user_config_path

    return Path(settings.key) if settings.key else user_config_path("auditcore", appauthor=False) / "key.pem"


def load_signer(settings: Settings, *, create: bool) -> Signer:
    """A key that a setting names is never made implicitly: a mistyped path must not start a new identity."""
    path = key_path(settings)
    if create and not settings.key and not is_postgres(settings.store) and not os.access(path, os.F_OK):
        create_private(path, new_key_pem())
    pem = _read(path, "signing key", "Make one with `auditcore key --create`, or set AUDITCORE_KEY.")
    try:
        key = serialization.load_pem_private_key(pem, password=None)
    except (TypeError, ValueError, UnsupportedAlgorithm):
        key = None
    if not isinstance(key, Ed25519PrivateKey):
        raise InputError(f"{path}: not an unencrypted Ed25519 private key in PEM form")
    return Signer(key)


def local_signer(*, create: bool) -> Signer:
    """With `create`, the key and the secret are made wherever the settings say, unless they exist."""
    chosen = settings()
    for path, make in ((key_path(chosen), new_key_pem), (secret_path(chosen), new_secret)):
        if create and not path.exists():
            create_private(path, make())
    return load_signer(chosen, create=True)


def secret_path(settings: Settings) -> Path:
    return Path(settings.secret) if settings.secret else key_path(settings).with_name("secret")


def load_secret(settings: Settings, *, create: bool) -> Secret:
    path = secret_path(settings)
    if create and not settings.secret and not os.access(path, os.F_OK):
        create_private(path, new_secret())
    advice = (
        "All writers of a store share one: set AUDITCORE_SECRET, or make it with `auditcore key --create`."
    )
    material = _read(path, "secret", advice).removeprefix(b"\xef\xbb\xbf").strip()
    if len(material) < _MIN_SECRET_BYTES:
        raise InputError(f"{path}: the secret must be at least {_MIN_SECRET_BYTES} characters long")
    return Secret(material)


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
        raise InputError(f"{path}: cannot read the {what}: {error.strerror}. {advice}") from error
