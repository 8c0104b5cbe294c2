"""Small checks on one stage of a decision. Their reports inform people; they never drive the gate."""

import time
from typing import Any

from auditcore._model.errors import InputError
from auditcore._model.records import Action, DependencySnapshot, ModelSpan, Report


def _score(fraction: float) -> float:
    return round(min(1.0, max(0.0, fraction)), 3)


class Auditor:
    """Subclass it, set `stage` and `name`, and write `assess`."""

    stage = ""
    name = ""

    def assess(self, subject: Any) -> Report:
        raise NotImplementedError


class DataAuditor(Auditor):
    stage, name = "data", "snapshot-freshness"

    def __init__(self, *, max_age_seconds: float = 86400) -> None:
        if max_age_seconds < 0:
            raise InputError("max_age_seconds cannot be negative")
        self.max_age_seconds = max_age_seconds

    def assess(self, subject: DependencySnapshot, *, now: float | None = None) -> Report:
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
    stage, name = "model", "decision-basis-trust"

    def assess(self, subject: ModelSpan) -> Report:
        evidence = {"model_id": subject.model_id}
        if str(subject.decision_basis or "").strip():
            return Report(self.stage, self.name, 0.1, "ok", "The model stated a basis.", evidence)
        return Report(self.stage, self.name, 0.5, "low_trust", "The model stated no basis.", evidence)


class HarnessAuditor(Auditor):
    stage, name = "harness", "static-cost-cap"

    def __init__(self, *, cost_cap: float | None = None) -> None:
        self.cost_cap = cost_cap

    def assess(self, subject: Action) -> Report:
        cap, cost = self.cost_cap, subject.cost
        evidence = {"cost": cost, "cost_cap": cap}
        if cap is None or cost <= cap:
            reason = "There is no cap." if cap is None else f"The cost of {cost} is within the cap of {cap}."
            return Report(self.stage, self.name, 0.0, "ok", reason, evidence)
        excess = (float(cost) - float(cap)) / float(cap) if cap > 0 else 1.0
        reason = f"The cost of {cost} is over the cap of {cap}."
        return Report(self.stage, self.name, _score(excess), "over_cap", reason, evidence)
