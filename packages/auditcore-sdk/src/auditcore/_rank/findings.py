"""The rules that a finished run is checked against."""

from collections.abc import Mapping

from auditcore._model.trace import Trace
from auditcore._rank.checks.ignored import ignored_errors
from auditcore._rank.checks.repeats import loops, repeated_writes
from auditcore._rank.checks.stale import stale_reads
from auditcore._rank.checks.unsourced import unsourced_arguments
from auditcore._rank.results import Finding
from auditcore._rank.tool_uses import ToolUse

_RULES = (unsourced_arguments, stale_reads, repeated_writes, ignored_errors, loops)


def find(trace: Trace, calls: Mapping[int, ToolUse]) -> list[Finding]:
    return sorted((finding for rule in _RULES for finding in rule(trace, calls)), key=lambda f: f.step)
