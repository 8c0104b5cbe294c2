"""Health, erasures and a fleet's keys, for a terminal and for scripts."""

import shlex
from collections.abc import Iterable
from dataclasses import asdict
from typing import Any

from auditcore._log.fleet import Fleet, FleetKey, Retirement
from auditcore._log.reading.health import Health
from auditcore._log.reading.pauses import Pause
from auditcore._log.retention.tombstones import Erasure
from auditcore._report.text import inline, moment, plural

_RUNS_LISTED = 20
_DETAIL_CHARS = 200
_NEXT_STEP = {
    "old_review": "`auditcore review list` shows each review; approve, execute, reject or withdraw it.",
    "lapsed_approval": "`auditcore review list --all` shows the approvals that lapsed; ask for those again.",
    "in_doubt": "`auditcore resolve ACTION` settles a doubt. Until then its resource takes no writes.",
    "failed_undo": "`auditcore undo ACTION --app MODULE` tries again; `resolve` records a fix by hand.",
    "incomplete_run": "`auditcore show --run ID` shows how far a run got.",
    "untrusted_key": "Stop the worker that has that key, or trust it: `auditcore fleet add --public-key`.",
    "late_outcome": "Check the outside system, and say what is true with `auditcore resolve`.",
    "no_intent": "The store has lost events, as by a restore. Compare those actions with the outside system.",
}


def health_document(health: Health) -> dict[str, Any]:
    return {"ok": not health.alerts, **asdict(health)}


def health_text(health: Health) -> str:
    verdict = plural(len(health.alerts), "alert").upper() if health.alerts else "OK"
    counts = (
        f"{plural(health.events, 'event')}, {plural(health.open_reviews, 'open review')}, "
        f"{plural(health.running_actions, 'action')} running"
    )
    counts += f", {health.dropped:,} dropped" if health.dropped else ""
    lines = [f"{verdict}: {inline(health.source)}: {counts}.", *pause_lines(health.paused)]
    for alert in health.alerts:
        tool = f"{inline(alert.tool)}: " if alert.tool else ""
        what = f"{alert.kind:<15}  {inline(alert.id):<32}  {moment(alert.at)}"
        lines.append(f"  {what}  {tool}{inline(alert.detail, _DETAIL_CHARS)}")
    lines += dict.fromkeys(_NEXT_STEP[alert.kind] for alert in health.alerts)
    return "\n".join(lines)


def pause_lines(pauses: Iterable[Pause]) -> list[str]:
    return [f"Since {moment(pause.at)}, {inline(str(pause))}." for pause in pauses]


def erasure_document(erasure: Erasure) -> dict[str, Any]:
    return {
        "events": sum(run.events for run in erasure.runs),
        "actions": sum(run.actions for run in erasure.runs),
        **asdict(erasure),
    }


def erasure_text(erasure: Erasure) -> str:
    runs, source = erasure.runs, inline(erasure.source)
    lines = [f"Nothing to erase in {source}."]
    if runs:
        events, actions = sum(run.events for run in runs), sum(run.actions for run in runs)
        lines = [
            f"{'Erased' if erasure.applied else 'Would erase'} the content of {plural(events, 'event')} "
            f"({plural(actions, 'action')}) in {plural(len(runs), 'run')} of {source}:"
        ]
    lines += [
        f"  {inline(run.id)}  {moment(run.started_at)}  {plural(run.events, 'event')}"
        for run in runs[:_RUNS_LISTED]
    ]
    if len(runs) > _RUNS_LISTED:
        lines.append(f"  and {len(runs) - _RUNS_LISTED:,} more")
    if erasure.kept:
        lines.append("Kept. Run this again once these are settled:")
        lines += [f"  {kept.kind} {inline(kept.id)}: {inline(kept.reason)}" for kept in erasure.kept]
    if runs and not erasure.applied:
        lines.append("Nothing was changed. Add --apply to erase; that cannot be undone.")
    return "\n".join(lines)


def fleet_text(fleet: Fleet) -> str:
    """It is also a shell script that sets a worker up."""
    worker, *others = fleet.keys
    settings = {"TRUST": fleet.trust, "SECRET": fleet.secret, "KEY": worker.private_key or ""}
    return "\n".join(
        [
            "# For every worker. Back up the secret: without it the gate cannot know which keys are used.",
            *(f"export AUDITCORE_{name}={shlex.quote(path)}" for name, path in settings.items()),
            "# Move these where no worker can read them, and name one in AUDITCORE_KEY to use it:",
            *(f"#   {inline(key.private_key)}  ({', '.join(key.roles)})" for key in others),
        ]
    )


def added_text(key: FleetKey) -> str:
    where = f" Its private key is {inline(key.private_key)}." if key.private_key else ""
    return (
        f"Added {inline(key.name)} (key {key.id}), which may {', '.join(key.roles)}.{where}\n"
        "Give every machine the new trust file before the key signs anything."
    )


def retirement_text(retirement: Retirement) -> str:
    text = (
        f"Retired key {retirement.id} after event {retirement.size:,}. Give every machine the new trust file."
    )
    if retirement.disowned:
        text += (
            f"\nIt signed {plural(retirement.disowned, 'event')} since then, so `auditcore verify` now fails."
        )
    return text
