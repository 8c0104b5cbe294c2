"""A real MCP server over stdio, with a read and a write. Its state is a JSON file that the test can change.

bank = McpBank(tmp_path)    # start it with bank.command and bank.args
"""

import json
import sys
from pathlib import Path


class McpBank:
    def __init__(self, folder):
        self._file = Path(folder) / "mcp-bank.json"
        self.command, self.args = sys.executable, [__file__, str(folder)]
        if not self._file.exists():
            self._file.write_text(json.dumps({"budget": 5000, "payments": []}))

    def _state(self):
        return json.loads(self._file.read_text())

    def update(self, **changes):
        """`bank.update(budget=100)`"""
        self._file.write_text(json.dumps({**self._state(), **changes}))

    @property
    def budget(self):
        return self._state()["budget"]

    @property
    def payments(self):
        """[invoice, amount] for each payment made."""
        return self._state()["payments"]


def serve(bank):
    try:
        from mcp.server.fastmcp import FastMCP as Server
    except ImportError:  # mcp 2 renamed it.
        from mcp.server.mcpserver import MCPServer as Server

    server = Server("bank", log_level="CRITICAL")

    @server.tool()
    def get_budget(team: str) -> dict:
        """What the team may still spend."""
        return {"team": team, "left": bank.budget}

    @server.tool()
    def pay(team: str, invoice: str, amount: float, memo: str = "") -> str:
        """Pay an invoice."""
        if amount <= 0:
            raise ValueError("the amount must be positive")
        bank.update(budget=bank.budget - amount, payments=[*bank.payments, [invoice, amount]])
        return f"paid {invoice}"

    server.run()


if __name__ == "__main__":
    serve(McpBank(sys.argv[1]))
