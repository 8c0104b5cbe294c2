"""How one console is set up. A setup that would let strangers in cannot be made."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from ipaddress import ip_address
from urllib.parse import urlsplit

from auditcore import InputError

VIEWER, OPERATOR = "viewer", "operator"
MIN_TOKEN_LENGTH = 16


def is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ip_address(host or "").is_loopback
    except ValueError:
        return False


@dataclass(frozen=True, kw_only=True)
class Provider:
    """An OpenID Connect provider, and this console's registration with it."""

    issuer: str
    client_id: str
    client_secret: str | None = field(default=None, repr=False)
    scopes: str = "openid email profile"
    identity_claim: str = "email"
    roles_claim: str = "roles"

    def __post_init__(self) -> None:
        _require_private(self.issuer, "--issuer")
        if not self.client_id:
            raise InputError("--issuer needs --client-id, the console's name at that provider")


@dataclass(frozen=True, kw_only=True)
class Config:
    url: str = "http://127.0.0.1:8470"
    """Where people reach it, with no final slash. Behind a proxy, this is the proxy's address."""
    token: str | None = field(default=None, repr=False)
    provider: Provider | None = None
    roles: tuple[tuple[str, str], ...] = ()
    """Each role that it gives, with the value of the claim that earns it."""
    session_seconds: float = 8 * 3600
    has_tools: bool = False
    """Whether the app was imported, so that reads, lookups and undos can be called."""

    def __post_init__(self) -> None:
        _require_private(self.url, "--url")
        address = urlsplit(self.url)
        if self.url != f"{address.scheme}://{address.netloc}" or "@" in address.netloc:
            raise InputError("--url takes a scheme, a host and a port: give the console a host of its own")
        if not self.provider and not is_loopback(address.hostname):
            raise InputError("--url beyond loopback needs sign-in: give --issuer and --client-id")
        if not self.session_seconds > 0:
            raise InputError("--session-hours must be more than 0")
        if self.provider and self.token and len(self.token) < MIN_TOKEN_LENGTH:
            raise InputError(f"AUDITCORE_CONSOLE_TOKEN needs at least {MIN_TOKEN_LENGTH} characters")

    @property
    def is_https(self) -> bool:
        return self.url.startswith("https:")

    @property
    def approval_roles(self) -> frozenset[str]:
        return frozenset(role for role, _ in self.roles) - {VIEWER, OPERATOR}

    def roles_for(self, claimed: Iterable[str]) -> frozenset[str]:
        """A provider lists groups that have nothing to do with the console. Those give nothing."""
        own_names = {VIEWER, OPERATOR} - {role for role, _ in self.roles}
        values = {value.casefold() for value in claimed}
        return frozenset(role for role, value in self.roles if value in values) | (own_names & values)

    def cookie(self, name: str) -> str:
        """Browsers share cookies among ports, and two consoles on one machine must not take each other's."""
        return f"{'__Host-' if self.is_https else ''}auditcore-{name}-{urlsplit(self.url).port or 0}"


def parse_roles(given: Iterable[str]) -> tuple[tuple[str, str], ...]:
    """Each is `ROLE`, or `ROLE=VALUE` where the provider has another name for it."""
    roles = []
    for text in given:
        role, mapped, value = (part.strip().casefold() for part in text.partition("="))
        if not role or (mapped and not value):
            raise InputError(f"--role {text!r}: expected ROLE or ROLE=VALUE")
        roles.append((role, value or role))
    return tuple(roles)


def _require_private(url: str, option: str) -> None:
    try:
        address = urlsplit(url)
        _ = address.port
    except ValueError as error:
        raise InputError(f"{option}: {error}") from None
    local = address.scheme == "http" and is_loopback(address.hostname)
    if not local and not (address.scheme == "https" and address.hostname):
        raise InputError(f"{option} must begin with https://, or with http:// on loopback")
