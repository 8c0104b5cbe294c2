"""A report for scripts. Nothing is left out of it."""

from typing import Any

from auditcore._model.display import readable
from auditcore._report.audit.content import Content, Run
from auditcore._report.audit.findings import Finding
from auditcore._report.audit.story import Story
from auditcore._report.runs.listing import run_document
from auditcore._report.runs.show import guard_document


def as_document(content: Content) -> dict[str, Any]:
    log, ids = content.log, {run.position: run.analysis.trace.id for run in content.runs}
    document: dict[str, Any] = readable(
        {
            "title": content.title,
            "verdict": content.verdict,
            "log": {"state": log.state, "detail": log.detail, "keys": list(log.keys), "head": log.head},
            "findings": [_finding(finding, ids) for finding in content.findings],
            "recovery": [row._asdict() for row in content.tally],
            "actions": [_action(story, ids) for story in content.stories],
            "runs": [_run(run) for run in content.runs],
            "plan": content.plan and content.plan.to_dict(),
        }
    )
    return document


def _place(item: Finding | Story, ids: dict[int, str]) -> dict[str, Any]:
    return {"number": item.number, "run": None if item.run is None else ids[item.run], "step": item.step}


def _finding(finding: Finding, ids: dict[int, str]) -> dict[str, Any]:
    return _place(finding, ids) | {
        **{name: getattr(finding, name) for name in ("node", "severity", "rule", "title", "detail")},
        "recommendation": finding.action,
        "action": finding.story and finding.story.number,
    }


def _action(story: Story, ids: dict[int, str]) -> dict[str, Any]:
    return _place(story, ids) | {
        **{
            name: getattr(story, name)
            for name in ("tool", "arguments", "cost", "verdict", "reason", "outcome")
        },
        "evidence": [guard_document(fact) for fact in story.evidence],
        "record_id": story.record and story.record.record_id,
        "guard": story.call and guard_document(story.call),
    }


def _run(run: Run) -> dict[str, Any]:
    analysis = run.analysis
    return run_document(analysis.trace) | {
        "verdict": run.verdict,
        "state": analysis.state,
        "keystone": analysis.keystone and analysis.keystone.idx,
        "keystone_reason": analysis.keystone_reason or analysis.no_score_reason,
        "coverage": run.coverage,
        "risk": analysis.risk,
    }
