"""What goes under `tools:`: resources, what each write relies on, `no_effect` and a key."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from auditcore._learn.calls import FEW, HELD, NEARLY, Call, Recordings, conversations_of, data, identifiers
from auditcore._learn.failures import ANY_TEXT, no_effect
from auditcore._learn.kinds import Kind, changed_fields, kinds
from auditcore._learn.paths import Each, Path, Scalar, fields, is_single, placeholder, select
from auditcore._model.effects import READ_VERBS, name_words
from auditcore._model.values import find_withheld
from auditcore._rules.contributions import parsed

_FILLERS = READ_VERBS | {"all", "data", "detail", "details", "info", "information"}
_LONGEST_NAME = 64


@dataclass(eq=False)
class Record:
    """Something that a write's arguments name, and that was read before it."""

    name: str
    expression: str
    """How a rule gets it."""
    is_list: bool
    values: dict[Call, list[Any]]
    """As each call found it."""
    reader: str
    arguments: tuple[Path, ...] = ()
    resource: str | None = None
    relied_on: bool = False

    def test(self, condition: Callable[[str], str]) -> str:
        return f"{self.expression}.all(r, {condition('r')})" if self.is_list else condition(self.expression)


@dataclass
class Tool:
    name: str
    kind: Kind
    calls: list[Call]
    """The successful ones."""
    decorated: bool
    """Its decorator says what it does, and a file that said otherwise would stop it."""
    resource: str = ""
    arguments: tuple[Path, ...] = ()
    """Those in `resource`."""
    records: list[Record] = field(default_factory=list)
    no_effect: str | None = None
    ignore: list[str] = field(default_factory=list)
    key: str | None = None
    repeats: int = 0
    """The successful calls whose `key` another conversation had used."""
    raised: int = 0

    def akin(self, tools: Sequence["Tool"]) -> list["Tool"]:
        """The writes to the same resource, of which there is enough to go by."""
        alike = (tool for tool in tools if tool.kind.effect == "write" and tool.resource == self.resource)
        return [tool for tool in alike if conversations_of(tool.calls) >= FEW]

    @property
    def relies_on(self) -> dict[str, str]:
        return {r.name: r.resource for r in self.records if r.relied_on and r.resource}

    @property
    def options(self) -> dict[str, Any]:
        if self.decorated:
            return {}
        if not self.kind.effect:  # A rule may ask whether it has succeeded.
            return {"no_effect": self.no_effect} if self.no_effect else {}
        said = {"relies_on": self.relies_on, "no_effect": self.no_effect, "ignore": self.ignore}
        return {f"{self.kind.effect}s": self.resource} | {key: value for key, value in said.items() if value}


def describe_tools(recordings: Recordings, least: int) -> dict[str, Tool]:
    everything = [call for calls in recordings.by_tool.values() for call in calls]
    tools = {}
    for name, kind in kinds(recordings).items():
        calls = recordings.successes[name]
        last = calls[-1].step
        tools[name] = Tool(
            name, kind, calls, decorated=bool(last.effect) and "by_rules" not in last.node_attrs
        )
    reads = [tool for tool in tools.values() if tool.kind.effect == "read"]
    nouns = Counter(_noun(read.name) for read in reads)
    for read in reads:
        _describe_read(read, _noun(read.name) if nouns[_noun(read.name)] == 1 else _label(read.name))
        read.ignore = _always_new(read, recordings, tools)
    customs = {call.sign for call in everything if call.sign and call.sign != ANY_TEXT}
    writes = [tool for tool in tools.values() if tool.kind.effect == "write"]
    for write in writes:
        write.records = list(_declared_records(write))
    for read in reads:
        _add_records(read, writes, recordings, least)
    for tool in tools.values():
        failures = [call for call in recordings.by_tool[tool.name] if call.failed]
        signs = {call.sign for call in failures if call.sign}
        if tool.kind.effect == "write":
            _describe_write(tool, reads)
            signs |= customs
            tool.raised = sum(not call.sign for call in failures)
        # On a redacted result `no_effect` is unknown, and `check` would not count the call.
        if not any(find_withheld(call.step.result) for call in tool.calls):
            tool.no_effect = no_effect(signs, (call.result for call in failures))
    return tools


def _noun(tool: str) -> str:
    return "_".join(word for word in name_words(tool) if word not in _FILLERS) or _label(tool)


def _label(tool: str) -> str:
    return re.sub(r"\W+", "_", tool)


