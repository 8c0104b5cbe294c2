"""What a report can say about the log that it was read from."""

from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any, Literal, Self

from auditcore._log.bundles.check import BundleVerification, verify_source
from auditcore._log.integrity.verify import Verification
from auditcore._model.errors import InputError
from auditcore._model.settings import StrPath
from auditcore._model.trace import Trace
from auditcore._report.runs.listing import is_signed
from auditcore._report.text import plural

_LABELS = {
    "verified": "Log verified",
    "failed": "Log FAILED verification",
    "unsigned": "Not signed",
    "unchecked": "Log not checked",
}


@dataclass(frozen=True)
class LogCheck:
    state: Literal["verified", "failed", "unsigned", "unchecked"]
    detail: str
    keys: Sequence[str] = ()
    head: str | None = None

    @property
    def label(self) -> str:
        return _LABELS[self.state]

    @classmethod
    def of(cls, result: Verification, *, is_bundle: bool = False) -> Self:
        """A bundle needs no checkpoint: its signed statement says where its runs end."""
        if result.problem is not None:
            is_whole = result.problem.startswith(f"its {result.unsigned} records are unsigned")
            return cls("unsigned" if is_whole else "failed", f"{result.problem}.")
        keys = f"key{'s' * (len(result.keys) > 1)} {', '.join(result.keys)}"
        parts = [f"{plural(result.events, 'event')}, signed with {keys}." if result.keys else "It is empty."]
        if result.erased:
            parts.append(f"{result.erased:,} erased under a signed tombstone.")
        if result.checkpoint is not None:
            parts.append(f"It reaches the checkpoint at event {result.checkpoint:,}.")
        elif not is_bundle:
            parts.append("With no checkpoint, a cut tail would not show.")
        return cls("verified", " ".join(parts), tuple(result.keys), result.head)

    @classmethod
    def skipped(cls, traces: Sequence[Trace], why: str) -> Self:
        if traces and not any(map(is_signed, traces)):
            return cls("unsigned", "The source has no signatures, so a change to it would not show.")
        return cls("unchecked", why)


def _verified(source: StrPath | None, keys: Sequence[StrPath], checkpoint: StrPath | None) -> LogCheck:
    result = verify_source(source, keys=keys, checkpoint=checkpoint)
    return LogCheck.of(result, is_bundle=isinstance(result, BundleVerification))


def check_log(
    source: Any, traces: Sequence[Trace], keys: Sequence[StrPath], checkpoint: StrPath | None
) -> LogCheck:
    """Verify a source if it is a log. With a key or a checkpoint it must be one."""
    if keys or checkpoint:
        return _verified(source, keys, checkpoint)
    if traces and not any("signed" in trace.attrs for trace in traces):
        return LogCheck.skipped(traces, "")
    if source is not None and (not isinstance(source, str | PathLike) or Path(source).is_dir()):
        return LogCheck.skipped(traces, "Only one store or log at a time can be verified.")
    try:
        return _verified(source, (), None)
    except InputError as error:
        return LogCheck.skipped(traces, f"{error}.")
