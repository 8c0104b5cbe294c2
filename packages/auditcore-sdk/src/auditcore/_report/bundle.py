"""An evidence bundle with its report and its table of actions."""

from contextlib import ExitStack, closing
from typing import Any

from auditcore._inputs.filters import RunFilter
from auditcore._log.bundles.archive import Packer, is_bundle
from auditcore._log.bundles.gather import Gathered, gather
from auditcore._log.opening import is_log
from auditcore._log.reading.traces import read_trace
from auditcore._model.errors import InputError, warn
from auditcore._model.settings import StrPath
from auditcore._report.audit.as_csv import actions_csv
from auditcore._report.audit_report import report_on

_RUNS_IN_A_REPORT = 1000
"""A report is made in memory, so a longer period gets several."""


def write_bundle(
    source: StrPath | None, out: StrPath, run: str | None, where: RunFilter, checkpoint: StrPath | None = None
) -> dict[str, Any]:
    """Returns the signed statement. Raises VerificationError if the runs do not verify."""
    if source is not None and is_bundle(source):
        raise InputError(f"{source}: it is a bundle already; export from the store")
    if not is_bundle(out) and is_log(out):
        raise InputError(f"--out {out}: it is a log, and would be overwritten")
    with ExitStack() as stack:
        packer = Packer(stack)
        try:
            gathered = gather(source, run, where, checkpoint, packer)
            stack.enter_context(closing(gathered.log.store))
            for start in range(0, len(gathered.runs) or 1, _RUNS_IN_A_REPORT):
                _add_documents(gathered, start, packer)
            packer.pack(statement := gathered.sign(packer), out)
        except OSError as error:
            raise InputError(f"cannot write a temporary file: {error.strerror}; set TMPDIR") from error
    if not gathered.runs:
        warn("no run matches, so the bundle holds a signed count of zero")
    return statement


def _add_documents(gathered: Gathered, start: int, packer: Packer) -> None:
    """They are made from the bundle's events alone, so they cannot tell more than those do."""
    runs = gathered.runs
    traces = [read_trace(gathered.log, run) for run in runs[start : start + _RUNS_IN_A_REPORT]]
    part = f"Audit report: runs {start + 1:,} to {start + len(traces):,} of {len(runs):,}"
    report = report_on(traces, gathered.verification, part if len(traces) < len(runs) else None)
    name = f"report-{start // _RUNS_IN_A_REPORT + 1}" if start else "report"
    packer.add(f"{name}.html", report.to_html().encode(errors="backslashreplace"))
    packer.add(f"{name}.md", report.to_markdown().encode(errors="backslashreplace"))
    packer.add("actions.csv", actions_csv(gathered.log, traces, heading=not start))
