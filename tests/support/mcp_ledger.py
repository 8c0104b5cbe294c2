"""A real MCP server whose results and delays are awkward. It serves on loopback, or as a program on stdio."""

import asyncio
import socket
import sys
import threading
from contextlib import contextmanager
from pathlib import Path

import uvicorn
from mcp.server.fastmcp import FastMCP
from mcp.types import CallToolResult, TextContent


class Ledger:
    def __init__(self, folder):
        self._file = Path(folder) / "ledger.txt"
        self.command, self.args = sys.executable, [__file__, str(folder)]
        self.blocked, self.budget = [], 5000

    @property
    def paid(self):
        return self._file.read_text().split() if self._file.exists() else []

    def server(self):
        server = FastMCP("ledger", log_level="CRITICAL", stateless_http=True, json_response=True)

        @server.tool()
        def list_blocked() -> list[str]:
            return self.blocked

        @server.tool()
        def get_budget() -> CallToolResult:
            summary = TextContent(type="text", text="Budget retrieved.")
            return CallToolResult(content=[summary], structuredContent={"left": self.budget})

        @server.tool()
        async def pay(account: str) -> str:
            self._file.write_text(" ".join([*self.paid, account]))
            if account == "closed":
                raise ValueError("the account is closed")
            if account == "slow" and self.paid.count("slow") == 1:
                await asyncio.sleep(1.5)
            return "paid"

        return server

    @contextmanager
    def on_loopback(self):
        """Yields its URL."""
        config = uvicorn.Config(self.server().streamable_http_app(), log_config=None, ws="none")
        server = uvicorn.Server(config)
        with socket.create_server(("127.0.0.1", 0)) as listener:
            thread = threading.Thread(target=server.run, args=([listener],))
            thread.start()
            try:
                yield f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
            finally:
                server.should_exit = True
                thread.join()


def not_blocked(state, action):
    assert isinstance(state["blocked"], list)
    return action.arguments["account"] not in state["blocked"], "the account is blocked"


if __name__ == "__main__":
    Ledger(sys.argv[1]).server().run()
