"""Sessions stay in this process, so that signing out ends one for every copy of its cookie."""

import hashlib
import secrets
import time
from dataclasses import dataclass, field

from auditcore_console._access.people import Person

MAX_FOR_ONE_PERSON = 20


@dataclass(frozen=True)
class Session:
    person: Person
    ends_at: float
    csrf: str = field(default_factory=secrets.token_urlsafe, repr=False)


class Sessions:
    """For the event loop's thread only."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._open: dict[bytes, Session] = {}

    def begin(self, person: Person) -> str:
        """Returns the cookie's value. The person's oldest sessions make room."""
        now, cookie = time.time(), secrets.token_urlsafe()
        own = [key for key, session in self._open.items() if session.person.id == person.id]
        surplus = own[: 1 - MAX_FOR_ONE_PERSON]
        self._open = {key: s for key, s in self._open.items() if s.ends_at > now and key not in surplus}
        self._open[_digest(cookie)] = Session(person, now + self._seconds)
        return cookie

    def find(self, cookie: str) -> Session | None:
        session = self._open.get(_digest(cookie))
        return session if session and session.ends_at > time.time() else None

    def end(self, cookie: str) -> None:
        self._open.pop(_digest(cookie), None)


def same_secret(given: str, known: str | None) -> bool:
    return bool(known) and secrets.compare_digest(_digest(given), _digest(known or ""))


def _digest(text: str) -> bytes:
    return hashlib.sha256(text.encode(errors="replace")).digest()
