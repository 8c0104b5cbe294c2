"""Serving standard input and output."""

import asyncio
import threading
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Any

from mcp.server.stdio import stdio_server

from auditcore import AuditError
from auditcore_mcp._proxy.fronts.connection import Connection
from auditcore_mcp._proxy.gate.proxy import Proxy


async def serve_stdio(proxy: Proxy, conversation: str | None) -> None:
    """It ends with the server, since that is how a client learns that it must start both again."""
    lines = asyncio.Queue[str]()
    threading.Thread(target=_read, args=[asyncio.get_running_loop(), lines], daemon=True).start()
    stdin: Any = _until_empty(lines)
    # While this is open, whatever else is printed goes to standard error.
    async with stdio_server(stdin) as (incoming, outgoing):
        connection = Connection(proxy, conversation)
        try:
            await connection.serve(incoming, outgoing)
        finally:
            incoming.close()
            lines.put_nowait("")
    if connection.trouble:
        raise AuditError(connection.trouble)


def _read(loop: asyncio.AbstractEventLoop, lines: asyncio.Queue[str]) -> None:
    """The SDK's own reader waits in a thread that would keep the process alive until the next line."""
    with (
        suppress(RuntimeError),
        open(0, encoding="utf-8", errors="replace", newline="\n", closefd=False) as stdin,
    ):
        try:
            for line in stdin:
                loop.call_soon_threadsafe(lines.put_nowait, line)
        finally:
            loop.call_soon_threadsafe(lines.put_nowait, "")


async def _until_empty(lines: asyncio.Queue[str]) -> AsyncIterator[str]:
    while line := await lines.get():
        yield line
