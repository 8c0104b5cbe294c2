"""`auditcore serve`. Every command loads this module, so each imports what it needs when it runs."""

import typer

commands = typer.Typer()


@commands.command()
def serve() -> None:
    """Open the console, where people approve, settle and look."""
