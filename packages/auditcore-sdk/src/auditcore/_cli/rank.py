"""`auditcore rank`."""

from typing import Annotated

import typer

from auditcore._cli.filters import filtered
from auditcore._cli.options import FittedFile, Format, OutputFormat, RunId, Source
from auditcore._inputs.filters import RunFilter

commands = typer.Typer()


@commands.command()
@filtered
def rank(
    source: Source = None,
    run: RunId = None,
    adapter: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="Score on the edges of tau_bench_prior_db_reads_v1 or own_record_v1. "
            "Default: recorded edges and matched values.",
        ),
    ] = None,
    fitted: FittedFile = None,
    output: OutputFormat = Format.TEXT,
    *,
    where: RunFilter,
) -> None:
    """Say what each run rests on, what looks wrong in it, and where to look first."""
    from auditcore._fitted.file import load_fitted
    from auditcore._ingest.sources import load_traces
    from auditcore._rank.adapters import adapter_named
    from auditcore._rank.analysis import analyze, analyze_with
    from auditcore._rank.peers import Tasks
    from auditcore._rank.source import tasks_in
    from auditcore._report.runs.ranking import runs_document, runs_lines
    from auditcore._report.text import json_text

    chosen = None if adapter is None else adapter_named(adapter)
    profile = load_fitted(fitted) if fitted else None
    traces = load_traces(source, run=run, where=where)
    tasks = Tasks(traces) if run is None and where == RunFilter() else tasks_in(source, traces)
    analyses = (
        analyze_with(chosen, trace, tasks.others(trace), profile)
        if chosen
        else analyze(trace, tasks.others(trace), profile)
        for trace in traces
    )
    for line in [json_text(runs_document(analyses))] if output is Format.JSON else runs_lines(analyses):
        print(line)
