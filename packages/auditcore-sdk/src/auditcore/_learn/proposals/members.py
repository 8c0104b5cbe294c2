"""An id is one of a record's; the item that it names is available; an argument has a source."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from auditcore._learn.calls import FEW, NEARLY, Call, Recordings, conversations_of, identifiers
from auditcore._learn.paths import (
    Each,
    Path,
    Scalar,
    is_single,
    literal,
    names_in,
    over,
    places,
    select,
    words,
)
from auditcore._learn.privacy import Holder, is_field_name, is_shared, is_stage, may_copy
from auditcore._learn.proposals.candidate import Candidate, common
from auditcore._learn.proposals.values import field_of
from auditcore._learn.tools import Record, Tool


class _Source(NamedTuple):
    """A record of the write, or else all that a tool has returned."""

    record: str = ""
    tool: str = ""


class _Place(NamedTuple):
    """Where an argument's values are found."""

    argument: Path
    source: _Source
    path: Path
    mark: tuple[str, Scalar] | None = None
    """A field of the items that they name, with its value."""


@dataclass
class _Index:
    value: Any

    @cached_property
    def holders(self) -> dict[Scalar, dict[Path, Any]]:
        """For each scalar: where it stands, and in which item."""
        found: dict[Scalar, dict[Path, Any]] = defaultdict(dict)
        for path, part, holder in places(self.value):
            if isinstance(part, Scalar) and not isinstance(part, bool):
                found[part].setdefault(path, holder)
        return found

    @cached_property
    def marks(self) -> set[tuple[Path, str, Scalar]]:
        items = ((path, item) for found in self.holders.values() for path, item in found.items())
        return {(path, *mark) for path, item in items for mark in _marks(path, item)}


def _marks(path: Path, item: Any) -> list[tuple[str, Scalar]]:
    if not isinstance(item, dict):
        return []
    return [
        (key, value)
        for key, value in item.items()
        if (isinstance(value, bool) or is_stage([key])) and is_field_name(key, True)
        if may_copy([*names_in(path[:-1]), key], value, item)
    ]


@dataclass
class _Survey:
    """Where the values of one write's arguments stood."""

    found: dict[_Place, list[Call]] = field(default_factory=lambda: defaultdict(list))
    items: dict[_Place, list[Holder]] = field(default_factory=lambda: defaultdict(list))
    had: dict[_Source, list[Call]] = field(default_factory=lambda: defaultdict(list))
    marks: dict[tuple[_Source, Path, str], set[Scalar]] = field(default_factory=lambda: defaultdict(set))
    alone: Counter[_Source] = field(default_factory=Counter)
    choices: set[tuple[_Source, Path, Call]] = field(default_factory=set)
    """Where a call had several values to choose from."""

    def add(self, call: Call, source: _Source, indexes: Sequence[_Index], ids: Collection[Path]) -> None:
        self.had[source].append(call)
        self.alone[source] += all(i.value == indexes[0].value and isinstance(i.value, dict) for i in indexes)
        for path, key, value in {mark for index in indexes for mark in index.marks}:
            self.marks[source, path, key].add(value)
        sizes = Counter(path for index in indexes for paths in index.holders.values() for path in paths)
        self.choices |= {(source, path, call) for path, size in sizes.items() if size > 1}
        for argument, values in call.given.items():
            for (path, mark), holders in _holding(values, indexes).items():
                if argument in ids or (source.record and is_single(path) and isinstance(values[0], str)):
                    place = _Place(argument, source, path, mark)
                    self.found[place].append(call)
                    self.items[place] += [call.holder(*pair) for pair in holders.items()]

    def preference(self, place: _Place) -> tuple[object, ...]:
        """The rule that says most comes first; then `state`, which is read again; then the plainest.

        A list that seldom has two values, such as a history, may only show which choice is usual.
        """
        calls = self.found[place]
        choices = sum((place.source, place.path, call) in self.choices for call in calls)
        narrow = not is_single(place.path) and choices * 5 < len(calls)
        return place.mark is None, narrow, not place.source.record, len(place.path), -len(calls), repr(place)

    def is_one(self, source: _Source) -> bool:
        """Whether a call nearly always has just one such record behind it."""
        return self.alone[source] >= NEARLY * len(self.had[source])

    def mark_matters(self, place: _Place) -> bool:
        """Other items have another value there, and this one is no single customer's."""
        return not place.mark or (
            len(self.marks[place.source, place.path, place.mark[0]]) > 1
            and is_shared(place.mark[1], self.items[place])
        )


