"""Logs of Inspect, as JSON or as an `.eval` archive. Each epoch of each sample is a run."""

import io
import shutil
import sys
import zlib
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile

from auditcore._ingest.calls import Call, Result
from auditcore._ingest.documents import parse
from auditcore._ingest.fields import (
    Record,
    count,
    dig,
    labels,
    record,
    records,
    sequence,
    timestamp,
    word,
)
from auditcore._ingest.messages.chat import read_messages
from auditcore._ingest.messages.content import result_value
from auditcore._ingest.messages.conversation import read_conversation
from auditcore._ingest.spans.activity import Activity, read_prompt, read_reply
from auditcore._ingest.spans.tree import read_runs
from auditcore._ingest.usage import Tokens, read_tokens
from auditcore._inputs.files import require_within_limit
from auditcore._model.errors import InputError
from auditcore._model.settings import StrPath
from auditcore._model.trace import Trace
from auditcore._model.trees import mapped

_HEADERS = ("header.json", "_journal/start.json")
_ATTACHMENT = "attachment://"
_VERDICTS = {"C": True, "I": False, "P": False, "N": False}


def is_archive(path: StrPath) -> bool:
    """Whether a zip file is an `.eval` log. Only its name can say so of one that is damaged."""
    try:
        with ZipFile(path) as archive:
            return not set(_HEADERS).isdisjoint(archive.namelist())
    except (BadZipFile, OSError, RuntimeError, ValueError):
        return Path(path).suffix.lower() == ".eval"


def read_archive(path: StrPath) -> Record:
    """The log in an `.eval` file, whose entries are compressed with Zstandard or Deflate."""
    if sys.version_info >= (3, 14):
        import zipfile

        from compression.zstd import ZstdError
    else:
        from backports.zstd import ZstdError, zipfile

    def load(name: str) -> Any:
        content = io.BytesIO()
        with archive.open(name) as entry:
            # In small pieces, so that an entry cannot expand far past the size that it declares.
            shutil.copyfileobj(entry, content, 4096)
        return parse(content.getvalue().decode())

    try:
        with zipfile.ZipFile(path) as archive:
            sizes = {entry.filename: entry.file_size for entry in archive.infolist()}
            header = next(name for name in _HEADERS if name in sizes)
            samples = [name for name in sizes if name.startswith("samples/") and name.endswith(".json")]
            require_within_limit("unpacked", sum(sizes[name] for name in (header, *samples)))
            return {**record(load(header)), "samples": sorted(map(load, samples), key=_order)}
    except InputError:
        raise
    except (zipfile.BadZipFile, zlib.error, ZstdError, EOFError, OSError, RuntimeError, ValueError) as error:
        raise InputError(f"the archive is damaged: {error}") from None


def _order(sample: Any) -> tuple[int, str]:
    """As Inspect orders them in JSON. An archive has them as they finished."""
    name = dig(sample, "id")
    return count(dig(sample, "epoch")) or 0, f"{name:020}" if isinstance(name, int) else str(name)


def owns(body: Record) -> bool:
    return _is_sample(body) or ("version" in body and record(body.get("eval")).keys() >= {"task", "model"})


def _is_sample(body: Record) -> bool:
    return "epoch" in body and body.keys() >= {"id", "target", "messages", "events"}


def read(logs: list[Record]) -> list[Trace]:
    return [
        _run(sample, record(log.get("eval")))
        for log in logs
        for sample in ([log] if _is_sample(log) else records(log.get("samples")))
    ]


def _run(sample: Record, spec: Record) -> Trace:
    """The events have what the final messages lose: sub-agents, trimmed history and each call's usage."""
    name = f"{word(spec.get('task')) or 'sample'}-{word(sample.get('id'))}-epoch-{word(sample.get('epoch'))}"
    try:
        sample = mapped(sample, partial(_attached, record(sample.get("attachments"))))
        activities = list(_Events(sample, name).activities(records(sample.get("events")), None))
        traces = read_runs(activities) if any(activity.role == "model" for activity in activities) else []
        trace = traces[0] if traces else read_conversation(read_messages(sequence(sample.get("messages"))))
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
    if not traces and len(usage := record(sample.get("model_usage"))) == 1:
        trace.reported_usage = read_tokens(*usage.values()).as_total(*usage)
    trace.id, trace.name, trace.task = name, word(spec.get("task")), word(sample.get("id"))
    trace.labels = labels(spec.get("metadata"), sample.get("metadata"), {"model": spec.get("model")})
    verdicts = [_verdict(dig(score, "value")) for score in record(sample.get("scores")).values()]
    trace.passed = all(verdicts) if verdicts and None not in verdicts else None
    if error_given := sample.get("error"):
        trace.status, trace.error = "error", word(dig(error_given, "message"))
    return trace


