"""A first rule file, from a server's tool list. Its annotations are hints, so a person must check it."""

import asyncio
import glob
import json
import re
from collections.abc import Iterator, Sequence

from mcp import Client, MCPError
from mcp_types import CONNECTION_CLOSED

from auditcore import InputError
from auditcore_mcp._proxy.gate.tools import Tool
from auditcore_mcp._proxy.wire.messages import part
from auditcore_mcp._proxy.wire.servers import Server

_PATIENCE_SECONDS = 120
"""`npx` and `uvx` may first have to download the server."""
_IDENTIFIER = re.compile(r"(?i:(^|_)(id|path|uri|url|name|key|number))$|[a-z](Id|ID|Path|Uri|Url|Name)$")
_MISSING = 'error != null && error.matches("(?i)ENOENT|not found|no such|does not exist")'
_HEAD = """\
# A draft, from what the server says about its tools. Check each entry: a tool that is wrongly marked
# `reads` is not guarded, and the proxy may call it again by itself. A tool that is not here is only recorded.
#
# For each write, consider adding:
#   key: "{order_id}"                    so that it happens once, also after a restart
#   no_effect: error.contains("...")     for errors that mean nothing happened; any other leaves it in doubt
"""


async def listed_tools(server: Server) -> list[Tool]:
    """The handshake comes first: asked the stateless way, an older server prints pages of errors."""
    try:
        async with asyncio.timeout(_PATIENCE_SECONDS):
            try:
                return await _list(Client(server.connect(), mode="legacy"))
            except Exception as error:
                if not isinstance(cause := _cause(error), MCPError) or cause.code == CONNECTION_CLOSED:
                    raise
                return await _list(Client(server.connect()))
    except Exception as error:
        cause = _cause(error)
        why = server.without_credentials(str(cause)) or type(cause).__name__
        raise InputError(f"the server {server.name} did not list its tools: {why}") from None
    finally:
        await server.close()


async def _list(client: Client) -> list[Tool]:
    tools, cursor = list[Tool](), None
    async with client:
        while True:
            page = await client.list_tools(cursor=cursor)
            tools += [Tool(tool.model_dump(by_alias=True, exclude_none=True)) for tool in page.tools]
            if not (cursor := page.next_cursor):
                return tools


def _cause(error: BaseException) -> BaseException:
    return _cause(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error


def draft(tools: Sequence[Tool]) -> str:
    """A write relies on what it writes, if some tool reads that. A destructive one that cannot is held."""
    if not tools:
        raise InputError("the server lists no tools, so there is nothing to guard")
    read = {_subject(tool) for tool in tools if _only_reads(tool)} - {None}
    relied = {_subject(tool) for tool in tools if not _only_reads(tool)} & read
    lines = [_HEAD, "tools:"]
    for tool in tools:
        lines += _entry(tool, _subject(tool) in relied)
    unchecked = [tool for tool in tools if _is_destructive(tool) and _subject(tool) not in relied]
    if unchecked:
        lines += ["", "rules:", "  - name: a person approves what may destroy data", "    tools:"]
        lines += [f"      - {_name(tool)}" for tool in unchecked]
        lines.append("    review: true")
    return "\n".join(lines) + "\n"


def _entry(tool: Tool, is_relied_on: bool) -> Iterator[str]:
    subject = _subject(tool)
    resource = json.dumps(f"{subject}:{{{subject}}}" if subject else re.sub("[{}]", "", tool.name) or "tool")
    if summary := _summary(tool):
        yield f"  # {summary}"
    yield f"  {_name(tool)}:"
    if _only_reads(tool):
        yield f"    reads: {resource}"
        if is_relied_on:
            yield f"    no_effect: '{_MISSING}'"
        return
    yield f"    writes: {resource}"
    if is_relied_on:
        yield f"    relies_on: {{current: {resource}}}"


def _only_reads(tool: Tool) -> bool:
    return part(tool.definition, "annotations").get("readOnlyHint") is True


def _is_destructive(tool: Tool) -> bool:
    return not _only_reads(tool) and part(tool.definition, "annotations").get("destructiveHint") is not False


def _subject(tool: Tool) -> str | None:
    """The first required argument that seems to name a thing."""
    for name in tool.required:
        is_scalar = tool.properties[name].get("type") in ("string", "integer")
        if is_scalar and name.isascii() and name.isidentifier() and _IDENTIFIER.search(name):
            return name
    return None


def _name(tool: Tool) -> str:
    is_plain = re.fullmatch(r"[a-z]+(_[a-z]+)+", tool.name)
    return tool.name if is_plain else json.dumps(glob.escape(tool.name))


def _summary(tool: Tool) -> str:
    """The description's first sentence, on one line, since the server wrote it."""
    words = " ".join(str(tool.definition.get("description", "")).split())
    return "".join(filter(str.isprintable, words.partition(". ")[0]))[:100].strip()
