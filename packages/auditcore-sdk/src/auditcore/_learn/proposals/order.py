"""One tool comes after another, or never does."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from auditcore._learn.calls import Call, Recordings, identifiers
from auditcore._learn.paths import Path
from auditcore._learn.proposals.candidate import Candidate, common
from auditcore._learn.tools import Tool
from auditcore._model.effects import name_words


def after(write: Tool, recordings: Recordings) -> Iterator[Candidate]:
    """Tools whose names differ only after "by", as `find_user_by_…` do, stand in for each other."""
    relied = {record.reader for record in write.records if record.relied_on}
    others = sorted(recordings.by_tool.keys() - relied - {write.name})
    families: dict[object, list[str]] = defaultdict(list)
    for name in others:
        said = name_words(name)
        families[said[: said.index("by") + 1] if "by" in said else name].append(name)
    family_of = {name: tuple(family) for family in families.values() for name in family}
    paths = identifiers(write.calls)
    ids = _plain(paths)
    found: dict[tuple[tuple[str, ...], tuple[str, ...]], list[Call]] = defaultdict(list)
    picked: dict[tuple[str, ...], set[Call]] = defaultdict(set)
    for call in write.calls:
        named = {value for path in paths for value in call.given.get(path, ())}
        for earlier in recordings.before(call):
            if names := family_of.get(earlier.tool):
                found[names, ()].append(call)
                picked[names].update([call] if named & earlier.listed else ())
                for name in ids:
                    if name in call.args and call.args[name] == earlier.args.get(name):
                        found[names, (name,)].append(call)
    for names, same in sorted(common(found, len(write.calls)), key=lambda k: (-len(k[1]), k)):
        yield Candidate(
            write.name,
            f"{' or '.join(names)} comes first{_for(same)}",
            {"after": _earlier(names, same)},
            ("after", *names),
            # To pick an id from a list is a way to find it, and the user could have given it as well.
            may_be_chance=not same and len(picked[names]) * 2 > len(write.calls),
        )


def not_after(write: Tool, writes: Sequence[Tool], least: int) -> Iterator[Candidate]:
    """That something never happened means little, unless many conversations gave it the chance."""
    own = _by_conversation(write)
    for other in writes:
        theirs = _by_conversation(other)
        chances = sum(len(own[at]) > (other is write) for at in own.keys() & theirs.keys())
        same = tuple(_plain(write.arguments)) if other.resource == write.resource else ()
        if other is write and not same:
            continue
        yield Candidate(
            write.name,
            f"never after {other.name}{_for(same)}",
            {"not_after": _earlier((other.name,), same)},
            ("not_after", other.name),
            may_be_chance=chances < least,
        )


def _by_conversation(tool: Tool) -> dict[int, list[Call]]:
    calls = defaultdict(list)
    for call in tool.calls:
        calls[call.conversation].append(call)
    return calls


def _plain(paths: Sequence[Path]) -> list[str]:
    """The arguments that `same` can name."""
    return [path[0] for path in paths if len(path) == 1 and path[0].replace("-", "_").isidentifier()]


def _for(same: Sequence[str]) -> str:
    return f" for the same {' and '.join(same)}" if same else ""


def _earlier(names: Sequence[str], same: Sequence[str]) -> dict[str, list[str]]:
    return {"tool": list(names)} | ({"same": list(same)} if same else {})
