"""A person, as the provider or the local token vouches for them."""

import getpass
import unicodedata
from dataclasses import dataclass

from auditcore_console._config import OPERATOR, VIEWER, Config


@dataclass(frozen=True, kw_only=True)
class Person:
    id: str
    """What the log records as `by`. No request can choose it."""
    roles: frozenset[str]
    aliases: frozenset[str] = frozenset()
    """Other names that a run's `actor` may use for them. These only ever take a right away."""

    def is_named(self, name: str | None) -> bool:
        return _plain(name or "") in map(_plain, (self.id, *self.aliases))

    @property
    def operates(self) -> bool:
        return OPERATOR in self.roles

    @property
    def only_views(self) -> bool:
        return self.roles <= {VIEWER}


def _plain(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def token_holder(config: Config) -> Person:
    """Locally, the one who started the console, under the name that the command line gives them.

    Beside sign-in the token only reads: whoever also had an account would otherwise be two people.
    """
    if config.provider:
        return Person(id="token", roles=frozenset({VIEWER}))
    try:
        name = getpass.getuser()
    except (KeyError, OSError):  # A container's user may have no name.
        name = "local"
    return Person(id=name, roles=config.approval_roles | {OPERATOR})