def _verdict(value: Any) -> bool | None:
    """A score on another scale says nothing of passing."""
    if isinstance(value, str):
        return _VERDICTS.get(value)
    return value == 1 if isinstance(value, int | float) and value in (0, 1) else None


class _Events:
    def __init__(self, sample: Record, run: str) -> None:
        self._run = run
        self._pool = [read_prompt([item]) for item in sequence(dig(sample, "events_data", "messages"))]
        self._scoring: set[str | None] = set()
        """The spans of scorers, whose model calls are not the agent's."""
        self._tool_spans: dict[str | None, list[Activity]] = defaultdict(list)
        self._count = 0

    def activities(self, events: list[Record], inside: str | None) -> Iterator[Activity]:
        for event in events:
            kind = event.get("event")
            if kind == "step" and event.get("type") == "scorer":
                return
            parent = word(event.get("parent_id" if kind == "span_begin" else "span_id"))
            if (parent and parent in self._scoring) or (
                kind == "span_begin" and event.get("type") in ("scorer", "scorers")
            ):
                self._scoring.add(word(event.get("id")))
            elif kind in ("span_begin", "model", "tool", "subtask"):
                activity = self._activity(event, parent or inside)
                yield activity
                # Before Inspect had spans, a tool's event held those of its sub-agent.
                yield from self.activities(records(event.get("events")), activity.id)

    def _activity(self, event: Record, parent: str | None) -> Activity:
        self._count += 1
        start, end = timestamp(event.get("timestamp")), timestamp(event.get("completed"))
        activity = Activity(
            id=f"#{self._count}", parent=parent, run=self._run, name=None, start=start, end=end
        )
        if event["event"] == "model":
            self._describe_model(event, activity)
        elif event["event"] == "tool":
            self._describe_tool(event, activity)
        elif event["event"] == "span_begin":
            activity.id, name = word(event.get("id")) or activity.id, word(event.get("name"))
            if event.get("type") == "agent":
                activity.agent = name
            elif event.get("type") == "tool":
                self._tool_spans[name].append(activity)
        return activity

    def _describe_model(self, event: Record, activity: Activity) -> None:
        activity.role, activity.model, activity.error = (
            "model",
            word(event.get("model")),
            word(event.get("error")),
        )
        activity.prompt = read_prompt(event.get("input"))
        for bounds in map(sequence, sequence(event.get("input_refs"))):
            if len(bounds) == 2:
                activity.prompt += [
                    said for item in self._pool[count(bounds[0]) : count(bounds[1])] for said in item
                ]
        output = record(event.get("output"))
        activity.reply = read_reply(output) if output.get("choices") else None
        # What Inspect answers from its own cache is not billed again.
        is_free = event.get("cache") == "read"
        activity.tokens = Tokens(0, 0, cost_usd=0.0) if is_free else read_tokens(output.get("usage"))

    def _describe_tool(self, event: Record, activity: Activity) -> None:
        activity.role, activity.name = "tool", word(event.get("function"))
        activity.call = Call(activity.name, event.get("arguments"), word(event.get("id")))
        activity.error = word(dig(event, "error", "message") or dig(event, "error", "type"))
        activity.result = Result(result_value(event.get("result")) or activity.error)
        # The tool's span opens just before its event, and holds whatever ran inside the call.
        if spans := self._tool_spans[activity.name]:
            span = spans.pop()
            activity.parent, span.parent = span.parent, activity.id


def _attached(attachments: Record, value: Any) -> Any:
    is_link = isinstance(value, str) and value.startswith(_ATTACHMENT)
    return attachments.get(value.removeprefix(_ATTACHMENT), value) if is_link else value
