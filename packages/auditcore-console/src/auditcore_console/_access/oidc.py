"""OpenID Connect: the code flow with state, nonce and PKCE, and the person whom an ID token names."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import httpx2
from authlib.common.errors import AuthlibBaseError
from authlib.integrations.starlette_client import OAuth
from authlib.oidc.core import CodeIDToken
from fastapi import HTTPException, Request, Response
from joserfc.errors import JoseError

from auditcore_console._access.people import Person
from auditcore_console._config import Config, Provider

CALLBACK = "/sign-in/callback"
_NAMES = ("sub", "email", "preferred_username", "upn", "oid")
_logger = logging.getLogger("auditcore.console")


class SignIn:
    def __init__(self, config: Config, provider: Provider) -> None:
        self._config, self._provider = config, provider
        scopes = dict.fromkeys(["openid", *provider.scopes.split()])
        self._client = OAuth().register(
            "provider",
            client_id=provider.client_id,
            client_secret=provider.client_secret,
            server_metadata_url=f"{provider.issuer.rstrip('/')}/.well-known/openid-configuration",
            client_kwargs={"scope": " ".join(scopes), "code_challenge_method": "S256", "timeout": 10},
        )

    async def begin(self, request: Request, *, afresh: bool) -> Response:
        """`afresh` has the provider ask who this is, though it may remember."""
        with _answers():
            await self._checks()
            more = {"prompt": "login"} if afresh else {}
            sent: Response = await self._client.authorize_redirect(
                request, self._config.url + CALLBACK, **more
            )
        return sent

    async def finish(self, request: Request) -> Person:
        with _answers():
            token = await self._client.authorize_access_token(request, claims_options=await self._checks())
            if not (claims := token.get("userinfo")):
                raise HTTPException(401, "The provider gave no ID token.")
            wanted = (self._provider.identity_claim, self._provider.roles_claim)
            metadata = await self._client.load_server_metadata()
            if any(_claim(claims, name) is None for name in wanted) and "userinfo_endpoint" in metadata:
                more = await self._client.userinfo(token=token)
                claims = {**claims, **more} if more.get("sub") == claims["sub"] else claims
        return self._person(claims)

    async def bearer(self, id_token: str) -> Person:
        """A script shows an ID token that the provider made for this console."""
        with _answers():
            claims = await self._client.parse_id_token(
                {"id_token": id_token}, None, await self._checks(), CodeIDToken
            )
        return self._person(claims or {})

    async def _checks(self) -> dict[str, Any]:
        issuer = (await self._client.load_server_metadata()).get("issuer", "")
        if issuer.rstrip("/") != self._provider.issuer.rstrip("/"):
            raise HTTPException(
                502, f"The provider calls itself {issuer!r}, which is not what --issuer says."
            )
        return {
            "iss": {"essential": True, "values": [issuer]},
            "aud": {"essential": True, "values": [self._provider.client_id]},
        }

    def _person(self, claims: Mapping[str, Any]) -> Person:
        source = self._provider.identity_claim
        name = _claim(claims, source)
        if not isinstance(name, str) or not name.strip():
            raise HTTPException(403, f"The provider sent no {source!r} claim, which --identity-claim names.")
        if source == "email" and claims.get("email_verified") not in (True, "true"):
            raise HTTPException(
                403,
                f"The provider has not verified the address {name}. Verify it there. If the provider never "
                "says so, whoever runs this console can name another claim with --identity-claim.",
            )
        claimed = _claim(claims, self._provider.roles_claim)
        values = claimed if isinstance(claimed, list | dict) else [claimed]
        roles = self._config.roles_for(value for value in values if isinstance(value, str))
        if not roles:
            known = ", ".join(["viewer", "operator", *sorted(self._config.approval_roles)])
            raise HTTPException(403, f"{name} has no role here. Ask an administrator for one of: {known}.")
        aliases = frozenset(alias for key in _NAMES if isinstance(alias := claims.get(key), str) and alias)
        return Person(id=name.strip(), roles=roles, aliases=aliases)


def _claim(claims: Mapping[str, Any], name: str) -> Any:
    """By its whole name, which may be a URL, or else by a path such as `realm_access.roles`."""
    if name in claims:
        return claims[name]
    first, _, rest = name.partition(".")
    return _claim(inner, rest) if isinstance(inner := claims.get(first), Mapping) else None


@contextmanager
def _answers() -> Iterator[None]:
    try:
        yield
    except (AuthlibBaseError, JoseError) as error:
        _logger.warning("a sign-in was refused: %r", str(error))
        raise HTTPException(401, "The sign-in was refused, or took too long. Try again.") from error
    except (httpx2.HTTPError, ValueError) as error:
        _logger.warning("the sign-in provider failed: %r", error)
        raise HTTPException(502, "The sign-in provider does not answer. Try again in a moment.") from error
