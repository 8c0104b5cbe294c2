"""`runs`, `show` and `grade`."""

import sys
from dataclasses import replace
from enum import StrEnum
from typing import Annotated

import typer

from auditcore._cli.filters import filtered
from auditcore._cli.options import Format, OutputFormat, RunId, Source
from auditcore._inputs.filters import RunFilter
from auditcore._model.trace import Trace
from auditcore._report.text import inline, json_text

commands = typer.Typer()

_SCREENFUL = 50


@commands.command()
@filtered
def runs(
    source: Source = None, run: RunId = None, output: OutputFormat = Format.TEXT, *, where: RunFilter
) -> None:
    """List the runs in a store, a log or trace files."""
    from auditcore._report.runs.listing import run_document, runs_text

    traces = _load(source, run, where, output)
    print(
        json_text({"runs": list(map(run_document, traces))}) if output is Format.JSON else runs_text(traces)
    )


@commands.command()
@filtered
def show(
    source: Source = None,
    run: RunId = None,
    step: Annotated[
        int | None, typer.Option(metavar="N", help="Only this step, what it rested on and what rests on it.")
    ] = None,
    output: OutputFormat = Format.TEXT,
    *,
    where: RunFilter,
) -> None:
    """Show each step of a run, with what it rested on."""
    from auditcore._report.runs.show import show_document, show_text

    traces = _load(source, run, where, output)
    print(json_text(show_document(traces, step)) if output is Format.JSON else show_text(traces, step))


class Grade(StrEnum):
    PASSED = "passed"
    FAILED = "failed"


@commands.command()
def grade(
    run: Annotated[str, typer.Argument(metavar="RUN")],
    outcome: Annotated[Grade, typer.Argument(metavar="passed|failed", case_sensitive=False)],
    by: Annotated[
        str | None, typer.Option(metavar="NAME", help="Who says so. Default: the login name.")
    ] = None,
    reason: Annotated[str | None, typer.Option(metavar="TEXT", help="Why.")] = None,
) -> None:
    """Say how a run in the configured store turned out. The latest grade counts."""
    from auditcore._records import grades

    print(f"Run {grades.grade(run, passed=outcome is Grade.PASSED, by=by, reason=reason)} {outcome}.")


def _load(source: str | None, run: str | None, where: RunFilter, output: Format) -> list[Trace]:
    """A person who names no page of a log gets its end, and a hint. A script gets everything."""
    from auditcore._ingest.sources import load_traces
    from auditcore._log.opening import is_log

    paged = where.limit or where.last or where.after
    if paged or output is Format.JSON or (source is not None and not is_log(source)):
        traces = load_traces(source, run=run, where=where)
        if len(traces) == where.limit:
            print(f"For the next page, add --after {inline(traces[-1].id)}", file=sys.stderr)
        return traces
    traces = load_traces(source, run=run, where=replace(where, last=_SCREENFUL + 1))
    if len(traces) > _SCREENFUL:
        print(f"Only the last {_SCREENFUL} runs are shown; --last N shows more.", file=sys.stderr)
    return traces[-_SCREENFUL:]
