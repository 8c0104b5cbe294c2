"""`auditcore report`."""

from collections.abc import Callable
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from auditcore._cli.filters import filtered
from auditcore._cli.options import FittedFile, RunId, Source
from auditcore._inputs.filters import RunFilter
from auditcore._model.errors import InputError

commands = typer.Typer()


class ReportFormat(StrEnum):
    TEXT = "text"
    JSON = "json"
    MARKDOWN = "markdown"
    HTML = "html"


_BY_SUFFIX = {
    ".html": ReportFormat.HTML,
    ".htm": ReportFormat.HTML,
    ".md": ReportFormat.MARKDOWN,
    ".markdown": ReportFormat.MARKDOWN,
}


@commands.command()
@filtered
def report(
    source: Source = None,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also write the report to this .html or .md file.")
    ] = None,
    run: RunId = None,
    key: Annotated[
        list[Path] | None,
        typer.Option(metavar="PEM", help="Verify with this public key or trust file. May be repeated."),
    ] = None,
    checkpoint: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A checkpoint that the log must reach.")
    ] = None,
    no_verify: Annotated[
        bool, typer.Option("--no-verify", help="Do not verify the log, which reads all of it.")
    ] = False,
    fitted: FittedFile = None,
    title: Annotated[str | None, typer.Option(metavar="TEXT", help="The report's heading.")] = None,
    form: Annotated[
        ReportFormat, typer.Option("--format", case_sensitive=False, help="The form of the output.")
    ] = ReportFormat.TEXT,
    *,
    where: RunFilter,
) -> None:
    """Give a verdict on runs, with findings, each action's story, and whether the log verifies.

    Exits 1 if the log fails to verify, and otherwise 0 whatever the verdict.
    """
    from auditcore._inputs.files import write_file
    from auditcore._report.audit_report import AuditReport, read_content
    from auditcore._report.text import json_text, printable

    if out and out.suffix.lower() not in _BY_SUFFIX:
        pdf = " The HTML report prints to PDF from a browser." if out.suffix.lower() == ".pdf" else ""
        raise InputError(f"--out {out}: the name must end in .html or .md.{pdf}")
    if no_verify and (key or checkpoint):
        raise InputError("--no-verify cannot be used with --key or --checkpoint")
    content = read_content(
        source,
        run=run,
        where=where,
        keys=key or (),
        checkpoint=checkpoint,
        verify=not no_verify,
        title=title,
        fitted=fitted,
    )
    made = AuditReport(content)
    render: dict[ReportFormat, Callable[[], str]] = {
        ReportFormat.TEXT: made.summary,
        ReportFormat.JSON: lambda: json_text(made.to_dict()),
        ReportFormat.MARKDOWN: made.to_markdown,
        ReportFormat.HTML: made.to_html,
    }
    if out:
        write_file(out, render[_BY_SUFFIX[out.suffix.lower()]]())
    print(render[form]())
    if out:
        typer.echo(printable(f"Wrote {out}"), err=True)
    raise typer.Exit(int(content.log.state == "failed"))
