"""From whatever a user names to its runs."""

import os
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from auditcore._ingest.documents import check_depth, parse
from auditcore._ingest.formats import NoSteps, read_document
from auditcore._ingest.spans.inspect_log import is_archive, read_archive
from auditcore._ingest.spans.otel import WITHOUT_SPANS
from auditcore._inputs.files import read_text
from auditcore._inputs.filters import RunFilter
from auditcore._inputs.times import When
from auditcore._log.bundles.archive import bundle_traces, is_bundle
from auditcore._log.opening import is_log
from auditcore._log.reading.search import search
from auditcore._model.errors import InputError, warn
from auditcore._model.settings import StrPath
from auditcore._model.trace import Trace

_SUFFIXES = (".json", ".jsonl", ".ndjson", ".eval", ".db")


def runs(
    source: Any = None,
    *,
    run: str | None = None,
    labels: Mapping[str, object] | None = None,
    conversation: str | None = None,
    tool: str | None = None,
    rule: str | None = None,
    resource: str | None = None,
    status: str | None = None,
    since: When | None = None,
    until: When | None = None,
    limit: int | None = None,
    last: int | None = None,
    after: str | None = None,
) -> list[Trace]:
    """The runs in a store, log, bundle, trace file, folder or parsed data. Default: the configured store.

    They come in the order they were written. For the next page, pass the id of the last run as `after`.
    """
    where = RunFilter.parse(
        labels={name: str(value) for name, value in (labels or {}).items()},
        conversation=conversation,
        tool=tool,
        rule=rule,
        resource=resource,
        status=status,
        since=since,
        until=until,
        limit=limit,
        last=last,
        after=after,
    )
    return load_traces(source, run=run, where=where)


def load_traces(source: Any, *, run: str | None = None, where: RunFilter | None = None) -> list[Trace]:
    where = where or RunFilter()
    if source is not None and not isinstance(source, str | os.PathLike):
        check_depth(source)
        return _select(_identified(read_document(source, "the data")), run, where, "the data")
    if source is not None and is_bundle(source) and not is_archive(source):
        return _select(bundle_traces(source), run, where, os.fspath(source))
    if source is None or is_log(source):
        return search(source, run, where)
    traces = _read_folder(Path(source)) if Path(source).is_dir() else _identified(_read_file(source))
    return _select(traces, run, where, os.fspath(source))


def _read_file(path: StrPath) -> list[Trace]:
    text = None if is_bundle(path) and is_archive(path) else read_text(path)
    try:
        document = read_archive(path) if text is None else parse(text)
        del text
        return read_document(document, str(path))
    except InputError as error:
        raise type(error)(f"{path}: {error}") from None


def _read_folder(folder: Path) -> list[Trace]:
    found: dict[str, list[Trace]] = {}
    skipped = []
    for path in sorted(folder.rglob("*")):
        relative = path.relative_to(folder)
        hidden = any(part.startswith(".") for part in relative.parts)
        if path.suffix.lower() in _SUFFIXES and not hidden and path.is_file():
            try:
                found[relative.as_posix()] = (
                    search(path, None, RunFilter()) if is_log(path) else _read_file(path)
                )
            except NoSteps as error:
                skipped.append(error)
    if not found:
        raise (
            skipped[0] if skipped else InputError(f"{folder}: no {', '.join(_SUFFIXES)} file in this folder")
        )
    for reason in skipped:
        warn(f"skipped {str(reason).partition('; looked for')[0]}")
    _join_log_records(folder, found)
    files_with = Counter(run for traces in found.values() for run in {trace.id for trace in traces})
    return [
        named if trace.id and files_with[trace.id] == 1 else replace(named, id=f"{name}:{named.id}")
        for name, traces in found.items()
        for trace, named in zip(traces, _identified(traces), strict=True)
    ]


def _join_log_records(folder: Path, found: dict[str, list[Trace]]) -> None:
    """A collector writes spans and log records to different files. Those files are read again, as one."""
    partial = {trace.id for traces in found.values() for trace in traces if WITHOUT_SPANS in trace.notes}
    names = [name for name, traces in found.items() if any(trace.id in partial for trace in traces)]
    if len(names) > 1:
        found |= {name: [] for name in names}
        found[names[0]] = read_document([parse(read_text(folder / name)) for name in names], str(folder))


def _identified(traces: list[Trace]) -> list[Trace]:
    """A run keeps the id that its source gives it. Otherwise, and on a clash, its position names it."""
    taken: set[str] = set()
    named = []
    for position, trace in enumerate(traces, 1):
        run = trace.id or f"run-{position}"
        while run in taken:
            run += f"-{position}"
        taken.add(run)
        named.append(trace if run == trace.id else replace(trace, id=run))
    return named


def _select(traces: list[Trace], run: str | None, where: RunFilter, origin: str) -> list[Trace]:
    if (where.since is not None or where.until is not None) and not any(t.started_at for t in traces):
        raise InputError(f"{origin}: its runs have no times, so they cannot be filtered by time")
    if run is not None:
        traces = [traces[_position(traces, run, origin)]]
    elif where.after is not None:
        traces = traces[_position(traces, where.after, origin) + 1 :]
    return where.page(reversed(traces) if where.last else traces)


def _position(traces: list[Trace], run: str, origin: str) -> int:
    """Where the run is whose id is `run` or, failing that, the only one whose id starts with it."""
    ids = [trace.id for trace in traces]
    if run in ids:
        return ids.index(run)
    near = [position for position, name in enumerate(ids) if name.startswith(run)]
    # A counted id has no short form: "run-1" must not stand for "run-12".
    if len(near) == 1 and not ids[near[0]][len(run) :].isdecimal():
        return near[0]
    cause = f"several runs start with {run!r}" if len(near) > 1 else f"there is no run {run!r}"
    raise InputError(f"{origin}: {cause}; `auditcore runs` lists the ids")
