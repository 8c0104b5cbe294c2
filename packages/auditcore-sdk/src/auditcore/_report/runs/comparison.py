"""A comparison of two groups, as an outline and as JSON."""

from dataclasses import asdict
from typing import Any

from auditcore._compare.comparison import Comparison, Difference
from auditcore._compare.groups import Group
from auditcore._model.display import display
from auditcore._report.outline import Block, Heading, Table
from auditcore._report.text import plural

_ROWS_SHOWN = 30


def comparison_document(comparison: Comparison) -> dict[str, Any]:
    groups = comparison.groups
    return {
        "a": {"name": groups.a.name, "runs": len(groups.a.runs)},
        "b": {"name": groups.b.name, "runs": len(groups.b.runs)},
        "left_out": groups.left_out,
        "tried": comparison.tried,
        "differences": list(map(asdict, comparison.differences)),
        "notes": comparison.notes,
    }


def comparison_outline(comparison: Comparison) -> list[Block]:
    a, b, found = comparison.groups.a, comparison.groups.b, comparison.differences
    title = Heading(
        0, " against ".join(f"{group.name} ({plural(len(group.runs), 'run')})" for group in (a, b))
    )
    tried = f"{plural(comparison.tried, 'thing')} tried"
    if not found:
        nothing = f"No difference is established, of {tried}. A small one may need more runs to show."
        return [title, nothing, *comparison.notes]
    rows = [
        (d.kind, _what(d), _amount(d, d.a, a), _amount(d, d.b, b), f"{d.p_value:.2g}", d.examples[0])
        for d in found[:_ROWS_SHOWN]
    ]
    more = [f"{len(found) - len(rows):,} more; --format json lists all."] if len(found) > len(rows) else []
    return [
        title,
        f"{plural(len(found), 'difference')} established, of {tried}. A difference need not be a cause.",
        Table(("Kind", "What", a.name, b.name, "Corrected p", "Example"), rows),
        *more,
        *comparison.notes,
    ]


def _what(difference: Difference) -> str:
    names_tool = difference.tool and difference.kind != "tool"
    return display(f"{difference.tool}: {difference.text}" if names_tool else difference.text, 110)


def _amount(difference: Difference, value: float, group: Group) -> str:
    if difference.statistic == "runs":
        return f"{value:,} ({value / len(group.runs):.0%})"
    if difference.statistic == "share":
        return f"{value:.0%}"
    return f"median {value:,.0f}" if value >= 1000 else f"median {value:.4g}"
