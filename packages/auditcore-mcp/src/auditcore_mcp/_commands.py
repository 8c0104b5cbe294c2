"""`auditcore mcp`. Every command loads this module, so each imports what it needs when it runs."""

import typer

from auditcore_mcp._proxy.commands import init, proxy
from auditcore_mcp._serve.commands import serve

commands = typer.Typer()
mcp = typer.Typer(help="Guard an MCP server, or serve the log as one.", no_args_is_help=True)
commands.add_typer(mcp, name="mcp")
mcp.command()(proxy)
mcp.command()(init)
mcp.command()(serve)
