"""Connections to PostgreSQL that time out, survive a fork and keep the password out of messages.

Statements go as text with their values bound here, several to a round trip. Nothing is prepared or set
for a session, so a pooler may hand each transaction to another server process.
"""

import os
import selectors
import time
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict

from auditcore._log.stores.batch import Unstorable
from auditcore._model.errors import InputError, StoreError

GRACE_SECONDS = 3.0
"""The wait for a lock ends first, then the statement, then our wait for an answer: each this much later."""

_Selector = getattr(selectors, "PollSelector", selectors.SelectSelector)
_LONGEST_POLL_SECONDS = 2**21
_DEFAULTS = {
    "connect_timeout": 5,
    "fallback_application_name": "auditcore",
    "keepalives_idle": 10,
    "keepalives_interval": 5,
    "keepalives_count": 3,
}
_ADVICE = {
    "55P03": "another program has held it for longer than the lock_timeout setting",
    "57014": "the lock_timeout setting bounds each statement",
    "42501": "this database role may not do that. Workers need `auditcore fleet grant ROLE`; "
    "`erase`, `prune`, `repair` and `upgrade` need the store's owner",
    "53100": "free some space; nothing recorded earlier is lost",
    "25006": "a standby cannot be written to, so name the primary",
}


class NoAnswer(psycopg.OperationalError):
    pass


class Link(psycopg.Connection[Any]):
    patience: float

    def run(self, script: str) -> list[Any]:
        """The rows of the last statement."""
        cursor = psycopg.ClientCursor(self).execute(script)
        while cursor.nextset():
            pass
        return cursor.fetchall() if cursor.description else []

    def bind(self, sql: str, parameters: Sequence[Any]) -> str:
        if not parameters:
            return sql
        return psycopg.ClientCursor(self).mogrify(sql.replace("%", "%%").replace("?", "%s"), parameters)

    def wait(self, gen: Any, *_: Any, **__: Any) -> Any:
        """The server's own timeouts cannot fire if it is frozen, or if a pooler keeps us in its queue.

        psycopg has no public limit on this wait.
        psycopg's steps yield what they wait for, and are sent what is ready, as the flags of `selectors`.
        """
        deadline, ready = time.monotonic() + self.patience, None
        while True:
            try:
                wanted = gen.send(ready)
            except StopIteration as done:
                return done.value
            with _Selector() as selector:
                selector.register(self.pgconn.socket, wanted)
                if not (events := selector.select(min(deadline - time.monotonic(), _LONGEST_POLL_SECONDS))):
                    raise NoAnswer(f"no answer within {self.patience:g} s")
            ready = events[0][1]

    def __del__(self, *_: Any) -> None:
        """Being dropped is an ordinary end for an idle connection, and libpq closes it then."""


class Server:
    def __init__(self, url: str, timeout: float) -> None:
        self._options = {**_DEFAULTS, **_parse(url), "client_encoding": "utf8"}
        self.timeout = timeout
        user, host, port, database = (self._options.get(n, "") for n in ("user", "host", "port", "dbname"))
        self.name = f"postgresql://{user}{'@' if user else ''}{host}{':' if port else ''}{port}/{database}"

    def connect(self) -> Link:
        link = Link.connect(psycopg.conninfo.make_conninfo(**self._options), autocommit=True)
        link.patience, link.prepare_threshold = self.timeout + 2 * GRACE_SECONDS, None
        _links.add(link)
        return link

    def start(self, idle: Link | None, script: str) -> tuple[Link, list[Any]]:
        """Run a script that changes nothing. A connection that died while it was idle is replaced."""
        link = idle or self.connect()
        try:
            return link, link.run(script)
        except BaseException as error:
            stale = idle is not None and link.broken and isinstance(error, psycopg.Error)
            link.close()
            if not stale:
                raise
        return self.start(None, script)

    @contextmanager
    def failures(self) -> Iterator[None]:
        try:
            yield
        except psycopg.Error as error:
            cause = error.diag.message_primary or str(error).partition("\n")[0]
            advice = _ADVICE.get(error.sqlstate or "")
            # The classes of SQLSTATE for bad data and for a limit exceeded.
            failure = Unstorable if (error.sqlstate or "").startswith(("22", "54")) else StoreError
            raise failure(f"{self.name}: {cause}" + (f": {advice}" if advice else "")) from error


def _parse(url: str) -> dict[str, Any]:
    """libpq quotes a URL that it cannot parse, and takes the rest of a password with `@` for a host."""
    scheme, _, address = url.partition("://")
    if scheme.lower() not in ("postgresql", "postgres"):
        return _parse_pairs(url)
    if not {"@", "/"} & set(address.rpartition("@")[0]):
        with suppress(psycopg.Error, UnicodeError):
            return conninfo_to_dict(f"postgresql://{address}")
    raise InputError(
        "the store's URL cannot be read. Write postgresql://USER:PASSWORD@HOST:PORT/DATABASE, with only "
        "libpq's options after a ?, and with @, / and % inside a part as %40, %2F and %25"
    )


def _parse_pairs(text: str) -> dict[str, Any]:
    """After `user= password=x`, or with `;` between pairs, libpq takes the password for part of a name."""
    with suppress(psycopg.Error, UnicodeError):
        options = conninfo_to_dict(text)
        shown = " ".join(str(options.get(name)) for name in ("user", "host", "hostaddr", "port", "dbname"))
        if "=" not in shown and "://" not in shown:
            return options
    raise InputError(
        "the store's connection string cannot be read. Write host=HOST dbname=DATABASE user=USER "
        "password='PASSWORD', with only libpq's options. If it is a file's name, put ./ before it"
    )


_links: weakref.WeakSet[Link] = weakref.WeakSet()


def _leave_to_parent() -> None:
    """A child must not say goodbye on its parent's sockets, nor keep them (and their locks) alive."""
    for link in list(_links):
        with suppress(psycopg.Error, OSError), open(os.devnull, "wb") as nowhere:  # noqa: PTH123
            os.dup2(nowhere.fileno(), link.fileno(), inheritable=False)
            link.pgconn.finish()
    _links.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_leave_to_parent)
