"""`auditcore mcp serve`."""

from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer


def serve(
    source: Annotated[
        str | None,
        typer.Argument(metavar="[SOURCE]", help="A store or a log. Default: the configured store."),
    ] = None,
    rules: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also offer to check runs against this rule file.")
    ] = None,
) -> None:
    """Give a coding agent read-only tools to investigate runs, over standard input and output."""
    from auditcore.adapter import Reader, rule_file
    from auditcore_mcp._serve.server import build

    with closing(Reader(source)) as reader:
        build(reader, source, None if rules is None else rule_file(rules)).run()
