"""Small checks on one stage of a decision. Their reports inform people; they never drive the gate."""

import time
from collections.abc import Mapping
from dataclasses import replace
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

from auditcore._model.errors import InputError, suggestion
from auditcore._model.records import Action, DecisionRecord, DependencySnapshot, ModelSpan, Report
from auditcore._model.settings import StrPath
from auditcore._model.trace import Step, Trace

if TYPE_CHECKING:
    from auditcore._fitted.schema import Fitted, Shape

_FEWEST_RUNS = 20


def _score(fraction: float) -> float:
    return round(min(1.0, max(0.0, fraction)), 3)


def _loaded(path: StrPath | None) -> "Fitted | None":
    if path is None:
        return None
    from auditcore._fitted.file import load_fitted

    return load_fitted(path)


class Auditor:
    """Subclass it, set `stage` and `name`, and write `assess`."""

    stage = ""
    name = ""

    def assess(self, subject: Any) -> Report:
        """Judge one stage of a decision."""
        raise NotImplementedError


class DataAuditor(Auditor):
    """With `fitted`, each name in the state is set beside its profile. Otherwise only the age counts.

    `reads` gives the tool that read a name, for a file that was fitted on tool calls and not on snapshots.
    """

    stage, name = "data", "snapshot-freshness"
    _shapes: Mapping[str, "Shape"] = MappingProxyType({})

    def __init__(
        self,
        *,
        max_age_seconds: float = 86400,
        fitted: StrPath | None = None,
        reads: Mapping[str, str] | None = None,
    ) -> None:
        if max_age_seconds < 0:
            raise InputError("max_age_seconds cannot be negative")
        self.max_age_seconds = max_age_seconds
        if (found := _loaded(fitted)) is None:
            if reads:
                raise InputError("reads= needs fitted=")
            return
        for tool in set((reads or {}).values()) - found.reads.keys():
            raise InputError(f"{fitted} has no profile of {tool!r}; {suggestion(tool, found.reads)}")
        named = {name: found.reads[tool] for name, tool in (reads or {}).items()}
        self._shapes = found.reads | found.snapshots | named

    def assess(self, subject: DependencySnapshot, *, now: float | None = None) -> Report:
        """Judge a snapshot."""
        fresh = self._freshness(subject, now)
        if not (self._shapes and isinstance(subject.state, Mapping)):
            return fresh
        from auditcore._fitted.usual import judge, placed

        judged = {n: judge(self._shapes[n], v) for n, v in subject.state.items() if n in self._shapes}
        usual = [name for name, found in judged.items() if not (found.unusual or found.withheld)]
        unusual = {
            name: [part.path for part in found.unusual] for name, found in judged.items() if found.unusual
        }
        evidence = {**fresh.evidence, "usual": usual, "unusual": unusual}
        if unusual:
            # Only the places are named. A value in a sentence would escape redaction by its field's name.
            places = "; ".join(placed(name, paths[0]) for name, paths in unusual.items())
            return Report(self.stage, "usual-values", 1.0, "unusual", f"Unusual: {places}.", evidence)
        if not usual:
            return fresh
        reason = f"The values of {', '.join(usual)} are usual. {fresh.reason}"
        return replace(fresh, name="usual-values", reason=reason, evidence=evidence)

    def _freshness(self, subject: DependencySnapshot, now: float | None) -> Report:
        limit = self.max_age_seconds
        if subject.captured_at is None:
            evidence = {"age_seconds": None, "max_age_seconds": limit}
            return Report(self.stage, self.name, 0.0, "unknown", "The snapshot has no date.", evidence)
        age = max(0.0, (time.time() if now is None else now) - subject.captured_at)
        return Report(
            self.stage,
            self.name,
            _score(age / limit if limit else 1.0),
            "stale" if age >= limit else "ok",
            f"The snapshot is {age:,.0f} s old; the limit is {limit:,.0f} s.",
            {"age_seconds": age, "max_age_seconds": limit},
        )


class ModelAuditor(Auditor):
    """With `fitted`, the score is the model's share of failed runs. Otherwise it goes by the stated basis.

    Given a whole record, it also asks whether the ids in the action's arguments stand in the record's data.
    """

    stage, name = "model", "decision-basis-trust"
    _fitted: "Fitted | None" = None

    def __init__(self, *, fitted: StrPath | None = None) -> None:
        self._fitted = _loaded(fitted)

    def assess(self, subject: ModelSpan | DecisionRecord) -> Report:
        """Judge a record's `model`."""
        if not isinstance(subject, DecisionRecord):
            return self._by_record(subject) or self._by_basis(subject)
        report = self.assess(subject.model)
        if not (unsourced := _unsourced(subject)):
            return report
        reason = f"Nothing in the decision's data gave {', '.join(unsourced)}. {report.reason}"
        evidence = {**report.evidence, "unsourced": unsourced}
        return replace(report, score=1.0, flag="unsourced", reason=reason, evidence=evidence)

    def _by_record(self, subject: ModelSpan) -> Report | None:
        record = self._fitted.models.get(subject.model_id) if self._fitted else None
        if record is None or record.runs < _FEWEST_RUNS:
            return None
        score = _score((record.failed + 1) / (record.runs + 2))
        reason = f"{record.failed:,} of the model's {record.runs:,} fitted runs failed."
        evidence = {"model_id": subject.model_id, "runs": record.runs, "failed": record.failed}
        return Report(
            self.stage, "model-record", score, "ok" if score < 0.5 else "low_trust", reason, evidence
        )

    def _by_basis(self, subject: ModelSpan) -> Report:
        evidence = {"model_id": subject.model_id}
        if str(subject.decision_basis or "").strip():
            return Report(self.stage, self.name, 0.1, "ok", "The model stated a basis.", evidence)
        return Report(self.stage, self.name, 0.5, "low_trust", "The model stated no basis.", evidence)


def _unsourced(record: DecisionRecord) -> list[str]:
    """The arguments that `unsourced_argument` finds, in a run of the record's data and then its action."""
    from auditcore._rank.analysis import analyze

    data, action = record.data, record.harness
    told = Step("message", result=[data.inputs, data.retrieved, data.snapshot.state], agent="user")
    acted = Step("tool_call", action.action_type, action.arguments, "done", effect="write")
    findings = analyze(Trace([told, acted])).findings
    return [found.argument for found in findings if found.rule == "unsourced_argument" and found.argument]


class HarnessAuditor(Auditor):
    """Flags an action whose cost is above `cost_cap`."""

    stage, name = "harness", "static-cost-cap"

    def __init__(self, *, cost_cap: float | None = None) -> None:
        self.cost_cap = cost_cap

    def assess(self, subject: Action) -> Report:
        """Judge an action's cost."""
        cap, cost = self.cost_cap, subject.cost
        evidence = {"cost": cost, "cost_cap": cap}
        if cap is None or cost <= cap:
            reason = "There is no cap." if cap is None else f"The cost of {cost} is within the cap of {cap}."
            return Report(self.stage, self.name, 0.0, "ok", reason, evidence)
        excess = (float(cost) - float(cap)) / float(cap) if cap > 0 else 1.0
        reason = f"The cost of {cost} is over the cap of {cap}."
        return Report(self.stage, self.name, _score(excess), "over_cap", reason, evidence)
