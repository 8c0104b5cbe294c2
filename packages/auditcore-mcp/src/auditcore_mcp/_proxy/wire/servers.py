"""The server behind the proxy: a command or a URL, with its credentials."""

import base64
import json
import os
import re
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from pathlib import Path
from typing import Any

import httpx2
from mcp.client.stdio import StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp_types import JSONRPCMessage, jsonrpc_message_adapter

from auditcore import InputError

_SECRET_NAME = re.compile(
    r"auth|cookie|credential|jwt|key|passw|secret|signature|token|(\b|_)(pat|sig)\b", re.IGNORECASE
)
_VARIABLE = re.compile(r"\$\{(\w+)\}")
_SHORTEST_SECRET = 8
"""A shorter one would be found in ordinary text."""
_HEADER = re.compile(r"([!#$%&'*+.^_`|~\w-]+)\s*:\s*([ -~]*)", re.ASCII)
_CONNECT_SECONDS = 30


class TurnedAway(httpx2.RequestError):
    """The SDK would report it like any failure, after which a write is in doubt."""


class Command:
    """Each connection starts it anew, in the folder and environment that the proxy was given."""

    is_remote = False

    def __init__(self, words: Sequence[str]) -> None:
        self.name = Path(words[0]).name
        # The proxy's own settings hold the signing key, and the store's password.
        inherited = {name: text for name, text in os.environ.items() if not name.startswith("AUDITCORE_")}
        self._parameters = StdioServerParameters(
            command=words[0], args=list(words[1:]), env=inherited, cwd=Path.cwd()
        )

    def connect(self) -> AbstractAsyncContextManager[Any]:
        return stdio_client(self._parameters)

    def screened(self, message: JSONRPCMessage) -> JSONRPCMessage:
        return message

    def without_credentials(self, text: str) -> str:
        return text

    async def close(self) -> None:
        pass


class Url:
    is_remote = True

    def __init__(self, text: str, headers: Sequence[str]) -> None:
        try:
            url = httpx2.URL(_expanded(text))
        except httpx2.InvalidURL:
            url = httpx2.URL()
        if url.scheme not in ("http", "https") or not url.host:
            raise InputError("--url takes an address such as https://example.com/mcp")
        self.name, self._url = url.host, url
        sent = dict(map(_header, headers))
        self._client = httpx2.AsyncClient(
            headers=sent,
            timeout=httpx2.Timeout(None, connect=_CONNECT_SECONDS),
            # Each session keeps a stream open. A write on a connection that the server is just closing, as
            # many do after 5 s, would be in doubt.
            limits=httpx2.Limits(max_connections=None, keepalive_expiry=2),
            event_hooks={"response": [_require_admission]},
        )
        named = [*sent.items(), *url.params.multi_items()]
        secrets = [s for name, value in named if _SECRET_NAME.search(name) for s in _secrets_in(value)]
        variables = _VARIABLE.findall(" ".join([text, *headers]))
        secrets += [os.environ[name].strip() for name in variables if _SECRET_NAME.search(name)]
        if url.userinfo:
            secrets += [url.password, base64.b64encode(f"{url.username}:{url.password}".encode()).decode()]
        secrets += [json.dumps(secret)[1:-1] for secret in secrets]  # As in a result that is JSON text.
        self._secrets = sorted({s for s in secrets if len(s) >= _SHORTEST_SECRET}, key=len, reverse=True)

    @asynccontextmanager
    async def connect(self) -> AsyncIterator[Any]:
        async with streamable_http_client(
            str(self._url), http_client=self._client, max_sse_event_size=None, keep_open_on_network_error=True
        ) as streams:
            yield streams

    def screened(self, message: JSONRPCMessage) -> JSONRPCMessage:
        """Without the credentials, which a server may quote, as in an error."""
        if not self._secrets:
            return message
        kept = self._screened(sent := message.model_dump(by_alias=True, exclude_unset=True))
        return message if kept == sent else jsonrpc_message_adapter.validate_python(kept)

    def _screened(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {self._screened(name): self._screened(item) for name, item in value.items()}
        if isinstance(value, list):
            return list(map(self._screened, value))
        return self.without_credentials(value) if isinstance(value, str) else value

    def without_credentials(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, "[credential]")
        return text

    async def close(self) -> None:
        await self._client.aclose()


Server = Command | Url


def server_from(command: Sequence[str], url: str | None, headers: Sequence[str]) -> Server:
    if bool(command) == bool(url):
        raise InputError("name one server: its command after `--`, or --url")
    if headers and not url:
        raise InputError("--header needs --url. A command gets its credentials from the environment")
    return Url(url, headers) if url else Command(command)


async def _require_admission(response: httpx2.Response) -> None:
    if (status := response.status_code) in (401, 403):
        raise TurnedAway(f"the server refused the proxy's credentials (HTTP {status}): see --header")


def _secrets_in(value: str) -> Iterator[str]:
    """Those of `Bearer SECRET`, `a=SECRET; b=SECRET` and `Token token="SECRET"`."""
    for item in re.split("[;,]", value):
        yield (word := item.strip().rpartition(" ")[2])
        yield word.partition("=")[2].strip('"')


def _header(line: str) -> tuple[str, str]:
    if not (found := _HEADER.fullmatch(_expanded(line).strip())):
        raise InputError("--header takes one line of ASCII, such as 'Authorization: Bearer ${TOKEN}'")
    return found[1], found[2]


def _expanded(text: str) -> str:
    """With each `${NAME}` from the environment, so that no secret need be on the command line."""

    def value(found: re.Match[str]) -> str:
        if not os.environ.get(found[1]):
            raise InputError(f"the environment variable {found[1]} is not set")
        return os.environ[found[1]].strip()

    return _VARIABLE.sub(value, text)
