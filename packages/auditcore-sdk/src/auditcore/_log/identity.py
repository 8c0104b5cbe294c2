"""A process's key, secret and trust, each loaded when it is first needed: reading a log needs none."""

import os
import time
from contextlib import suppress
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from auditcore._log.redaction import Redactor
from auditcore._log.signing.keys import Secret, Signer, load_secret, load_signer
from auditcore._log.signing.trust import Trust, TrustedKey, load_trust
from auditcore._model.settings import Settings, is_postgres

TRUST_RECHECK_SECONDS = 1.0


class Identity:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.redactor = Redactor(settings, lambda: self.secret)
        self._signer: Signer | None = None
        self._secret: Secret | None = None
        self._trust: Trust | None = None
        self._trust_stamp: tuple[int, int] | None = None
        self._trust_checked = 0.0

    @classmethod
    def throwaway(cls, settings: Settings) -> "Identity":
        identity = cls(settings)
        identity._signer, identity._secret = Signer(Ed25519PrivateKey.generate()), Secret(os.urandom(32))
        return identity

    @property
    def signer(self) -> Signer:
        if self._signer is None:
            self._signer = load_signer(self.settings, create=True)
        return self._signer

    @property
    def has_secret(self) -> bool:
        return self._secret is not None

    @property
    def secret(self) -> Secret:
        if self._secret is None:
            self._secret = load_secret(self.settings, create=not is_postgres(self.settings.store))
        return self._secret

    @property
    def trust(self) -> Trust:
        """A trust file is read again when it changes, so that workers learn of new and retired keys."""
        if self.settings.trust and time.monotonic() - self._trust_checked > TRUST_RECHECK_SECONDS:
            self.recheck_trust()
        if self._trust is None:
            own = None if self.settings.trust else self._signer
            self._trust = Trust([TrustedKey(own.public)]) if own else load_trust(self.settings)
        return self._trust

    def recheck_trust(self) -> None:
        self._trust_checked = time.monotonic()
        with suppress(OSError):
            if isinstance(self.settings.trust, str):
                status = Path(self.settings.trust).stat()
                if (stamp := (status.st_mtime_ns, status.st_size)) != self._trust_stamp:
                    self._trust, self._trust_stamp = load_trust(self.settings), stamp
