"""The gate's rulings as a table for a spreadsheet, in which users' text stays text."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any

from auditcore._log.events import Event, Kind
from auditcore._log.log import Log
from auditcore._log.payloads import Labelled
from auditcore._log.reading.actions import guarded_call
from auditcore._model.trace import Trace
from auditcore._report.text import inline

_LABELS = ("subject", "tenant", "actor", "release")
_COLUMNS = (
    *("event", "time", "run", "action", "tool", "resource", "arguments", "cost"),
    *("decision", "verdict", "reason", "policy", "policy_digest", "shadow", "outcome"),
    *("review", "review_state", "decided_by", "conversation", *_LABELS),
    *("original_arguments", "edited_by"),
)
# Where the decimal mark is a comma, a spreadsheet starts a new cell after a semicolon, quoted or not.
_FORMULA = re.compile(r'(?:^|(?<=;))(?=[\s"]*[-=+@\uff0d\uff1d\uff0b\uff20])')
_CELL_CHARS = 16_000


def actions_csv(log: Log, traces: Iterable[Trace], *, heading: bool = True) -> bytes:
    """One row for each ruling, in the log's order. The byte order mark tells Excel that it is UTF-8."""
    text = io.StringIO()
    writer = csv.writer(text, quoting=csv.QUOTE_ALL)
    if heading:
        writer.writerow(_COLUMNS)
    rows = sorted((row for trace in traces for row in _rulings(log, trace)), key=lambda row: row["event"])
    writer.writerows([_cell(row.get(name)) for name in _COLUMNS] for row in rows)
    return text.getvalue().encode("utf-8-sig" if heading else "utf-8")


def _rulings(log: Log, trace: Trace) -> Iterator[dict[str, Any]]:
    for event in log.events(run=trace.id):
        if event.kind in (Kind.INTENT, Kind.VERDICT, Kind.REVIEW) and event.step:
            yield _row(log, trace, event)


def _row(log: Log, trace: Trace, event: Event) -> dict[str, Any]:
    call = guarded_call(log, event)
    labels = {**trace.labels, **Labelled.of(event).labels}
    row = vars(call) | {name: labels.get(name) for name in _LABELS}
    return row | {
        "event": event.seq,
        "time": datetime.fromtimestamp(call.at, UTC).isoformat(timespec="seconds"),
        "run": trace.id,
        "action": call.action_id,
        # An envelope does not say why a call was not run.
        "decision": None if call.erased and event.kind == Kind.VERDICT else call.decision,
        "outcome": call.state,
        "review": event.review,
        "review_state": call.review and call.review.state,
        "decided_by": call.review and call.review.decided_by,
        "original_arguments": call.review.arguments if call.review and call.review.edited_by else None,
        "edited_by": call.review and call.review.edited_by,
        "conversation": Labelled.of(event).conversation or trace.conversation,
    }


def _cell(value: Any) -> str:
    if value is None:
        return ""
    text = inline(value, _CELL_CHARS)
    is_number = isinstance(value, int | float | Decimal) and text[-1].isdigit()
    return text if is_number else _FORMULA.sub("'", text)
