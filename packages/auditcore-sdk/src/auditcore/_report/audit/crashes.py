"""A run whose source says nothing of an error, but whose last turn holds one."""

import re
from typing import NamedTuple

from auditcore._model.trace import Trace
from auditcore._rank.claims import is_output_of

_FENCED = re.compile(r"^```.*?^```", re.MULTILINE | re.DOTALL)
_TRACEBACK = re.compile(r"^Traceback \(most recent call last\):\r?\n(?:[ \t].*\n)++(\S.*)", re.MULTILINE)


class Crash(NamedTuple):
    step: int
    error: str


def crash_of(trace: Trace) -> Crash | None:
    """A traceback that the turn only quotes, or that another speaker's code printed, is no crash."""
    if trace.passed or trace.status != "ok" or not trace.steps:
        return None
    *earlier, last = trace.steps[-2:]
    if last.kind != "decision" or not isinstance(last.result, str):
        return None
    errors = _TRACEBACK.findall(_FENCED.sub("", last.result))
    if not errors or any(is_output_of(before, last) for before in earlier):
        return None
    return Crash(last.idx, errors[-1].strip())
