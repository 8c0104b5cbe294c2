"""`auditcore fit`."""

from pathlib import Path
from typing import Annotated

import typer

from auditcore._cli.filters import filtered
from auditcore._cli.options import Format, OutputFormat, Source
from auditcore._inputs.filters import RunFilter
from auditcore._model.errors import InputError

commands = typer.Typer()


@commands.command()
@filtered
def fit(
    source: Source = None,
    *,
    out: Annotated[Path, typer.Option(metavar="FILE", help="The JSON file to write.")],
    group_by: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="A label, or else a tool's argument, that names a run's customer."),
    ] = None,
    detector: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Let this PyOD detector, or MODULE:FACTORY, draw the ranges."),
    ] = None,
    output: OutputFormat = Format.TEXT,
    where: RunFilter,
) -> None:
    """Learn from runs which values are usual and, if they have outcomes, the risk that a run failed."""
    from auditcore._fit.fitting import fit
    from auditcore._fit.groups import groups_of
    from auditcore._fit.ranges import Detector
    from auditcore._fitted.file import check_replaceable, fitted_text
    from auditcore._ingest.sources import load_traces
    from auditcore._inputs.files import write_file
    from auditcore._report.runs.fit import fit_document, fit_text
    from auditcore._report.text import json_text, printable

    check_replaceable(out)
    chosen = Detector(detector) if detector else None
    if not (traces := load_traces(source, where=where)):
        raise InputError("there are no runs to fit")
    made = fit(traces, groups_of(traces, group_by), chosen)
    print(json_text(fit_document(made)) if output is Format.JSON else fit_text(made))
    if made.is_empty:
        raise InputError(f"the runs are too few to learn anything from, so {out} was not written")
    write_file(out, fitted_text(made.fitted))
    typer.echo(printable(f"Wrote {out}"), err=True)
