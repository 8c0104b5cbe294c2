"""`export`."""

from pathlib import Path
from typing import Annotated

import typer

from auditcore._cli.filters import filtered
from auditcore._cli.options import Format, OutputFormat, RunId
from auditcore._inputs.filters import RunFilter
from auditcore._model.errors import InputError, VerificationError
from auditcore._report.text import json_text, printable

commands = typer.Typer()


@commands.command()
@filtered
def export(
    source: Annotated[
        str | None,
        typer.Argument(
            metavar="[SOURCE]",
            help="A store or a log; with --otlp, any source of runs. Default: the configured store.",
        ),
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write a signed evidence bundle, a ZIP file.")
    ] = None,
    otlp: Annotated[
        str | None, typer.Option(metavar="URL", help="Send spans to this OTLP/HTTP endpoint instead.")
    ] = None,
    content: Annotated[
        bool, typer.Option("--content", help="With --otlp: also send messages, arguments and results.")
    ] = False,
    checkpoint: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="With --out: prove that the runs are in this checkpoint."),
    ] = None,
    run: RunId = None,
    output: OutputFormat = Format.TEXT,
    *,
    where: RunFilter,
) -> None:
    """Write runs as evidence that others can verify, or send them to OpenTelemetry.

    It exits 1, and writes nothing, if their events do not verify.
    """
    if (out is None) == (otlp is None):
        raise InputError("give either --out FILE, for an evidence bundle, or --otlp URL")
    if content and otlp is None:
        raise InputError("--content goes with --otlp; a bundle always holds its runs' content")
    if checkpoint and out is None:
        raise InputError("--checkpoint goes with --out")
    if out is not None:
        _bundle(source, out, run, where, checkpoint, output)
        return
    from auditcore._ingest.sources import load_traces
    from auditcore._otel.export import export_otel
    from auditcore._report.text import plural

    done = export_otel(load_traces(source, run=run, where=where), endpoint=otlp, content=content)
    told = f"Sent {plural(done.runs, 'run')} as {plural(done.spans, 'span')}"
    told += ", with their content." if content else ", without content."
    print(json_text({"runs": done.runs, "spans": done.spans}) if output is Format.JSON else told)


def _bundle(
    source: str | None, out: Path, run: str | None, where: RunFilter, checkpoint: Path | None, output: Format
) -> None:
    from auditcore._report.bundle import write_bundle
    from auditcore._report.operations.verification import exported_text

    try:
        statement = write_bundle(source, out, run, where, checkpoint)
    except VerificationError as error:
        typer.echo(printable(f"FAILED: {error}. Nothing was exported."), err=True)
        raise typer.Exit(1) from None
    document = {"out": str(out), "statement": statement}
    print(json_text(document) if output is Format.JSON else exported_text(str(out), statement))
