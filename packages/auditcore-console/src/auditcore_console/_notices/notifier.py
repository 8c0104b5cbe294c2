"""Watches the store for the receivers that the environment names, in threads of its own."""

import base64
import os
import sqlite3
import threading
import time
from collections.abc import Sequence
from math import inf
from pathlib import Path
from typing import Self

import httpx2

from auditcore import InputError
from auditcore.adapter import Reader
from auditcore_console._config import is_loopback
from auditcore_console._notices.delivered import Delivered
from auditcore_console._notices.due import Watch
from auditcore_console._notices.receivers import Receiver, Slack, Webhook
from auditcore_console._notices.sender import THREAD_NAME, Sender, logger

POLL_SECONDS = 1.0
_QUIET_POLLS = 10
"""A review becomes overdue, and a process dies, with nothing stored to say so."""
_REST_PER_WORK = 20
"""It rests this many times as long as a look took, so a long queue leaves the processor to the pages."""
_PREFIX = "AUDITCORE_CONSOLE_"
_YES, _NO = ("1", "true", "yes", "on"), ("", "0", "false", "no", "off")


class Notifier:
    def __init__(self, watch: Watch, senders: Sequence[Sender]) -> None:
        self._watch, self.senders = watch, senders
        self._stopping = threading.Event()
        works = (self._follow, *(sender.run for sender in senders))
        self._threads = [threading.Thread(target=work, name=THREAD_NAME, daemon=True) for work in works]

    @classmethod
    def from_environment(cls, reader: Reader, console_url: str) -> Self | None:
        """None if no receiver is named."""
        receivers: list[Receiver] = []
        if url := _address("SLACK_URL"):
            receivers.append(Slack(url, console_url))
        if url := _address("WEBHOOK_URL"):
            receivers.append(Webhook(url, _keys()))
        if not receivers:
            return None
        watch = Watch(reader=reader, console_url=console_url, overdue_seconds=_overdue(), details=_details())
        return cls(watch, [Sender(receiver, _delivered(receiver)) for receiver in receivers])

    def start(self) -> None:
        for thread in self._threads:
            thread.start()

    def stop(self) -> None:
        """A message that is still on its way after a second is left to the next start."""
        self._stopping.set()
        for sender in self.senders:
            sender.stop()
        deadline = time.monotonic() + 1
        for thread in filter(threading.Thread.is_alive, self._threads):
            thread.join(max(0, deadline - time.monotonic()))

    def _follow(self) -> None:
        seen, quiet, rest, trouble = "", 0, 0.0, ""
        while not self._stopping.wait(rest):
            began, quiet = time.thread_time(), quiet + 1
            try:
                if (revision := self._watch.reader.revision()) != seen or quiet >= _QUIET_POLLS:
                    due = self._watch.due()
                    for sender in self.senders:
                        sender.offer(due)
                    seen, quiet, trouble = revision, 0, ""
            except Exception as error:
                if trouble != (trouble := str(error)):
                    logger.warning("notices wait, since the store cannot be read: %s", error)
            rest = max(POLL_SECONDS, _REST_PER_WORK * (time.thread_time() - began))


def _setting(name: str) -> str:
    return os.environ.get(_PREFIX + name, "").strip()


def _address(name: str) -> str:
    """No message repeats it: it may be a password."""
    if not (given := _setting(name)):
        return ""
    try:
        url = httpx2.URL(given)
    except httpx2.InvalidURL:
        raise InputError(f"{_PREFIX}{name} is not a URL") from None
    if not (url.scheme == "https" and url.host) and not (url.scheme == "http" and is_loopback(url.host)):
        raise InputError(f"{_PREFIX}{name} must begin with https://, or with http:// on loopback")
    return given


def _keys() -> list[bytes]:
    try:
        texts = (secret.removeprefix("whsec_").rstrip("=") for secret in _setting("WEBHOOK_SECRET").split())
        keys = [base64.b64decode(text + "=" * (-len(text) % 4), validate=True) for text in texts]
    except ValueError:
        keys = []
    if not keys or not all(24 <= len(key) <= 64 for key in keys):
        raise InputError(
            f"{_PREFIX}WEBHOOK_URL needs {_PREFIX}WEBHOOK_SECRET: whsec_ and then 24 to 64 random bytes in "
            "base64, as `echo whsec_$(openssl rand -base64 32)` gives"
        )
    return keys


def _overdue() -> float:
    given = _setting("OVERDUE_MINUTES") or "60"
    try:
        if 0 < (minutes := float(given)) < inf:
            return 60 * minutes
    except ValueError:
        pass
    raise InputError(f"{_PREFIX}OVERDUE_MINUTES must be a number above zero, not {given!r}")


def _details() -> bool:
    if (given := _setting("NOTICE_DETAILS").lower()) not in (*_YES, *_NO):
        raise InputError(f"{_PREFIX}NOTICE_DETAILS must be true or false, not {given!r}")
    return given in _YES


def _delivered(receiver: Receiver) -> Delivered:
    state = os.environ.get("XDG_STATE_HOME") or "~/.local/state"
    path = Path(_setting("NOTICES_FILE") or f"{state}/auditcore/notices.db").expanduser()
    try:
        return Delivered(path, f"{receiver.name} {receiver.url}")
    except (OSError, sqlite3.Error) as error:
        raise InputError(
            f"{path}: cannot note there which notices were sent ({error}); set {_PREFIX}NOTICES_FILE"
        ) from error
