"""The tools. Their docstrings are what the agent reads. None takes a path, an address or a module."""

from collections.abc import Sequence
from typing import Annotated, Literal, TypeVar

from pydantic import Field

import auditcore
from auditcore.adapter import Reader
from auditcore_mcp._serve import answers, steps
from auditcore_mcp._serve.answers import BRIEF
from auditcore_mcp._serve.recorded import moment, recorded

_ITEMS, _STEPS, _SUSPECTS, _RUNS_CHECKED = 20, 25, 5, 200
_SENTENCE = 400
_Item = TypeVar("_Item")

RunId = Annotated[str, Field(description="A run's id, or the start of it.")]
Start = Annotated[int, Field(ge=0, description="The `next` of the answer before.")]
After = Annotated[str | None, Field(description="Only runs older than this one.")]
Labels = Annotated[dict[str, str] | None, Field(description="A customer is the label `subject`.")]
Time = Annotated[str | None, Field(description="An age such as 2h or 7d, a date, or an ISO 8601 time.")]
Outcome = Annotated[
    Literal["ran", "refused", "held", "deduplicated", "shadow"] | None,
    Field(description="What the gate did with a call. With it, `tool` and `rule` must be of that call."),
]
Status = Annotated[
    str | None,
    Field(
        description="The run's (ok, error, paused, incomplete, passed, failed) or any step's "
        "(error, blocked, held, duplicate, in_doubt, undone)."
    ),
]


def _from(items: Sequence[_Item], start: int, size: int = _ITEMS) -> tuple[Sequence[_Item], int | None]:
    return items[start : start + size], start + size if start + size < len(items) else None


