"""`auditcore mcp serve`."""

from contextlib import chdir, closing
from pathlib import Path
from typing import Annotated

import typer


def serve(
    store: Annotated[
        str | None,
        typer.Option(
            "--store",
            metavar="STORE",
            help="Default: that of the rule file's folder, or else of the current folder.",
        ),
    ] = None,
    rules: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also offer to check runs against this rule file.")
    ] = None,
) -> None:
    """Give a coding agent read-only tools to investigate runs, over standard input and output."""
    from auditcore.adapter import Reader, rule_file
    from auditcore_mcp._serve.server import build

    file, folder = rules and rules.expanduser().absolute(), Path()
    if file and store is None and file.is_file():
        folder = file.parent  # That is where the proxy records, given the same file.
    with chdir(folder), closing(Reader(store)) as reader:
        build(reader, store, rule_file(file) if file else None).run()
