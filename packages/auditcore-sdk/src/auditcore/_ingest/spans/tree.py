"""From activities to runs: who acted inside what, with each model call and each tool call counted once."""

import re
from collections import defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass

from auditcore._ingest.documents import check_steps
from auditcore._ingest.spans.activity import Activity
from auditcore._ingest.spans.timeline import Timeline
from auditcore._ingest.usage import Tokens
from auditcore._model.trace import Trace

_CONCURRENT = 64
_SNAPSHOT = re.compile(r"-(\d{4}-?\d\d-?\d\d|\d{3,4}|latest)$")


@dataclass(slots=True, eq=False)
class _Placed:
    activity: Activity
    root: Activity
    tool: Activity | None = None
    """The tool call that it ran inside."""
    outer: Activity | None = None
    """The nearest model or tool span above it."""


def read_runs(activities: list[Activity]) -> list[Trace]:
    runs: dict[str, list[_Placed]] = defaultdict(list)
    for placed in _walk(activities):
        runs[placed.activity.run or placed.root.run or placed.root.id].append(placed)
    return [trace for run, members in runs.items() if (trace := _read_run(run, members)).steps]


def _walk(activities: list[Activity]) -> Iterator[_Placed]:
    """Parents before children. A span whose parent is missing, or is its own descendant, is a root."""
    unvisited = {(activity.run, activity.id): activity for activity in activities}
    children: dict[tuple[str | None, str], list[Activity]] = defaultdict(list)
    roots: list[Activity] = []
    for activity in unvisited.values():
        parent = (activity.run, activity.parent or "")
        (children[parent] if parent in unvisited else roots).append(activity)
    for root in [*roots, *unvisited.values()]:
        pending = [_Placed(root, root)]
        while pending:
            placed = pending.pop()
            here = placed.activity
            if unvisited.pop((here.run, here.id), None) is None:
                continue
            if placed.outer and _repeats(here, placed.outer):
                _complete(placed.outer, here)
                here.role = None
            yield placed
            tool = here if here.role == "tool" else placed.tool
            outer = here if here.role in ("model", "tool") else placed.outer
            for child in reversed(children[here.run, here.id]):
                child.agent = child.agent or here.agent
                pending.append(_Placed(child, root, tool, outer))


def _repeats(inner: Activity, outer: Activity) -> bool:
    """Two instrumentations have each opened a span for one tool call."""
    if not (inner.role == outer.role == "tool" and inner.call and outer.call):
        return False
    ids = {inner.call.id, outer.call.id} - {None}
    return inner.call.name == outer.call.name and len(ids) < 2 and inner.agent == outer.agent


def _without_echoes(acting: list[_Placed]) -> Iterator[_Placed]:
    """Two instrumentors may each trace one model call, without linking their spans. The first is kept."""
    recent: dict[object, deque[Activity]] = defaultdict(lambda: deque(maxlen=_CONCURRENT))
    tracers: dict[Activity, set[object]] = {}
    for placed in acting:
        here = placed.activity
        marks = _marks(here) if here.role == "model" else []
        tracer = (here.tracer, here.name)
        candidates = (earlier for mark in marks for earlier in recent[mark] if tracer not in tracers[earlier])
        if kept := next((earlier for earlier in candidates if _echoes(here, earlier)), None):
            _complete(kept, here)
            tracers[kept].add(tracer)
            continue
        tracers[here] = {tracer}
        for mark in marks:
            recent[mark].append(here)
        yield placed


def _marks(activity: Activity) -> list[object]:
    """What two spans of one call would have in common. One of these is needed."""
    calls = tuple(call.id for call in activity.reply.calls if call.id) if activity.reply else ()
    return list(filter(None, [activity.response, calls, activity.tokens.known and activity.tokens[:2]]))


def _echoes(later: Activity, earlier: Activity) -> bool:
    """They ran at the same time, and nothing that both of them know differs."""
    if later.start is None or later.end is None or (later.start + later.end) / 2 > (earlier.end or 0):
        return False
    return all(a == b for a, b in zip(_facts(later), _facts(earlier), strict=True) if a and b)