class Tools:
    def __init__(self, reader: Reader, source: str | None, rules: str | None) -> None:
        self._reader, self._source, self._rules = reader, source, rules

    def find_runs(
        self,
        labels: Labels = None,
        conversation: str | None = None,
        tool: str | None = None,
        rule: Annotated[str | None, Field(description="The name of a rule that a call did not pass.")] = None,
        outcome: Outcome = None,
        status: Status = None,
        since: Time = None,
        until: Time = None,
        after: After = None,
        limit: Annotated[int, Field(ge=1, le=30)] = 10,
    ) -> answers.Runs:
        """Find the recorded runs of an agent that meet every given condition, newest first. Start here."""
        page = self._reader.runs(
            labels=labels,
            conversation=conversation,
            tool=tool,
            rule=rule,
            outcome=outcome,
            status=status,
            since=since,
            until=until,
            after=after,
            limit=limit,
        )
        hint = None
        if not page.items and not self._reader.runs(limit=1).items:
            hint = f"{self._reader.status().source} holds no runs. Was this server given the right store?"
        return answers.Runs(runs=list(map(answers.RunLine.of, page.items)), next=page.next, hint=hint)

    def show_run(self, run: RunId, start: Start = 0) -> answers.Run:
        """List a run's steps in order, each in brief: messages, model turns and tool calls."""
        trace = self._reader.run(run)
        shown, rest = _from(trace.steps, start, _STEPS)
        return answers.Run(
            run=trace.id,
            started_at=moment(trace.started_at),
            ended_at=moment(trace.ended_at),
            status=trace.status,
            passed=trace.passed,
            cost_usd=trace.usage.cost_usd,
            recorded={} if start else recorded(_SENTENCE, **steps.run_texts(trace)),
            total_steps=len(trace.steps),
            steps=list(map(answers.StepLine.of, shown)),
            next=rest,
        )

    def show_step(self, run: RunId, step: Annotated[int, Field(ge=0)]) -> answers.StepDetail:
        """Show one step: its arguments and result, what it rested on, what rests on it, and for a guarded
        call the gate's decision with what the agent saw beside what was true."""
        return steps.detail(auditcore.analyze_run(self._reader.run(run)).trace, step)

    def read_text(
        self,
        run: RunId,
        field: Annotated[str, Field(description="A key under `recorded`, such as result or system.")],
        step: Annotated[int | None, Field(ge=0, description="Leave it out for a field of the run.")] = None,
        start: Start = 0,
    ) -> answers.Part:
        """Read a value that show_run or show_step cut short, a piece at a time."""
        return steps.part(self._reader.run(run), step, field, start)

    def rank_run(self, run: RunId, start: Start = 0) -> answers.Ranking:
        """Say what looks wrong in a run, which steps to look at first, and which step most others rest on.
        This orders the search; it does not prove a cause."""
        report = auditcore.analyze_run(self._source, run=self._reader.run(run).id)
        shown, rest = _from(report.findings, start)
        top = report.keystone
        return answers.Ranking(
            run=report.trace.id,
            keystone=answers.Keystone(
                step=top.idx, dependents=top.dependents, recorded=recorded(BRIEF, name=top.label)
            )
            if top
            else None,
            suspects=[
                answers.Remark(step=s.idx, recorded=recorded(_SENTENCE, name=s.label, why=s.reasons))
                for s in report.suspects[:_SUSPECTS]
            ],
            total_findings=len(report.findings),
            findings=[
                answers.Finding(
                    step=found.step,
                    finding=found.rule,
                    severity=str(found.severity),
                    recorded=recorded(_SENTENCE, tool=found.tool, evidence=found.evidence),
                )
                for found in shown
            ],
            next=rest,
            recorded=recorded(2 * _SENTENCE, notes=report.notes),
        )

    def check_rules(
        self,
        run: Annotated[str | None, Field(description="Only this run.")] = None,
        labels: Labels = None,
        tool: str | None = None,
        since: Time = None,
        until: Time = None,
        after: After = None,
        start: Start = 0,
    ) -> answers.Checked:
        """Say what the rule file would have refused in one run, or in the latest 200 that match. The file is
        read again on each call, so you can edit it and check again. It changes nothing."""
        assert self._rules
        ids, older = [run or ""], None
        if run is None:
            page = self._reader.runs(
                labels=labels, tool=tool, since=since, until=until, after=after, limit=_RUNS_CHECKED
            )
            ids, older = [found.id for found in reversed(page.items)], page.next
        if not ids:
            raise auditcore.InputError("no run matches, so nothing was checked")
        checked = self._reader.check(ids, self._rules)
        found = [(item, key == "violations") for key in ("violations", "unknown") for item in checked[key]]
        shown, rest = _from(found, start)
        applied = (rule for rule in checked["rules"] if rule["applied"])
        return answers.Checked(
            ok=checked["ok"],
            runs=checked["runs"],
            calls=checked["calls"],
            rules=[
                answers.RuleCount(**rule, recorded=recorded(BRIEF, rule=rule["name"]))
                for rule in sorted(applied, key=lambda rule: -rule["violations"] - rule["unknown"])[:_ITEMS]
            ],
            total_violations=len(found),
            violations=[
                answers.Violation(
                    **item,
                    judged=judged,
                    recorded=recorded(_SENTENCE, rule=item["rule"], tool=item["tool"], reason=item["reason"]),
                )
                for item, judged in shown
            ],
            next=rest,
            older=older,
            recorded=recorded(2 * _SENTENCE, notes=checked["notes"]),
        )

    def status(self, start: Start = 0) -> answers.Status:
        """Say what needs a person, latest first: old reviews, actions in doubt, failed undos, incomplete runs
        and pauses. Only a person can approve, settle or undo them."""
        health = self._reader.status()
        shown, rest = _from(health.alerts[::-1], start)
        return answers.Status(
            store=health.source,
            events=health.events,
            open_reviews=health.open_reviews,
            running_actions=health.running_actions,
            dropped_events=health.dropped,
            pauses=len(health.paused),
            total_alerts=len(health.alerts),
            alerts=[
                answers.Alert(
                    kind=alert.kind,
                    id=alert.id,
                    run=alert.run,
                    at=moment(alert.at),
                    recorded=recorded(_SENTENCE, tool=alert.tool, detail=alert.detail),
                )
                for alert in shown
            ],
            next=rest,
            recorded=recorded(2 * _SENTENCE, pauses=list(map(str, health.paused))),
        )
