"""The result of `verify`."""

from auditcore._log.verify import Verification
from auditcore._report.text import json_text, printable


def verification_text(result: Verification) -> str:
    if not result.ok:
        return printable(f"FAILED: {result.source}: {result.problem}")
    lines = [printable(f"OK: {result.source}: {result.events:,} events verified.")]
    lines += [f"  key {key} signed {count:,}" for key, count in result.keys.items()]
    if result.erased:
        lines.append(f"  {result.erased:,} erased under a signed tombstone")
    if result.unsigned:
        lines.append(f"  {result.unsigned:,} unsigned records come first; the first signature covers them")
    if result.checkpoint is None:
        lines.append("  No checkpoint was given, so a cut tail would not show.")
    else:
        lines.append(f"  The log reaches the checkpoint at event {result.checkpoint:,}.")
    return "\n".join(lines)


def verification_json(result: Verification) -> str:
    names = (
        "ok",
        "source",
        "events",
        "erased",
        "unsigned",
        "head",
        "keys",
        "checkpoint",
        "problem",
        "bad_event",
    )
    return json_text({name: getattr(result, name) for name in names})
