"""The result of `verify`, and what a bundle's statement says."""

from collections.abc import Iterator, Mapping
from typing import Any

from auditcore._log.bundles.check import BundleVerification
from auditcore._log.integrity.checkpoints import CheckpointVerification
from auditcore._log.integrity.repair import Upgrade
from auditcore._log.integrity.verify import Verification
from auditcore._report.text import json_text, moment, plural, printable

_FIELDS = (
    "ok",
    "source",
    "events",
    "erased",
    "unsigned",
    "head",
    "unsealed",
    "orphans",
    "keys",
    "checkpoint",
    "problem",
    "bad_event",
)


def verification_text(result: Verification) -> str:
    if not result.ok:
        return printable(f"FAILED: {result.source}: {result.problem}")
    if isinstance(result, CheckpointVerification):
        extent = f"at event {result.size:,}, it extends the checkpoint at event {result.checkpoint:,}."
        return printable(f"OK: {result.source}: {extent}")
    lines = [f"key {key} signed {count:,}" for key, count in result.keys.items()]
    if result.erased:
        lines.append(f"{result.erased:,} erased under a signed tombstone")
    if result.unsigned:
        lines.append(f"{result.unsigned:,} unsigned records come first; the first signature covers them")
    if result.unsealed:
        lines.append(
            f"The last {result.unsealed:,} are not sealed, so a run missing among them might not show."
        )
    if result.orphans:
        places = ", ".join(map(str, result.orphans))
        lines.append(
            f"Outcomes with no intent, as a restore leaves, so their actions can run again: events {places}"
        )
    if isinstance(result, BundleVerification) and result.statement:
        lines += _statement_lines(result.statement)
        if result.checkpoint is not None:
            lines.append(f"All of its events are in the checkpoint at event {result.checkpoint:,}.")
        lines += [
            f"Key {key} is retired. If it was stolen, only the store can show that these events are its own."
            for key in result.retired
        ]
    elif result.checkpoint is None:
        lines.append("No checkpoint was given, so a cut tail would not show.")
    else:
        lines.append(f"The log reaches the checkpoint at event {result.checkpoint:,}.")
    return _indented(f"OK: {result.source}: {result.events:,} events verified.", lines)


def verification_json(result: Verification) -> str:
    document = {name: getattr(result, name) for name in _FIELDS}
    if isinstance(result, BundleVerification):
        document["statement"] = result.statement
    return json_text(document)


def upgrade_text(done: Upgrade) -> str:
    told = f"now has format {done.format}" if done.upgraded else f"has format {done.format} already"
    return _indented(f"{done.source} {told}.", [f"Renewed the grants of {role}." for role in done.roles])


def exported_text(out: str, statement: Mapping[str, Any]) -> str:
    advice = f"Check it anywhere with: auditcore verify {out} --key PUBLIC_KEY_OR_TRUST_FILE"
    heading = f"Wrote {out}: {plural(statement['counts']['events'], 'event')}."
    return _indented(heading, [*_statement_lines(statement), advice])


def _indented(heading: str, lines: list[str]) -> str:
    return "\n  ".join(map(printable, [heading, *lines]))


def _statement_lines(statement: Mapping[str, Any]) -> Iterator[str]:
    counts, borrowed = statement["counts"], statement["borrowed"]
    chosen = ", ".join(_conditions(statement["selection"])) or "the whole log"
    yield f"{plural(counts['runs'], 'run')} with {plural(counts['actions'], 'action')}: {chosen}"
    if borrowed:
        withheld = sum(entry["withheld"] for entry in borrowed)
        told = f"{plural(len(borrowed), 'event')} of other runs that they rest on"
        yield f"{told}, {withheld:,} without content" if withheld else told
    yield f"files: {', '.join(statement['files'])}"
    yield f"Key {statement['key']} states that this was all there was at {moment(statement['at'] / 1e6)}."


def _conditions(selection: Mapping[str, Any]) -> Iterator[str]:
    for name, value in selection.items():
        if name == "labels":
            yield from (f"label {label}={text}" for label, text in value.items())
        else:
            yield f"{name} {moment(value / 1e6) if name in ('since', 'until') else value}"
