"""The two groups of runs."""

from collections.abc import Sequence
from dataclasses import dataclass

from auditcore._model.display import display
from auditcore._model.errors import InputError, suggestion
from auditcore._model.trace import Trace

PASSED = "passed"
_VALUES_SHOWN = 8


@dataclass(frozen=True)
class Group:
    name: str
    runs: Sequence[Trace]


@dataclass(frozen=True)
class Groups:
    a: Group
    b: Group
    by: str | None = None
    """`passed`, or the label that divides them."""
    left_out: int = 0

    def __post_init__(self) -> None:
        for group in (self.a, self.b):
            if not group.runs:
                ungraded = self.by == PASSED and self.left_out
                advice = f"; grade more runs ({ungraded:,} without an outcome)" if ungraded else ""
                raise InputError(f"nothing to compare: the group {group.name!r} has no runs{advice}")


def divide(traces: Sequence[Trace], by: str) -> Groups:
    """By `passed`, by a label with two values, or by NAME=VALUE, which sets one value against the rest."""
    name, equals, value = (part.strip() for part in by.partition("="))
    if name.lower() == PASSED and not equals:
        if all(trace.passed is None for trace in traces):
            raise InputError("no run says whether it passed; record that with `auditcore grade`")
        a = Group("failed", [trace for trace in traces if trace.passed is False])
        b = Group("passed", [trace for trace in traces if trace.passed])
        return Groups(a, b, PASSED, len(traces) - len(a.runs) - len(b.runs))
    labelled = [trace for trace in traces if name in trace.labels]
    values = list(dict.fromkeys(trace.labels[name] for trace in labelled))
    if not values:
        known = {PASSED, *(label for trace in traces for label in trace.labels)}
        raise InputError(f"no run has the label {name!r}; {suggestion(name, known)}")
    if not equals and len(values) != 2:
        shown = ", ".join(display(one, 40) for one in values[:_VALUES_SHOWN])
        advice = f"--by {name}=VALUE sets one against the rest" if len(values) > 2 else "it takes two"
        raise InputError(f"the label {name!r} has {len(values):,} value(s) ({shown}); {advice}")
    value = value if equals else values[0]
    others = [one for one in values if one != value]
    a = Group(f"{name}={value}", [trace for trace in labelled if trace.labels[name] == value])
    rest = [trace for trace in labelled if trace.labels[name] != value]
    b = Group(f"{name}={others[0]}" if len(others) == 1 else f"other {name}", rest)
    return Groups(a, b, name, len(traces) - len(labelled))
