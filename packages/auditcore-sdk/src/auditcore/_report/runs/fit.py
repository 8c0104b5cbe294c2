"""What `auditcore fit` learnt, and how well it held on runs that it had not seen."""

from typing import Any

from auditcore._fit.fitting import Fit
from auditcore._fit.groups import FEWEST_GROUPS
from auditcore._fit.profile import FEWEST_VALUES
from auditcore._fitted.schema import FittedRisk
from auditcore._report.outline import Block, Facts, Group, to_terminal
from auditcore._report.text import plural


def fit_document(fit: Fit) -> dict[str, Any]:
    fitted = fit.fitted
    return {
        "runs": fit.runs,
        "groups": fit.groups,
        "reads": [
            {
                "tool": tool,
                "results": count,
                "profiled": tool in fitted.reads,
                "cross_validated": fit.judged[tool],
                "unusual": fit.alarms[tool],
            }
            for tool, count in sorted(fit.results.items())
        ],
        "snapshots": list(fitted.snapshots),
        "models": {name: record.model_dump() for name, record in fitted.models.items()},
        "risk": {**fitted.risk.model_dump(exclude={"scorer"}), "scored": fitted.risk.scorer is not None},
    }


def fit_text(fit: Fit) -> str:
    reads = [(tool, _read(fit, tool)) for tool in sorted(fit.results)]
    reads += [(name, "in the snapshots of decision records") for name in fit.fitted.snapshots]
    models = [
        (name, f"{r.failed:,} of {plural(r.runs, 'run')} failed") for name, r in fit.fitted.models.items()
    ]
    blocks: list[Block] = [
        f"{plural(fit.runs, 'run')} in {plural(fit.groups, 'group')}",
        Group(["Usual values", Facts(reads)]) if reads else "Usual values: no read gave a result",
        *([Group(["Models", Facts(models)])] if models else []),
        Group(["Risk", Facts(_risk(fit.fitted.risk))]),
    ]
    return to_terminal(blocks)


def _read(fit: Fit, tool: str) -> str:
    results = plural(fit.results[tool], "result")
    if tool not in fit.fitted.reads:
        return f"{results}; no profile, which takes {FEWEST_VALUES} from {FEWEST_GROUPS} groups"
    if not (judged := fit.judged[tool]):
        return f"{results}; too few to cross-validate"
    return f"{results}; {fit.alarms[tool] / judged:.1%} are unusual to a profile of other groups"


def _risk(risk: FittedRisk) -> list[tuple[str, str]]:
    rows = []
    if risk.runs:
        rows.append(("outcomes", f"{risk.failed:,} of {plural(risk.runs, 'run')} failed"))
    if found := risk.validation:
        gain = (
            f"{found.auc - found.baseline_auc:+.2f}; with 97.5% confidence at least {found.least_gain:+.2f}"
        )
        rows += [
            ("AUC", f"{found.auc:.2f}, cross-validated by group"),
            ("run length", f"{found.baseline_auc:.2f}"),
            ("gain", gain),
            ("calibration error", f"{found.calibration_error:.2f}"),
        ]
    given = "given. It is for triage of this agent's finished runs, and gates nothing"
    return [*rows, ("score", f"none: {risk.withheld}" if risk.withheld else given)]