def memberships(write: Tool, tools: Sequence[Tool], recordings: Recordings) -> Iterator[Candidate]:
    records = {record.name: record for record in write.records}
    readers = {t.name for t in tools if t.kind.effect != "write"} - {r.reader for r in write.records}
    ids, survey = set(identifiers(write.calls)), _Survey()
    for call in write.calls:
        for source, indexes in _sources(write, call, readers, recordings).items():
            survey.add(call, source, indexes, ids)
    for place in sorted(survey.found, key=survey.preference):
        record, argument, tool = records.get(place.source.record), place.argument, place.source.tool
        # Whether the agent looks up the one profile is its habit. What it found, if it did, may be a law.
        if_read = bool(tool) and not (place.mark or is_single(place.path)) and survey.is_one(place.source)
        had = survey.had[place.source] if record or if_read else write.calls
        having = [call for call in had if argument in call.given]
        if (record and argument in record.arguments) or not common({0: survey.found[place]}, len(having)):
            continue
        if len(had) * 2 <= len(write.calls) or not survey.mark_matters(place):
            continue
        conditions = _if_given(argument, write.calls) + [f"size({select('seen', tool)}) > 0"] * if_read
        when = {"when": " && ".join(conditions)} if conditions else {}
        yield Candidate(
            write.name,
            _name(place, record),
            {**when, "require": _test(place, record)},
            ("member", *argument),
            frozenset([("after", tool)] + [("sourced", *argument)] * (not if_read)),
            may_be_chance=len({value for call in having for value in call.given[argument]}) < FEW,
            peers=frozenset(t.name for t in write.akin(tools) if all(argument in c.given for c in t.calls)),
        )


def _sources(
    write: Tool, call: Call, readers: Collection[str], recordings: Recordings
) -> dict[_Source, list[_Index]]:
    sources: dict[_Source, list[_Index]] = defaultdict(list)
    for record in write.records:
        if call in record.values:
            sources[_Source(record=record.name)] += map(_Index, record.values[call])
    for earlier in recordings.before(call):
        if earlier.tool in readers:
            sources[_Source(tool=earlier.tool)].append(_Index(earlier.result))
    return sources


def _holding(
    values: Sequence[Scalar], indexes: Sequence[_Index]
) -> dict[tuple[Path, tuple[str, Scalar] | None], dict[Scalar, Any]]:
    """The paths at which all the values stand, with and without each mark that all their items have."""
    found: dict[tuple[Path, tuple[str, Scalar] | None], dict[Scalar, Any]] = defaultdict(dict)
    for value in values:
        for index in indexes:
            for path, item in index.holders.get(value, {}).items():
                for mark in (None, *_marks(path, item)):
                    found[path, mark][value] = item
    return {key: held for key, held in found.items() if len(held) == len(set(values))}


def _name(place: _Place, record: Record | None) -> str:
    subject = words(place.argument) if is_single(place.argument) else f"each of {words(place.argument)}"
    if record and is_single(place.path):
        name = f"{subject} is {field_of(record, place.path)}"
    elif record:
        name = f"{subject} is among {field_of(record, tuple(names_in(place.path)[:1]))}"
    else:
        part = "".join(f"the {name} " for name in names_in(place.path)[:1]) or "a result "
        name = f"{subject} is in {part}of {place.source.tool}"
    if not place.mark:
        return name
    key, value = place.mark
    if isinstance(value, bool):
        return f"{name}, and {'' if value else 'not '}{key}"
    return f"{name}, and its {key} is {value}"


def _test(place: _Place, record: Record | None) -> str:
    holder, last = place.path[:-1], place.path[-1:]

    def holds(needle: str, item: str) -> str:
        if not last:
            return f"{needle} == {item}"
        if isinstance(last[0], Each) and last[0] is not Each.VALUE:
            test, item = f"{needle} in {item}", f"{item}[{needle}]"
        else:
            test = over(item, last, "exists", "v", lambda part: f"{part} == {needle}")
        if not place.mark:
            return test
        key, value = place.mark
        return f"{test} && {select(item, key)}" + ("" if value is True else f" == {literal(value)}")

    def within(root: str, path: Path) -> str:
        def among(needle: str) -> str:
            return over(root, path, "exists", "xyzwuts", lambda item: holds(needle, item))

        return over("args", place.argument, "all", "abcdef", among)

    if record:
        return record.test(lambda root: within(root, holder))
    return within(select("seen", place.source.tool), (Each.ITEM, *holder))


def _if_given(argument: Path, calls: Sequence[Call]) -> list[str]:
    """A rule on an optional argument applies when it is there."""
    name = argument[0]
    if all(call.args.get(name) is not None for call in calls):
        return []
    value = select("args", name)
    present = f"has({value})" if value.startswith("args.") else f"{literal(name)} in args"
    return [present, f"{value} != null"]


def sources(write: Tool) -> Iterator[Candidate]:
    """An id that a relied-on read has found needs no other source."""
    found = {path for record in write.records if record.relied_on for path in record.arguments}
    for path in identifiers(write.calls):
        names = names_in(path)
        reachable = is_single(path[: len(names)]) and not any(set(name) & set(".,") for name in names)
        having = [call for call in write.calls if path in call.given]
        varied = len({value for call in having for value in call.given[path]}) >= FEW
        if (
            reachable
            and varied
            and conversations_of(having) >= FEW
            and path not in found
            and names[0] != "args"
        ):
            name = words(path)
            yield Candidate(
                write.name, f"{name} comes from the user or a record", {"sourced": [name]}, ("sourced", *path)
            )
