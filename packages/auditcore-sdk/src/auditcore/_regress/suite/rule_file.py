"""The rule file in a test: what one repeat broke."""

import time
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self

from auditcore._ingest.results import Violation
from auditcore._inputs.documents import Document, load_document
from auditcore._model.settings import StrPath
from auditcore._model.trace import Trace

if TYPE_CHECKING:
    from auditcore._fitted.schema import Fitted


class RuleFile:
    """It is read once and sent to the workers, so an edit during a run changes no repeat's verdict."""

    def __init__(self, document: Document, fitted: "Fitted | None" = None) -> None:
        from auditcore._rules.file.loading import compile_rules  # CEL is slow to import.

        self._document, self._rules = document, compile_rules(document, fitted)
        self.digest = self._rules.digest

    @classmethod
    def load(cls, path: StrPath) -> Self:
        return cls(load_document(path))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (Document(self._document.data, self._document.name), self._rules.fitted)

    def violations(self, trace: Trace, earlier: Sequence[Trace] = ()) -> list[Violation]:
        """What fails the repeat: each rule that a call which ran broke, or that cannot be judged on it."""
        from auditcore._rules.recorded.check import check_trace

        # A repeat with no times has only just run, and all of it falls in any limit's window.
        now = time.time()
        *before, run = (replace(one, started_at=one.started_at or now) for one in (*earlier, trace))
        check = check_trace(self._rules, run, before)
        found = [
            Violation(rule=f.rule, tool=f.tool, step=f.step, reason=f.reason, unknown=is_unknown)
            for findings, is_unknown in ((check.violations, False), (check.unknown, True))
            for f in findings
            if f.fails
        ]
        return sorted(found, key=lambda violation: violation.step)
