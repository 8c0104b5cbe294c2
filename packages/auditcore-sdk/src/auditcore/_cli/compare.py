"""`auditcore compare`."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from auditcore._cli.filters import filtered
from auditcore._cli.options import Source
from auditcore._inputs.filters import RunFilter
from auditcore._model.errors import InputError
from auditcore._model.trace import Trace

if TYPE_CHECKING:
    from auditcore._rules.recorded.findings import Check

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
    rules: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Also compare which rules of this file the runs break."),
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

    loaded: dict[str | None, list[Trace]]
    if source is not None and other is not None and by is None:
        loaded = {one: load_traces(one, where=where) for one in (source, other)}
        a, b = _names(source, other)
        groups = Groups(Group(a, loaded[source]), Group(b, loaded[other]))
    elif by is not None and other is None:
        loaded = {source: load_traces(source, where=where)}
        groups = divide(loaded[source], by)
    else:
        raise InputError("give two sources, or one with --by passed or --by LABEL")
    found = comparison.compare(groups, _checks(rules, loaded, where) if rules else None)
    if output is CompareFormat.JSON:
        print(json_text(comparison_document(found)))
    else:
        print((to_terminal if output is CompareFormat.TEXT else to_markdown)(comparison_outline(found)))


def _names(*sources: str) -> list[str]:
    """Paths lose the folders that they share. A server's address may hold a password, and gets a letter."""
    if not all(Path(one).exists() for one in sources):
        return [one if Path(one).exists() else letter for one, letter in zip(sources, "AB", strict=True)]
    parts = [Path(one).parts or (one,) for one in sources]
    while all(path[1:] and path[0] == parts[0][0] for path in parts):
        parts = [path[1:] for path in parts]
    return [str(Path(*path)) for path in parts]


def _checks(path: Path, loaded: dict[str | None, list[Trace]], where: RunFilter) -> "tuple[Check, Check]":
    """Each source is judged alone: its runs share their limits, and another's may have the same ids."""
    from auditcore._ingest.history import history
    from auditcore._rules.file.loading import load_rules
    from auditcore._rules.recorded.check import check_traces

    rules, is_whole = load_rules(path), where == RunFilter()
    checks = [
        check_traces(rules, traces, () if is_whole else history(source, traces, rules.longest_window))
        for source, traces in loaded.items()
    ]
    return checks[0], checks[-1]
