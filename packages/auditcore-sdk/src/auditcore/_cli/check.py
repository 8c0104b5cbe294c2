"""`auditcore check`."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from auditcore._cli.filters import filtered
from auditcore._cli.options import FittedFile, RunId, Source
from auditcore._inputs.filters import RunFilter
from auditcore._model.errors import InputError

if TYPE_CHECKING:
    from auditcore._rules.recorded.findings import Check

commands = typer.Typer()


class CheckFormat(StrEnum):
    TEXT = "text"
    JSON = "json"
    MARKDOWN = "markdown"
    JUNIT = "junit"
    HTML = "html"


_BY_SUFFIX = {
    ".html": CheckFormat.HTML,
    ".md": CheckFormat.MARKDOWN,
    ".json": CheckFormat.JSON,
    ".xml": CheckFormat.JUNIT,
}


@commands.command()
@filtered
def check(
    source: Source = None,
    rules: Annotated[Path, typer.Option(metavar="FILE", help="The rule file.")] = Path("auditcore.yaml"),
    against: Annotated[
        Path | None, typer.Option(metavar="OLD", help="Show only what differs from this older rule file.")
    ] = None,
    fitted: FittedFile = None,
    run: RunId = None,
    form: Annotated[
        CheckFormat, typer.Option("--format", case_sensitive=False, help="The form of the output.")
    ] = CheckFormat.TEXT,
    out: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE", help="Also write this .html, .md, .json or .xml file. Repeatable."),
    ] = None,
    junit: Annotated[Path | None, typer.Option(metavar="FILE", help="Also write JUnit XML.")] = None,
    examples: Annotated[
        int, typer.Option(metavar="N", min=0, help="Calls to list for each rule, in text and Markdown.")
    ] = 3,
    schema: Annotated[bool, typer.Option("--schema", help="Print the rule file's JSON Schema.")] = False,
    *,
    where: RunFilter,
) -> None:
    """Say what a rule file would have refused in recorded runs.

    Exits 1 if a call ran that the rules would have refused, or would have held and nobody approved.
    """
    from auditcore._fitted.file import load_fitted
    from auditcore._ingest.history import history
    from auditcore._ingest.sources import load_traces
    from auditcore._inputs.files import write_file
    from auditcore._report.text import json_text
    from auditcore._rules.file.loading import load_rules
    from auditcore._rules.file.schema import json_schema
    from auditcore._rules.recorded.check import check_traces
    from auditcore._rules.recorded.findings import changes

    if schema:
        print(json_text(json_schema()))
        return
    files = {junit: CheckFormat.JUNIT} if junit else {}
    for path in out or ():
        if path.suffix.lower() not in _BY_SUFFIX:
            raise InputError(f"--out {path}: the name must end in one of: {', '.join(_BY_SUFFIX)}")
        files[path] = _BY_SUFFIX[path.suffix.lower()]
    profile = load_fitted(fitted) if fitted else None
    new, old = load_rules(rules, profile), against and load_rules(against, profile)
    traces = load_traces(source, run=run, where=where)
    context = []
    if run or where != RunFilter():
        context = history(source, traces, max(new.longest_window, old.longest_window if old else 0))
    found = check_traces(new, traces, context)
    if old:
        found = changes(found, check_traces(old, traces, context))
    for path, wanted in files.items():
        write_file(path, _render(found, wanted, examples))
    print(_render(found, form, examples))
    raise typer.Exit(int(found.fails))


def _render(found: "Check", form: CheckFormat, examples: int) -> str:
    from auditcore._report.check.as_json import check_document
    from auditcore._report.check.junit import check_junit
    from auditcore._report.check.outline import check_markdown, check_text
    from auditcore._report.text import json_text

    match form:
        case CheckFormat.JSON:
            return json_text(check_document(found))
        case CheckFormat.MARKDOWN:
            return check_markdown(found, examples)
        case CheckFormat.JUNIT:
            return check_junit(found)
        case CheckFormat.HTML:
            from auditcore._report.html.pages import check_page

            return check_page(found)
    return check_text(found, examples)