def _template(noun: str, arguments: Sequence[Path]) -> str:
    return ":".join([noun, *(placeholder(path) or "" for path in arguments)])


def _always_given(calls: Sequence[Call]) -> list[Path]:
    """The arguments that a template can count on."""
    return sorted(p for p in calls[0].given if placeholder(p) and all(p in call.given for call in calls))


def _is_short(value: Scalar) -> bool:
    return len(str(value)) <= _LONGEST_NAME and str(value).count(" ") < 3


def _describe_read(read: Tool, noun: str) -> None:
    named = [path for path in _always_given(read.calls) if is_single(path)]
    ids = set(identifiers(read.calls))
    values = {path: {value for call in read.calls for value in call.given[path]} for path in named}
    short = [path for path in named if all(map(_is_short, values[path]))]
    # Beside an id, a flag, a page size or a constant says how to read, and not what.
    what = [p for p in short if len(values[p]) > 1 and all(isinstance(v, str) for v in values[p])]
    if ids.intersection(named):
        read.arguments = tuple(path for path in named if path in ids or path in what)
    elif short == named:
        read.arguments = tuple(named)
    read.resource = _template(noun, read.arguments)
    if declared := [(call, call.step.reads[0]) for call in read.calls if call.step.reads]:
        recorded = _recorded_template(declared)
        read.resource = recorded or read.resource
        read.arguments = tuple(p for p in named if recorded and (placeholder(p) or "") in recorded)


def _recorded_template(named: Sequence[tuple[Call, str]]) -> str | None:
    """The template that gave each call its recorded resource, if it is a word and then the call's values."""
    found = Counter[str]()
    for call, resource in named:
        known = {
            value: f"{{labels.{label}}}" for label, value in call.trace.labels.items() if label.isidentifier()
        }
        known |= {v: text for p in call.given if (text := placeholder(p)) for v in call.spelt(p)}
        kind, *parts = re.split("([:/])", resource)
        if re.fullmatch(r"[A-Za-z_-]+", kind) and all(part in known for part in parts[1::2]):
            found["".join(known.get(part, part) for part in (kind, *parts))] += 1
    return next((text for text, count in found.most_common(1) if count * 2 > len(named)), None)


def _always_new(read: Tool, recordings: Recordings, tools: dict[str, Tool]) -> list[str]:
    """Fields that differ whenever the read is repeated with no write between, such as the time of day."""
    repeats: list[set[Path]] = []
    for conversation in sorted({call.conversation for call in read.calls}):
        latest: dict[str, Any] = {}
        for call in recordings.conversations[conversation]:
            if call.tool == read.name and not call.failed:
                if (key := repr(call.args)) in latest:
                    repeats.append(changed_fields(latest[key], call.result))
                latest[key] = call.result
            elif call.tool in tools and tools[call.tool].kind.effect != "read":
                latest.clear()
    always = set.intersection(*repeats) if len(repeats) >= FEW else set()
    return sorted(".".join(path) for path in always if path and not re.search(r"[.*]", "".join(path)))


def _add_records(read: Tool, writes: Sequence[Tool], recordings: Recordings, least: int) -> None:
    """A write relies on what was always read first. Its rules can still ask about what was mostly read."""
    found = []
    for write in writes:
        if not (record := _read_first(write, read, recordings)):
            continue
        known = [other for other in write.records if other.reader == read.name or other.name == record.name]
        if not known:
            found.append((write, record))
        for other in known:
            if not write.decorated and other.resource == record.resource:
                other.values = record.values | other.values  # Some runs had no gate to read it for them.
    # Like a rule, it is counted over all the writes: one that is left out makes the others' reads stale.
    ranked = sorted(found, key=lambda pair: -len(pair[1].values) / len(pair[0].calls))
    ranked = [(write, record) for write, record in ranked if len(record.values) >= NEARLY * len(write.calls)]
    while sum(len(record.values) - HELD * len(write.calls) for write, record in ranked) < 0:
        ranked.pop()
    always = [record for _, record in ranked]
    is_usual = conversations_of(call for record in always for call in record.values) >= least
    for write, record in found:
        if is_usual and record in always and not write.decorated:
            write.records.append(replace(record, relied_on=True))
        elif not record.is_list and len(record.arguments) == 1 and (echo := _echo(read)):
            same = f"{select('r', *echo)} == {select('args', *record.arguments[0])}"
            expression = f"{select('seen', read.name)}.filter(r, {same})"
            write.records.append(replace(record, expression=expression, is_list=True))


