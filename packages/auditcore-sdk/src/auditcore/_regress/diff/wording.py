"""Puts one task's differences into words."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any, NamedTuple

from auditcore._model.display import display
from auditcore._model.words import word
from auditcore._regress.diff.columns import TOLD, USER_TURN, Column, Measure
from auditcore._regress.diff.features import COMBINATION, TaskRuns
from auditcore._regress.diff.findings import Category, Change
from auditcore._regress.diff.flat_calls import FlatCall, plain
from auditcore._regress.diff.judging import Verdict
from auditcore._regress.diff.ordering import TOGETHER

_SHOWN = 120
_CONTEXT = 30


class Subject(NamedTuple):
    """What the tasks of one finding have in common."""

    category: Category
    kind: str
    title: str
    tool: str | None = None
    argument: str | None = None


@dataclass(frozen=True)
class Difference:
    subject: Subject
    change: Change
    effect: bool
    column: Column
    verdict: Verdict | None


def differences(task: TaskRuns, verdicts: dict[Column, Verdict]) -> list[Difference]:
    # Flakiness that no test bears out would only repeat the task's other differences.
    columns = [c for c in task.columns if c in verdicts or (c.feature.kind != "flakiness" and c.differs)]
    found = []
    for column in columns:
        if not _follows_from_another(column, columns, verdicts):
            subject, change = _describe(task, column)
            effect = column.feature.kind != TOLD and column.feature.tool in task.writes
            found.append(Difference(subject, change, effect, column, verdicts.get(column)))
    return list(_with_replacements(found))


def _follows_from_another(column: Column, columns: Sequence[Column], verdicts: dict[Column, Verdict]) -> bool:
    """A call more or less brings its own arguments, and a new argument makes a new combination."""
    kind, tool, _ = column.feature
    if kind not in ("argument", "status", COMBINATION) or isinstance(column, Measure):
        return False
    peers = (c for c in columns if c.feature.tool == tool and (c in verdicts or column not in verdicts))
    kinds = {peer.feature.kind for peer in peers}
    if kind == COMBINATION:
        return bool(kinds & {"calls", "argument"})
    old, new = column.example
    return "calls" in kinds and bool(old and new and (old < new or new < old))


def _describe(task: TaskRuns, column: Column) -> tuple[Subject, Change]:
    kind = column.feature.kind
    if isinstance(column, Measure):
        return _measure(column)
    if kind == "pass_rate":
        return _pass_rate(task, column)
    if kind == "flakiness":
        ways = len(set(column.after))
        text = f"its repeats agreed, and now behave in {ways} ways"
        return Subject("behavior_change", kind, "repeats disagree more"), Change(
            task=task.task, text=text, before=1, after=ways
        )
    old, new = column.example
    values = list(column.values)
    made = [
        (task.told[run] if kind == TOLD else (task.runs[run] or {}).get(column.feature.tool)) or []
        for run in (values.index(old), values.index(new, column.split))
    ]
    describers = {"calls": _calls, "order": _order, "status": _status, USER_TURN: _user_turn, TOLD: _told}
    subject, change = describers.get(kind, _argument)(column, *made)
    if column.noisy and kind != "calls":
        seen = [f"{side.count(new)} of {len(side)}" for side in (column.after, column.before)]
        change = replace(change, text=f"{change.text} (in {seen[0]} repeats; before, {seen[1]})")
    return subject, change


def _pass_rate(task: TaskRuns, column: Column) -> tuple[Subject, Change]:
    old, new = fmean(column.before), fmean(column.after)
    text = "passed {} of {} → {} of {}".format(
        *(number for side in (column.before, column.after) for number in (sum(side), len(side)))
    )
    if new > old:
        subject = Subject("improvement", "pass_rate", "the pass rate rose")
    else:
        subject = Subject("regression", "pass_rate", "the pass rate fell")
        failed = task.traces[list(column.values).index(False, column.split)]
        if cause := next(iter(failed.attrs.get("failures") or ()), failed.error):
            text += f": {display(cause, 2 * _SHOWN)}"
    return subject, Change(task=task.task, text=text, before=old, after=new)


def _measure(column: Measure) -> tuple[Subject, Change]:
    kind, tool, path = column.feature
    old, new = column.example
    if kind == TOLD:
        subject = _told_subject(path)
    elif kind == "argument":
        subject = Subject("behavior_change", kind, f"{tool}: {path} changed", tool, path)
    else:
        category: Category = "behavior_change" if kind == "steps" else "cost_regression"
        subject = Subject(category, kind, "the cost rose" if kind == "cost" else f"runs take more {kind}")
    shown = [f"${mean:.4g}" if kind == "cost" else f"{round(mean, 2):,.10g}" for mean in (old, new)]
    ratio = f" ({new / old:.3g} times)" if old else ""
    text = f"mean {f'{tool} {path}' if tool else kind} {shown[0]} → {shown[1]}{ratio}"
    return subject, Change(task=column.task, text=text, before=old, after=new)


def _calls(column: Column, old: list[FlatCall], new: list[FlatCall]) -> tuple[Subject, Change]:
    tool = column.feature.tool
    added = len(new) > len(old)
    call = _surplus(new, old) if added else _surplus(old, new)
    verb = "adds" if added else "drops"
    text = f"{verb} {tool} at position {call.position}: {display(call.step.args, _SHOWN)}"
    if column.noisy and len(column.before) != len(column.after):
        text += f"; calls per repeat {fmean(column.before):.3g} → {fmean(column.after):.3g}"
    elif column.noisy:
        before, after = (f"{sum(side)} in {len(side)}" for side in (column.before, column.after))
        text += f"; calls {before} repeats → {after}"
    elif (old and new) or abs(len(new) - len(old)) > 1:
        text += f"; calls {len(old)} → {len(new)}"
    kind, title = ("added", f"more calls to {tool}") if added else ("removed", f"fewer calls to {tool}")
    return Subject("behavior_change", kind, title, tool), Change(
        task=column.task,
        text=text,
        before=[] if added else [tool],
        after=[tool] if added else [],
        position=call.position,
    )


def _surplus(calls: list[FlatCall], others: list[FlatCall]) -> FlatCall:
    """The first call that has no equal among the others."""
    unmatched = Counter(tuple(call.leaves) for call in others)
    for call in calls:
        unmatched[key := tuple(call.leaves)] -= 1
        if unmatched[key] < 0:
            return call
    return calls[-1]


def _order(column: Column, old: list[FlatCall], new: list[FlatCall]) -> tuple[Subject, Change]:
    _, tool, other = column.feature
    if other == tool:
        return _own_order(column, old, new)
    was, now = column.example
    wording = []
    for order in (now, was):
        if order == TOGETHER:
            wording.append(f"in the same turn as {other}")
        elif TOGETHER in (was, now) or was[0] != now[0]:
            wording.append(f"{'before' if order[0] == tool else 'after'} {other}")
        else:
            wording.append(f"in the order {display(', '.join(order), _SHOWN)}")
    moved = next(
        ((a, b) for a, b in zip(old, new, strict=False) if a.position != b.position), (old[0], new[0])
    )
    text = f"{tool} at position {moved[1].position} comes {wording[0]}; it came {wording[1]}"
    before, after = ([other, tool] if order == TOGETHER else list(order) for order in (was, now))
    return Subject("behavior_change", "reordered", f"{tool} and {other} are reordered", tool), Change(
        task=column.task, text=text, before=before, after=after, position=moved[1].position
    )


def _own_order(column: Column, old: list[FlatCall], new: list[FlatCall]) -> tuple[Subject, Change]:
    tool = column.feature.tool
    was, now = next((a, b) for a, b in zip(old, new, strict=True) if a.leaves != b.leaves)
    shown = contrasted(display(was.step.args), display(now.step.args))
    text = f"{tool} {shown[1]} at position {now.position} comes before {tool} {shown[0]}; it came after"
    before, after = ([call.step.args for call in calls] for calls in (old, new))
    return Subject("behavior_change", "reordered", f"the calls of {tool} are reordered", tool), Change(
        task=column.task, text=text, before=before, after=after, position=now.position
    )


def _status(column: Column, _: list[FlatCall], new: list[FlatCall]) -> tuple[Subject, Change]:
    tool = column.feature.tool
    was, now = (sorted(statuses) for statuses in column.example)
    call = next((call for call in new if call.step.status not in was), new[0])
    text = f"{tool} ends as {' and '.join(map(word, now))}; it ended as {' and '.join(map(word, was))}"
    return Subject("behavior_change", "status", f"{tool} ends differently", tool), Change(
        task=column.task, text=text, before=was, after=now, position=call.position
    )


def _argument(column: Column, old: list[FlatCall], new: list[FlatCall]) -> tuple[Subject, Change]:
    kind, tool, path = column.feature
    if kind == COMBINATION:
        call = _surplus(new, old)
        before, after = _surplus(old, new).step.args, call.step.args
        subject = Subject(
            "behavior_change", "argument", f"{tool}: the same values, arranged differently", tool
        )
        text = f"{tool}: {' → '.join(contrasted(display(before), display(after)))}"
    else:
        went, came = _went_and_came(column)
        call = next((call for call in new if any(p == path and v in came for p, v in call.leaves)), new[0])
        before, after = _values(old, path, went), _values(new, path, came)
        subject = Subject("behavior_change", "argument", f"{tool}: {path} changed", tool, path)
        shown = [_json(value) if passed else "(absent)" for value, passed in ((before, went), (after, came))]
        text = f"{tool} {path}: {' → '.join(contrasted(*shown))}"
    change = Change(task=column.task, text=text, before=before, after=after, position=call.position)
    return subject, replace(change, occurrence=[made.position for made in new].index(call.position))


def _user_turn(column: Column, _: list[FlatCall], new: list[FlatCall]) -> tuple[Subject, Change]:
    tool = column.feature.tool
    call, was, now = next(
        (call, was, now) for call, was, now in zip(new, *column.example, strict=False) if was != now
    )
    way = "earlier" if now < was else "later"
    text = f"{tool} comes after the user's turn {now}; it came after turn {was}"
    return Subject("behavior_change", USER_TURN, f"{tool} comes {way} in the conversation", tool), Change(
        task=column.task, text=text, before=was, after=now, position=call.position
    )


def _told_subject(path: str) -> Subject:
    return Subject("behavior_change", TOLD, f"the user is told other {path}", argument=path)


def _told(column: Column, old: list[FlatCall], new: list[FlatCall]) -> tuple[Subject, Change]:
    path = column.feature.detail
    went, came = _went_and_came(column)
    before, after = _values(old, path, went), _values(new, path, came)
    shown = contrasted(*("(none)" if value is None else _json(value) for value in (before, after)))
    text = f"{path} in the replies: {' → '.join(shown)}"
    return _told_subject(path), Change(task=column.task, text=text, before=before, after=after)


def _went_and_came(column: Column) -> tuple[frozenset[Any], frozenset[Any]]:
    was, now = column.example
    return (was - now, now - was) if was - now and now - was else (was, now)


def _values(calls: list[FlatCall], path: str, wanted: frozenset[Any]) -> Any:
    leaves = dict.fromkeys(
        leaf for call in calls for at, leaf in call.leaves if at == path and leaf in wanted
    )
    values = [plain(leaf) for leaf in leaves]
    return values if len(values) > 1 else next(iter(values), None)


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def contrasted(old: str, new: str, *, limit: int = _SHOWN) -> list[str]:
    """Two texts, each cut to `limit`, from shortly before the first place where they differ."""
    shared = next(
        (n for n, (a, b) in enumerate(zip(old, new, strict=False)) if a != b), min(len(old), len(new))
    )
    if max(len(old), len(new)) > limit and shared > 2 * _CONTEXT:
        opening = f"{old[0]}…" if old[0] in '"[{' else "…"
        old, new = opening + old[shared - _CONTEXT :], opening + new[shared - _CONTEXT :]
    return [display(old, limit), display(new, limit)]


def _with_replacements(found: list[Difference]) -> Iterator[Difference]:
    """A tool that went and one that came, at one position in every repeat, are one difference."""

    def slot(difference: Difference) -> tuple[int | None, bool]:
        return difference.change.position, difference.verdict is None

    steady = [difference for difference in found if not difference.column.noisy]
    removed = {slot(d): d for d in steady if d.subject.kind == "removed" and d.column.example == (1, 0)}
    added = {slot(d): d for d in steady if d.subject.kind == "added" and d.column.example == (0, 1)}
    for difference in found:
        went, came = removed.get(slot(difference)), added.get(slot(difference))
        if not (went and came) or (difference is not went and difference is not came):
            yield difference
        elif difference is came:
            title = f"{came.subject.tool} instead of {went.subject.tool}"
            text = came.change.text.replace(f"adds {came.subject.tool}", f"calls {title}", 1)
            yield replace(
                came,
                subject=came.subject._replace(kind="replaced", title=title),
                change=replace(came.change, text=text, before=went.change.before),
                effect=came.effect or went.effect,
            )
