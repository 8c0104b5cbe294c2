"""`auditcore lint`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

commands = typer.Typer()


class LintFormat(StrEnum):
    TEXT = "text"
    JSON = "json"
    MARKDOWN = "markdown"
    SARIF = "sarif"
    MERMAID = "mermaid"


@commands.command()
def lint(
    target: Annotated[
        str,
        typer.Argument(metavar="FILE|MODULE:OBJECT", help="A plan file, or a graph, crew, flow or agent."),
    ],
    runs: Annotated[
        str | None, typer.Option(metavar="SOURCE", help="Fill in what these recorded runs read and wrote.")
    ] = None,
    rules: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The rule file. Default: the app's, or the setting.")
    ] = None,
    select: Annotated[
        list[str] | None, typer.Option(metavar="LINT", help="Run only this lint. Can be repeated.")
    ] = None,
    strict: Annotated[
        bool, typer.Option("--strict", help="Also exit 1 on a note, or if part of the plan is not known.")
    ] = False,
    form: Annotated[
        LintFormat, typer.Option("--format", case_sensitive=False, help="The form of the output.")
    ] = LintFormat.TEXT,
    html: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also write the report as a page.")
    ] = None,
) -> None:
    """Find where an agent can act on something stale, or on nothing.

    It calls no model and runs no tool, but importing MODULE runs its top-level code. Exits 1 on findings.
    """
    import sys
    from contextlib import redirect_stdout

    from auditcore._inputs.files import write_file
    from auditcore._lint.plans.loading import load_target
    from auditcore._report.plan.report import analyze_plan
    from auditcore._report.text import json_text

    # What the user's module prints must not end up in the JSON.
    with redirect_stdout(sys.stderr):
        report = analyze_plan(load_target(target), runs=runs, select=select or None, rules=rules)
    if html:
        from auditcore._report.html import plan_page

        write_file(html, plan_page(report))
    render = {
        LintFormat.TEXT: report.summary,
        LintFormat.JSON: lambda: json_text(report.to_dict()),
        LintFormat.MARKDOWN: report.to_markdown,
        LintFormat.SARIF: lambda: json_text(report.to_sarif()),
        LintFormat.MERMAID: report.to_mermaid,
    }
    print(render[form]())
    raise typer.Exit(int(report.fails(strict=strict)))
