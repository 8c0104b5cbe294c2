"""An MCP server that knows nothing of auditcore, and a client that reaches it through the proxy."""

import asyncio
import os
import sys
from pathlib import Path

from mcp import Client, StdioServerParameters
from mcp.server import MCPServer

RULES = """\
tools:
  get_budget: {reads: "budget:{team}"}
  pay: {writes: "invoice:{invoice}", key: "{invoice}", relies_on: {budget: "budget:{team}"}}
rules:
  - {name: within the budget, tools: pay, require: args.amount <= state.budget}
"""
BUDGET = Path("budget.txt")
server = MCPServer("payables")


@server.tool()
def get_budget(team: str) -> int:
    """What the team may still spend."""
    return int(BUDGET.read_text())


@server.tool()
def pay(team: str, invoice: str, amount: int) -> str:
    """Pay an invoice."""
    BUDGET.write_text(str(get_budget(team) - amount))
    return f"paid {invoice}"


async def main() -> None:
    Path("payables.yaml").write_text(RULES)
    BUDGET.write_text("5000")
    proxy = ["mcp", "proxy", "--rules", "payables.yaml", "--", sys.executable, __file__, "serve"]
    auditcore = str(Path(sys.executable).with_name("auditcore"))
    async with Client(StdioServerParameters(command=auditcore, args=proxy, env=dict(os.environ))) as client:

        async def call(tool: str, **arguments: object) -> bool:
            result = await client.call_tool(tool, {"team": "ops", **arguments})
            print(f"{tool}: {result.content[0].text}")
            return not result.is_error

        await call("get_budget")
        BUDGET.write_text("300")  # The world moves while the model thinks.
        assert not await call("pay", invoice="INV-1", amount=4200)
        assert await call("pay", invoice="INV-2", amount=100)
        left = BUDGET.read_text()
        assert await call("pay", invoice="INV-2", amount=100)  # The stored result.
        assert BUDGET.read_text() == left


if __name__ == "__main__":
    server.run() if sys.argv[1:] == ["serve"] else asyncio.run(main())
