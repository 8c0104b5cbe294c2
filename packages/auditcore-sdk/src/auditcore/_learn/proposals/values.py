"""A field of the record has a certain value; an amount is at most a field; two lists are equally long."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import Any

from auditcore._learn.calls import FEW, Call, Recordings, identifiers
from auditcore._learn.paths import Path, fields, literal, select, words
from auditcore._learn.privacy import Holder, is_shared, is_stage, may_copy
from auditcore._learn.proposals.candidate import Candidate, common
from auditcore._learn.tools import Record, Tool

_CHANCE = 0.01
_MOST_STAGES = 3


def constants(
    write: Tool, record: Record, tools: Sequence[Tool], recordings: Recordings
) -> Iterator[Candidate]:
    """Only where other records have another value: what is true of all of them says nothing."""
    holders: dict[Path, dict[Any, list[tuple[Call, Holder]]]] = defaultdict(lambda: defaultdict(list))
    for call, found in record.values.items():
        name = [call.spelt(argument) for argument in record.arguments] or found
        for one in found:
            parts = fields(one)
            for path, value in parts.items():
                if may_copy(path, value, parts[path[:-1]]):
                    holders[path][value].append((call, call.holder(name, one)))
    reads = recordings.successes.get(record.reader, ())
    everyone = [fields(result) for result in {repr(read.args): read.result for read in reads}.values()]
    for path, by_value in sorted(holders.items()):
        allowed = [value for value, held in by_value.items() if is_shared(value, (h for _, h in held))]
        allowed.sort(key=lambda value: (-len(by_value[value]), str(value)))
        allowed = sorted(allowed[: _MOST_STAGES if is_stage(path) else 1], key=str)
        held = [pair for value in allowed for pair in by_value[value]]
        if not common({path: [call for call, _ in held]}, len(record.values)):
            continue
        if not (is_stage(path) or isinstance(allowed[0], bool) or _varies_for_one_customer(path, reads)):
            continue
        usual = sum(other.get(path) in allowed for other in everyone) / max(len(everyone), 1)
        leaving = [tool.name for tool in tools if _leaves(tool, record, path, allowed)]
        values = ", ".join(map(literal, allowed))
        test = f" == {values}" if len(allowed) == 1 else f" in [{values}]"
        said = " or ".join(value if isinstance(value, str) else literal(value) for value in allowed)
        by_chance = usual ** len({holder.name for _, holder in held}) if everyone else 1
        yield Candidate(
            write.name,
            f"{field_of(record, path)} is {said}",
            {"require": record.test(lambda root: select(root, *path) + test)},  # noqa: B023
            ("value", record.name, *path),
            frozenset(("not_after", tool) for tool in leaving if record.relied_on),
            may_be_chance=by_chance > _CHANCE and not (is_stage(path) and write.name in leaving),
        )


def field_of(record: Record, path: Path) -> str:
    return f"the {record.name}'s {words(path)}" if words(path) else f"the {record.name}"


def _varies_for_one_customer(path: Path, reads: Sequence[Call]) -> bool:
    """A field that is the same throughout each conversation may be who the customer is."""
    values: dict[int, set[str]] = defaultdict(set)
    for read in reads:
        values[read.conversation].add(repr(fields(read.result).get(path)))
    return sum(len(found) > 1 for found in values.values()) >= FEW


def _leaves(tool: Tool, record: Record, path: Path, allowed: Sequence[Any]) -> bool:
    """Whether the record never has such a value once `tool` has written it."""
    if tool.kind.changes != record.reader:
        return False
    after = [parts[path] for call in tool.calls if path in (parts := fields(call.result))]
    return bool(after) and not any(value in allowed for value in after)


def bounds(write: Tool, record: Record) -> Iterator[Candidate]:
    """The tightest first. A field that every amount would fit under, whichever its record, may be chance."""
    ids = identifiers(write.calls)
    pairs: dict[tuple[Path, Path], dict[Call, tuple[float, float]]] = defaultdict(dict)
    for call, found in record.values.items():
        for argument, amount in _numbers(call.args).items():
            for path, most in _numbers(found[0]).items() if argument not in ids else ():
                if amount <= most:
                    pairs[argument, path][call] = (amount, most)
    for argument, path in sorted(common(pairs, len(record.values)), key=lambda k: (_room(pairs[k]), k)):
        amounts, limits = zip(*pairs[argument, path].values(), strict=True)
        lowest = min(limits)
        test = f"{select('args', *argument)} <= "
        yield Candidate(
            write.name,
            f"{words(argument)} is at most {field_of(record, path)}",
            {"require": record.test(lambda root: test + select(root, *path))},  # noqa: B023
            ("bound", *argument),
            may_be_chance=len({amount for amount in amounts if amount > lowest}) < FEW,
        )


def _numbers(value: Any) -> dict[Path, float]:
    return {path: part for path, part in fields(value).items() if type(part) in (int, float)}


def _room(pairs: dict[Call, tuple[float, float]]) -> float:
    return sum(most - amount for amount, most in pairs.values()) / len(pairs)


def lengths(write: Tool) -> Iterator[Candidate]:
    equal: dict[tuple[tuple[str, str], ...], list[Call]] = defaultdict(list)
    sizes: dict[tuple[tuple[str, str], ...], Counter[int]] = defaultdict(Counter)
    for call in write.calls:
        given = {(words(path), select("args", *path)): size for path, size in _sizes(call.args).items()}
        known = {
            (field_of(record, path), select(record.expression, *path)): size
            for record in write.records
            if not record.is_list and call in record.values
            for path, size in _sizes(record.values[call][0]).items()
        }
        for (one, size), (other, same) in combinations([*sorted(given.items()), *known.items()], 2):
            if one in given and size == same:
                equal[one, other].append(call)
                sizes[one, other][size] += 1
    for pair in sorted(common(equal, len(write.calls))):
        (name, left), (other_name, right) = pair
        yield Candidate(
            write.name,
            f"{name} and {other_name} are equally long",
            {"require": f"size({left}) == size({right})"},
            ("length", left, right),
            may_be_chance=sizes[pair].total() - max(sizes[pair].values()) < FEW,
        )


def _sizes(value: Any) -> dict[Path, int]:
    return {path: len(part) for path, part in fields(value).items() if isinstance(part, list)}
