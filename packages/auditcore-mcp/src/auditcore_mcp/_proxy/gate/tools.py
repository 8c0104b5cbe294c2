"""The server's tools, as it last listed them."""

import asyncio
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cached_property
from typing import Any

from jsonschema import Draft202012Validator
from jsonschema.exceptions import best_match
from jsonschema.validators import validator_for
from mcp_types import JSONRPCResponse
from referencing import Registry

from auditcore.adapter import NotBegun, Unanswered
from auditcore_mcp._proxy.wire.exchange import Exchange
from auditcore_mcp._proxy.wire.messages import LIST, Json, part

_MOST_PAGES = 1000
_LISTING_SECONDS = 30


class Tool:
    def __init__(self, definition: Json) -> None:
        self.definition = definition
        self.name: str = definition["name"]
        self.schema, self.output_schema = part(definition, "inputSchema"), part(definition, "outputSchema")

    @cached_property
    def properties(self) -> dict[str, Json]:
        return {name: part(spec) for name, spec in part(self.schema, "properties").items()}

    @cached_property
    def required(self) -> list[str]:
        listed = self.schema.get("required")
        return [name for name in self.properties if isinstance(listed, list) and name in listed]

    def misfit(self, arguments: Json) -> str | None:
        """Why the rules and the server might not read these arguments alike."""
        known = {name.casefold(): name for name in self.properties}
        for name in arguments:
            if name not in self.properties and name.casefold() in known:  # Go's JSON reader ignores case.
                return f"{name!r} should be spelt {known[name.casefold()]!r}"
        return violation(self.schema, arguments)


def violation(schema: Json, value: Any) -> str | None:
    """None also for a schema that cannot be used. Its references are never fetched."""
    with suppress(Exception):
        validator = validator_for(schema, Draft202012Validator)(schema, registry=Registry())
        if found := best_match(validator.iter_errors(value)):
            # Not its message, which quotes the value: that may be a secret.
            wanted = f"{found.validator}: {found.validator_value}"
            return f"{found.json_path.replace('$', 'arguments', 1)} must meet `{wanted[:200]}`"
    return None


class Catalog:
    def __init__(self, on_listed: Callable[[Json, list[Tool]], None]) -> None:
        """`on_listed` gets each page that has new or changed tools, and those."""
        self.tools: dict[str, Tool] = {}
        self._on_listed = on_listed
        self._is_whole = False
        self._listing = asyncio.Lock()

    def note(self, page: Json) -> None:
        listed = page.get("tools")
        definitions: Iterable[Json] = map(part, listed) if isinstance(listed, list) else ()
        fresh = [
            Tool(definition)
            for definition in definitions
            if isinstance(name := definition.get("name"), str)
            and (name not in self.tools or self.tools[name].definition != definition)
        ]
        self.tools.update((tool.name, tool) for tool in fresh)
        if fresh:
            self._on_listed(page, fresh)

    def outdate(self) -> None:
        self._is_whole = False

    async def complete(self, exchange: Exchange) -> None:
        """List the tools, unless that is done. A client need not: it may have them from an earlier day."""
        if self._is_whole:
            return
        async with self._listing:
            with suppress(NotBegun, Unanswered, TimeoutError):
                async with asyncio.timeout(_LISTING_SECONDS):
                    self._is_whole = self._is_whole or await self._list(exchange)

    async def _list(self, exchange: Exchange) -> bool:
        params: Json = {}
        for _ in range(_MOST_PAGES):
            reply = await exchange.ask(exchange.own_request(LIST, params))
            if not isinstance(reply, JSONRPCResponse):
                return False
            self.note(reply.result)
            if not (cursor := reply.result.get("nextCursor")):
                break
            params = {"cursor": cursor}
        return True