def _facts(activity: Activity) -> tuple[object, ...]:
    reply = activity.reply
    said = (
        reply
        and (reply.text or reply.calls)
        and ((reply.text or "").strip(), [call.name for call in reply.calls])
    )
    ids = reply and [call.id for call in reply.calls if call.id]
    model = _SNAPSHOT.sub("", (activity.model or "").rpartition("/")[2])
    # A response id outweighs the model's name, which one span may give as the deployment's.
    return activity.response, activity.tokens.output, said, ids, None if activity.response else model


def _complete(kept: Activity, repeat: Activity) -> None:
    kept.prompt = kept.prompt or repeat.prompt
    kept.reply = kept.reply or repeat.reply
    kept.model = kept.model or repeat.model
    kept.provider = kept.provider or repeat.provider
    kept.result = kept.result or repeat.result
    if not kept.tokens.known or kept.tokens[:2] == repeat.tokens[:2]:
        kept.tokens = Tokens._make(
            b if a is None else a for a, b in zip(kept.tokens, repeat.tokens, strict=True)
        )
    if kept.call and repeat.call:
        kept.call.id, kept.call.args = kept.call.id or repeat.call.id, kept.call.args or repeat.call.args


def _drop_wrappers(members: list[_Placed]) -> None:
    """A model span around other model spans repeats their usage. The innermost ones are the calls."""
    wrapped: dict[Activity, list[Activity]] = defaultdict(list)
    for placed in members:
        if placed.outer and placed.activity.role == placed.outer.role == "model":
            wrapped[placed.outer].append(placed.activity)
    for wrapper, inner in wrapped.items():
        wrapper.role = None
        # Failed attempts aside, a wrapper around one call may know what that call's span does not.
        if len(succeeded := [activity for activity in inner if not activity.error] or inner) == 1:
            _complete(succeeded[0], wrapper)


def _read_run(run: str, members: list[_Placed]) -> Trace:
    _drop_wrappers(members)
    activities = [placed.activity for placed in members]
    _use_outer_spans(activities)
    acting = [placed for placed in members if placed.activity.role in ("model", "tool", "node")]
    check_steps(len(acting))
    timeline = Timeline()
    acting = list(_without_echoes(sorted(acting, key=lambda placed: placed.activity.start or 0)))
    for placed in acting:
        timeline.add(placed.activity, placed.tool)
    trace = timeline.trace()
    top = next((activity for activity in activities if activity.role in ("agent", "chain")), members[0].root)
    trace.id, trace.name = run, top.agent or top.name
    trace.conversation = next((a.conversation for a in activities if a.conversation), None)
    if top.error:
        trace.status, trace.error = "error", top.error
    elif pauses := [activity.end or activity.start or 0 for activity in activities if activity.paused]:
        trace.status = (
            "ok" if any((placed.activity.start or 0) > max(pauses) for placed in acting) else "paused"
        )
    trace.labels = _shared_labels(acting) | members[0].root.labels | top.labels
    if top.role == "agent" and top.tokens.known and trace.usage.input_tokens is None:
        trace.reported_usage = top.tokens.as_total(top.model, top.provider)
    return trace


def _shared_labels(acting: list[_Placed]) -> dict[str, str]:
    """Metadata that is set in a context lands on each span inside it, and may not be on the root."""
    given = [placed.activity.labels for placed in acting] or [{}]
    return {name: text for name, text in given[0].items() if all(own.get(name) == text for own in given)}


def _use_outer_spans(activities: list[Activity]) -> None:
    """With no model spans, an agent's answer is the turn. With no calls at all, each chain is a step."""
    roles = {activity.role for activity in activities}
    for activity in activities:
        if "model" not in roles and activity.role == "agent" and activity.reply:
            activity.role, activity.start = "model", activity.end if "tool" in roles else activity.start
        elif not roles & {"model", "tool"} and activity.role == "chain":
            activity.role = "node"
