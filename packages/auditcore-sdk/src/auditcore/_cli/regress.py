"""`suite`, `run` and `diff`."""

import math
from pathlib import Path
from typing import Annotated

import typer

from auditcore._cli.options import Format, OutputFormat
from auditcore._regress.choices import CONFIRM_BUDGET, COST_TOLERANCE, FailOn, RunFailOn, Split

commands = typer.Typer()
_INTERRUPTED = 130


def _above_zero(value: float | None) -> float | None:
    if value is not None and not 0 < value < math.inf:
        raise typer.BadParameter("expected a number above zero")
    return value


def _file(flag: str, purpose: str) -> typer.models.OptionInfo:
    option: typer.models.OptionInfo = typer.Option(flag, metavar="FILE", help=purpose)
    return option


@commands.command()
def suite(
    file: Annotated[
        Path | None, typer.Argument(metavar="[FILE]", help="A suite, or a CSV or JSON Lines file of tasks.")
    ] = None,
    source: Annotated[
        str | None, typer.Option("--from", metavar="SOURCE", help="Draft a suite from these recorded runs.")
    ] = None,
    out: Annotated[Path | None, _file("--out", "Where to write the draft. Default: standard output.")] = None,
    schema: Annotated[bool, typer.Option("--schema", help="Print the JSON Schema of suite files.")] = False,
    output: OutputFormat = Format.TEXT,
) -> None:
    """Check a suite and show its version and split, or draft one."""
    from auditcore._regress.drafting import as_yaml, draft_suite, write_draft
    from auditcore._regress.suite.loading import load_suite
    from auditcore._regress.suite.reveals import reveals
    from auditcore._regress.suite.schema import json_schema
    from auditcore._report.diff.suites import suite_document, suite_text
    from auditcore._report.text import json_text

    if (file is not None) + (source is not None) + schema != 1 or (out and source is None):
        raise typer.BadParameter("give FILE, or --from SOURCE [--out FILE], or --schema")
    if source is not None:
        draft = draft_suite(source)
        if out is None:
            print(json_text(draft) if output == Format.JSON else as_yaml(draft).rstrip("\n"))
            return
        write_draft(draft, file := out)
    if file is None:
        print(json_text(json_schema()))
        return
    loaded = load_suite(file)
    document = suite_document(loaded, reveals(loaded))
    print(json_text(document) if output == Format.JSON else suite_text(document))


