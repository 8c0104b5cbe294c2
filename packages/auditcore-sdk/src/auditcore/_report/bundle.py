"""An evidence bundle with its report and its table of actions."""

from typing import Any

from auditcore._inputs.files import write_file
from auditcore._log.bundles.archive import is_bundle, readable_log
from auditcore._log.bundles.gather import SOURCE_NAME, gather
from auditcore._log.opening import is_log
from auditcore._log.reading.traces import read_trace
from auditcore._model.errors import InputError, warn
from auditcore._model.filters import RunFilter
from auditcore._model.settings import StrPath
from auditcore._report.audit.as_csv import actions_csv
from auditcore._report.audit_report import report_on


def write_bundle(source: StrPath | None, out: StrPath, run: str | None, where: RunFilter) -> dict[str, Any]:
    """Returns the signed statement. Raises VerificationError if the runs do not verify."""
    if source is not None and is_bundle(source):
        raise InputError(f"{source}: it is a bundle already; export from the store")
    if not is_bundle(out) and is_log(out):
        raise InputError(f"--out {out}: it is a log, and would be overwritten")
    evidence = gather(source, run, where)
    # The documents are made from the bundle's events alone, so they cannot tell more than those do.
    log = readable_log(SOURCE_NAME, evidence.events, evidence.withheld)
    traces = [read_trace(log, found) for found in evidence.runs]
    report = report_on(traces, evidence.verification)
    documents = {"report.html": report.to_html(), "report.md": report.to_markdown()}
    files = {name: text.encode(errors="backslashreplace") for name, text in documents.items()}
    statement, data = evidence.sealed({**files, "actions.csv": actions_csv(log, traces)})
    write_file(out, data)
    if not traces:
        warn("no run matches, so the bundle holds a signed count of zero")
    return statement