def _describe_write(write: Tool, reads: Sequence[Tool]) -> None:
    write.records.sort(key=lambda record: not record.relied_on)
    ids = sorted(set(_always_given(write.calls)).intersection(identifiers(write.calls)))
    own = [
        (r.reader, r.resource, r.arguments) for r in write.records if r.resource and "[*]" not in r.resource
    ]
    own += [(r.name, r.resource, r.arguments) for r in reads if r.arguments and set(r.arguments) <= set(ids)]
    first = tuple(filter(is_single, ids))[:1]
    own.append((write.name, _template(_label(write.name), first), first))
    _, write.resource, write.arguments = min(own, key=lambda choice: choice[0] != write.kind.changes)
    declared = [(call, call.step.writes[0]) for call in write.calls if call.step.writes]
    write.resource = _recorded_template(declared) or write.resource
    write.key, write.repeats = _key(write)


def _declared_records(write: Tool) -> Iterator[Record]:
    """What the gate read for the write when it was recorded."""
    evidence: dict[str, list[tuple[Call, Any]]] = {}
    for call in write.calls:
        for fact in call.step.guard.evidence if call.step.guard else ():
            evidence.setdefault(fact.name, []).append((call, fact))
    for name, facts in sorted(evidence.items()):
        resource = _recorded_template([(call, fact.resource) for call, fact in facts])
        values = {call: [data(parsed(fact.live))] for call, fact in facts}
        in_list = any(call.step.guard and name in call.step.guard.lists for call in values)
        is_one = len(values) == len(facts) and not in_list and "[*]" not in (resource or "")
        if is_one and (write.decorated or resource) and name.isprintable():
            named = tuple(p for p in _always_given(write.calls) if (placeholder(p) or "") in (resource or ""))
            yield Record(name, select("state", name), False, values, facts[0][1].tool, named, resource, True)


def _read_first(write: Tool, read: Tool, recordings: Recordings) -> Record | None:
    """The record that `read` gave before most calls of `write`, for the same ids."""
    if not read.arguments:
        return None
    earlier = {call: [c for c in recordings.before(call) if c.tool == read.name] for call in write.calls}
    arguments = tuple(_counterpart(path, earlier) for path in read.arguments)
    is_list = not all(map(is_single, arguments))
    if not all(arguments) or (is_list and len(arguments) > 1):
        return None
    values = {}
    for call, reads in earlier.items():
        results = {tuple(v for p in read.arguments for v in c.spelt(p)): c.result for c in reads}
        given = [value for path in arguments for value in call.spelt(path)]
        wanted = [(value,) for value in given] if is_list else [tuple(given)]
        if all(name in results for name in wanted):
            values[call] = [results[name] for name in wanted]
    if len(values) * 2 <= len(write.calls):
        return None
    renamed = {placeholder(old): placeholder(new) for old, new in zip(read.arguments, arguments, strict=True)}
    resource = re.sub(r"\{.*?\}", lambda found: renamed.get(found[0]) or found[0], read.resource)
    name = _label(read.resource.partition(":")[0])
    return Record(name, select("state", name), is_list, values, read.name, arguments, resource)


def _counterpart(asked: Path, earlier: dict[Call, list[Call]]) -> Path:
    """The write's argument that most often has a value that the read was asked for."""
    usable = [path for path in _always_given(list(earlier)) if Each.KEY not in path]
    votes = Counter[Path]()
    for call, reads in earlier.items():
        values = {value for read in reads for value in read.spelt(asked)}
        votes.update(path for path in usable if values.issuperset(call.spelt(path)))
    return max(votes, key=lambda path: (votes[path], path == asked), default=())


def _echo(read: Tool) -> Path | None:
    """The field in which each of the read's results repeats its id."""
    echoes = (
        {path for path, value in fields(call.result).items() if [value] == call.given[read.arguments[0]]}
        for call in read.calls
    )
    return min(set.intersection(*echoes), default=None)


def _key(write: Tool) -> tuple[str | None, int]:
    """The record's ids, or else all the ids, if no two successful calls of one conversation shared them."""
    ids = tuple(p for p in identifiers(write.calls) if is_single(p) and p in _always_given(write.calls))
    for arguments in filter(None, (write.arguments, ids)):
        actions = {(call.conversation, *(tuple(call.spelt(p)) for p in arguments)) for call in write.calls}
        if len(actions) == len(write.calls):
            return _template("", arguments)[1:], len(actions) - len({action[1:] for action in actions})
    return None, 0