@commands.command()
def run(
    suite: Annotated[Path, _file("--suite", "A suite, or a CSV or JSON Lines file of tasks.")],
    agent: Annotated[str, typer.Option(metavar="MODULE:OBJECT", help="A function, or an instrumented app.")],
    split: Annotated[Split, typer.Option(case_sensitive=False, help="The tasks to run.")] = Split.DEV,
    task: Annotated[
        list[str] | None, typer.Option(metavar="GLOB", help="Only the tasks with this id. Repeatable.")
    ] = None,
    tag: Annotated[
        list[str] | None,
        typer.Option("--tag", metavar="TAG", help="Only the tasks with this tag. Repeatable."),
    ] = None,
    fail_on: Annotated[
        RunFailOn,
        typer.Option(case_sensitive=False, help="Exit 1 if any repeat broke a rule, or failed at all."),
    ] = RunFailOn.RULES,
    rules: Annotated[Path | None, _file("--rules", "A rule file, in place of the suite's.")] = None,
    repeats: Annotated[int, typer.Option(min=1, help="Runs of each task. Three show the noise.")] = 1,
    out: Annotated[Path, _file("--out", "Where to write the results.")] = Path("results.json"),
    jobs: Annotated[int, typer.Option(min=1, help="Repeats to run at once.")] = 1,
    timeout: Annotated[
        float | None, typer.Option(metavar="SECONDS", callback=_above_zero, help="The limit for one repeat.")
    ] = None,
    resume: Annotated[bool, typer.Option("--resume", help="Run only what --out still lacks.")] = False,
    confirm: Annotated[
        str | None, typer.Option(metavar="BASE", help="Repeat the tasks that may differ from this baseline.")
    ] = None,
    confirm_budget: Annotated[
        int, typer.Option(min=0, help="The most repeats that --confirm adds, over all tasks.")
    ] = CONFIRM_BUDGET,
    dask: Annotated[str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask scheduler.")] = None,
    allow_holdout_overrun: Annotated[
        bool, typer.Option("--allow-holdout-overrun", help="Go over the reveal budget. It is recorded.")
    ] = False,
    output: OutputFormat = Format.TEXT,
) -> None:
    """Run an agent on a suite. Exits 1 if a repeat broke the rule file, or as --fail-on says."""
    from auditcore._regress.run.runner import RunRequest, SuiteRun
    from auditcore._regress.suite.loading import load_suite
    from auditcore._report.diff.suites import ProgressBar, results_text
    from auditcore._report.text import json_text

    options = RunRequest(
        agent=agent,
        split=split,
        tasks=task or [],
        tags=tag or [],
        repeats=repeats,
        out=out,
        jobs=jobs,
        timeout=timeout,
        dask=dask,
        resume=resume,
        allow_overrun=allow_holdout_overrun,
        confirm=confirm,
        confirm_budget=confirm_budget,
    )
    with ProgressBar() as progress:
        running = SuiteRun(load_suite(suite, rules), options, progress)
        try:
            results = running.run()
        except KeyboardInterrupt:
            progress.note(
                f"stopped; finished repeats kept in {out}: {running.finished_repeats}. Add --resume"
            )
            raise typer.Exit(_INTERRUPTED) from None
    print(json_text(results) if output == Format.JSON else results_text(results))
    progress.note(f"results are in {out}" + (f"; next: auditcore diff {confirm} {out}" if confirm else ""))
    raise typer.Exit(int(running.fails(fail_on)))


@commands.command()
def diff(
    baseline: Annotated[str, typer.Argument(metavar="BASE", help="Results, a trace file or a store.")],
    current: Annotated[str, typer.Argument(metavar="CURRENT", help="The same, after the change.")],
    fail_on: Annotated[
        FailOn, typer.Option(case_sensitive=False, help="effects: regressions, and changes to writes.")
    ] = FailOn.EFFECTS,
    cost_tolerance: Annotated[
        float, typer.Option(callback=_above_zero, min=1, help="A cost ratio above this is a regression.")
    ] = COST_TOLERANCE,
    rules: Annotated[Path | None, _file("--rules", "Fail if a current run breaks this rule file.")] = None,
    md: Annotated[Path | None, _file("--md", "Also write Markdown, for a pull request.")] = None,
    json: Annotated[Path | None, _file("--json", "Also write JSON.")] = None,
    junit: Annotated[Path | None, _file("--junit", "Also write JUnit XML.")] = None,
    html: Annotated[Path | None, _file("--html", "Also write a page with both sides' runs.")] = None,
    unfolded: Annotated[bool, typer.Option("--all", help="Print every finding and difference.")] = False,
    output: OutputFormat = Format.TEXT,
) -> None:
    """Tell whether behaviour changed between two sets of runs, or only varied."""
    from auditcore._inputs.files import write_file
    from auditcore._regress.diff.compare import diff_sources
    from auditcore._report.diff.as_json import diff_document
    from auditcore._report.diff.as_text import diff_markdown, diff_text
    from auditcore._report.diff.junit import diff_junit
    from auditcore._report.text import json_text

    found = diff_sources(baseline, current, cost_tolerance=cost_tolerance, rules=rules)
    if md:
        write_file(md, diff_markdown(found, fail_on))
    if json:
        write_file(json, json_text(diff_document(found, fail_on)) + "\n")
    if junit:
        write_file(junit, diff_junit(found, fail_on))
    if html:
        from auditcore._report.html import diff_page

        write_file(html, diff_page(found, fail_on))
    if output == Format.JSON:
        print(json_text(diff_document(found, fail_on)))
    else:
        print(diff_text(found, fail_on, unfolded=unfolded))
    raise typer.Exit(1 if found.fails(fail_on) else 0)
