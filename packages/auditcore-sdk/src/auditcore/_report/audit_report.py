"""The one report on a plan, its runs, their actions and the log that holds them."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NoReturn, Self

from auditcore._fitted.file import load_fitted
from auditcore._ingest.sources import load_traces
from auditcore._inputs.files import write_file
from auditcore._inputs.filters import RunFilter
from auditcore._log.integrity.verify import Verification
from auditcore._model.errors import InputError
from auditcore._model.records import DecisionRecord, Verdict
from auditcore._model.settings import StrPath
from auditcore._model.trace import Trace
from auditcore._rank.analysis import analyze_together
from auditcore._report.audit.as_json import as_document
from auditcore._report.audit.as_text import as_markdown, as_terminal
from auditcore._report.audit.content import Content
from auditcore._report.audit.findings import Headline
from auditcore._report.audit.log_check import LogCheck, check_log
from auditcore._report.plan.report import PreReport
from auditcore._report.runs.report import AnalysisReport

_NO_SOURCE = "The report was made from objects in memory. `auditcore report` verifies the log that it reads."


class AuditReport:
    """A verdict, what to do about it, and the story of each action. Make one with a `from_` method."""

    def __init__(self, content: Content) -> None:
        self._content = content

    @classmethod
    def from_run(
        cls,
        *,
        pre: PreReport | None = None,
        post: AnalysisReport | None = None,
        verdicts: Iterable[Verdict] | None = None,
        records: Iterable[DecisionRecord] | None = None,
        title: str | None = None,
    ) -> Self:
        """From `analyze_plan`'s report, `analyze_run`'s, `replay`'s verdicts and `audit`'s records."""
        analyses = [] if post is None else [_checked("post", post, AnalysisReport)._analysis]
        content = Content(
            LogCheck.skipped([analysis.trace for analysis in analyses], _NO_SOURCE),
            analyses,
            pre and _checked("pre", pre, PreReport),
            [_checked("records", record, DecisionRecord) for record in records or ()],
            [_checked("verdicts", verdict, Verdict) for verdict in verdicts or ()],
            title,
        )
        return cls(content)

    @classmethod
    def from_source(
        cls,
        source: Any = None,
        *,
        run: str | None = None,
        key: StrPath | None = None,
        pre: PreReport | None = None,
        title: str | None = None,
        fitted: StrPath | None = None,
    ) -> Self:
        """From the runs in a store, a log or a trace file. Default: the configured store.

        A log is verified, with the public key or trust file `key`, or else with the keys trusted here.
        """
        plan = pre and _checked("pre", pre, PreReport)
        return cls(
            read_content(source, run=run, keys=[key] if key else [], plan=plan, title=title, fitted=fitted)
        )

    @property
    def title(self) -> str:
        return self._content.title

    @property
    def headline_verdict(self) -> Headline:
        """BLOCK on any `block` verdict, else REVIEW on any finding but a note, else PASS; or EMPTY."""
        return self._content.verdict

    def summary(self) -> str:
        """The report as text for a terminal."""
        return as_terminal(self._content)

    def to_markdown(self, path: StrPath | None = None, *, level: int = 1) -> str:
        """The report as Markdown that fits in a pull request's comment. It is also written to `path`."""
        return _written(as_markdown(self._content, level), path)

    def to_html(self, path: StrPath | None = None) -> str:
        """The report as one page that works offline. It is also written to `path`."""
        from auditcore._report.html import report_page

        return _written(report_page(self._content), path)

    def to_dict(self) -> dict[str, Any]:
        """What `auditcore report --format json` prints."""
        return as_document(self._content)

    def to_pdf(self, path: StrPath) -> NoReturn:
        """Always raises `InputError`. For a PDF, print the page that `to_html` writes."""
        raise InputError(f"{path}: there is no PDF report. The HTML report prints: use to_html(path)")

    def __str__(self) -> str:
        return self.summary()

    def __repr__(self) -> str:
        return f"<AuditReport {self.headline_verdict}, {len(self._content.findings)} findings>"


def report_on(traces: Sequence[Trace], verification: Verification, title: str | None = None) -> AuditReport:
    """The report for a bundle, on runs whose events the caller has verified."""
    return AuditReport(
        Content(LogCheck.of(verification, is_bundle=True), analyze_together(traces), title=title)
    )


def read_content(
    source: Any,
    *,
    run: str | None = None,
    where: RunFilter | None = None,
    keys: Sequence[StrPath] = (),
    checkpoint: StrPath | None = None,
    verify: bool = True,
    plan: PreReport | None = None,
    title: str | None = None,
    fitted: StrPath | None = None,
) -> Content:
    profile = None if fitted is None else load_fitted(fitted)
    traces = load_traces(source, run=run, where=where)
    # Verifying comes second, so that it covers every event that was read from a log that is still growing.
    skipped = LogCheck.skipped(traces, "--no-verify was given.")
    log = check_log(source, traces, keys, checkpoint) if verify else skipped
    return Content(log, analyze_together(traces, profile), plan, title=title, source=_name_of(source))


def _name_of(source: Any) -> str:
    """A report is passed around, so it holds no database's address and no folder above this one."""
    if not isinstance(source, str | os.PathLike) or not os.path.lexists(source):
        return "" if source is None else "SOURCE"
    path = Path(source).absolute()
    return path.relative_to(Path.cwd()).as_posix() if path.is_relative_to(Path.cwd()) else path.name


def _checked(name: str, value: Any, kind: type) -> Any:
    if not isinstance(value, kind):
        raise TypeError(f"{name} takes {kind.__name__}, not {type(value).__name__}")
    return value


def _written(text: str, path: StrPath | None) -> str:
    if path is not None:
        write_file(path, text)
    return text
