"""`auditcore compare`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from auditcore._cli.filters import filtered
from auditcore._cli.options import Source
from auditcore._model.errors import InputError
from auditcore._model.filters import RunFilter

commands = typer.Typer()


class CompareFormat(StrEnum):
    TEXT = "text"
    JSON = "json"
    MARKDOWN = "markdown"


@commands.command()
@filtered
def compare(
    source: Source = None,
    other: Annotated[str | None, typer.Argument(metavar="[OTHER]", help="The second group of runs.")] = None,
    by: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Divide one source by `passed`, by a label, or by LABEL=VALUE."),
    ] = None,
    output: Annotated[
        CompareFormat, typer.Option("--format", case_sensitive=False, help="The form of the output.")
    ] = CompareFormat.TEXT,
    *,
    where: RunFilter,
) -> None:
    """Say what sets two groups of runs apart, such as failures and passes. They need share no tasks."""
    from auditcore._compare import comparison
    from auditcore._compare.groups import Group, Groups, divide
    from auditcore._ingest.sources import load_traces
    from auditcore._report.outline import to_markdown, to_terminal
    from auditcore._report.runs.comparison import comparison_document, comparison_outline
    from auditcore._report.text import json_text

    if source is not None and other is not None and by is None:
        # A server's address may hold a password, so only a path names its group.
        a, b = (
            Group(runs=load_traces(one, where=where), name=one if Path(one).exists() else letter)
            for one, letter in ((source, "A"), (other, "B"))
        )
        groups = Groups(a, b)
    elif by is not None and other is None:
        groups = divide(load_traces(source, where=where), by)
    else:
        raise InputError("give two sources, or one with --by passed or --by LABEL")
    found = comparison.compare(groups)
    if output is CompareFormat.JSON:
        print(json_text(comparison_document(found)))
    else:
        print((to_terminal if output is CompareFormat.TEXT else to_markdown)(comparison_outline(found)))
