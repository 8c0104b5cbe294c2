"""YAML 1.2 and JSON text as values that remember their line and their spelling."""

import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import date, datetime
from typing import Any, Literal

from auditcore._model.settings import settings


class Malformed(Exception):
    """The text cannot be read, for `cause`, at `line`."""

    def __init__(self, line: int, cause: str) -> None:
        self.line = line
        self.cause = cause


@dataclass(slots=True)
class Node:
    value: Any
    line: int
    spelling: str | None = None
    """An unquoted scalar as it was typed: `007`, where the value is 7."""
    children: "dict[Any, Node] | None" = None
    size: int = 2
    """Roughly its bytes, with aliases written out."""
    depth: int = 0


Event = tuple[Literal["value", "open", "close", "alias"], Node, str | None]
"""What was met, its node, and the anchor that it defines or names."""

_WORDS = {
    **dict.fromkeys(("", "~", "null", "Null", "NULL")),
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
}
_SCALARS: list[tuple[re.Pattern[str], Callable[[str], Any]]] = [
    (re.compile(r"[-+]?[0-9][0-9_]*"), int),
    (re.compile(r"0o[0-7]+|0x[0-9a-fA-F]+"), lambda text: int(text, 0)),
    (re.compile(r"[-+]?(\.[0-9]+|[0-9][0-9_]*(\.[0-9]*)?)([eE][-+]?[0-9]+)?"), float),
    (re.compile(r"[-+]?\.(inf|Inf|INF|nan|NaN|NAN)"), lambda text: float(text.replace(".", ""))),
    (re.compile(r"\d{4}-\d\d-\d\d"), date.fromisoformat),
    (re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(\.\d+)?(Z|[-+]\d\d:\d\d)?"), datetime.fromisoformat),
]
_CORE_TAGS = {
    f"tag:yaml.org,2002:{name}" for name in ("int", "float", "bool", "null", "timestamp", "map", "seq")
}
_TEXT_TAGS = {"!", "tag:yaml.org,2002:str"}
_JSON_TOKEN = re.compile(r'"[^"\\]*(?:\\.[^"\\]*)*"|[\[\]{}\n]|[^\s,:\[\]{}"]+')


def _resolve(text: str) -> Any:
    for pattern, convert in _SCALARS:
        if pattern.fullmatch(text):
            try:
                return convert(text)
            except ValueError:
                break
    return _WORDS.get(text, text)


def yaml_events(text: str) -> Iterator[Event]:
    from ruamel.yaml import YAML, events
    from ruamel.yaml.error import MarkedYAMLError
    from ruamel.yaml.reader import ReaderError

    try:
        for event in YAML(typ="safe", pure=True).parse(text):
            line = event.start_mark.line + 1
            tag = getattr(event, "tag", None)
            if tag and tag not in _CORE_TAGS and tag not in _TEXT_TAGS:
                raise Malformed(line, f"the tag {tag!r} is not supported; quote text that starts with '!'")
            if isinstance(event, events.ScalarEvent):
                plain = tag in _CORE_TAGS or not (event.style or tag)
                value, spelling = (_resolve(event.value), event.value) if plain else (event.value, None)
                yield "value", Node(value, line, spelling, size=len(event.value) + 4), event.anchor
            elif isinstance(event, events.AliasEvent):
                yield "alias", Node(None, line), event.anchor
            elif isinstance(event, events.CollectionStartEvent):
                empty: Any = {} if isinstance(event, events.MappingStartEvent) else []
                yield "open", Node(empty, line, children={}, depth=1), event.anchor
            elif isinstance(event, events.CollectionEndEvent):
                yield "close", Node(None, line), None
    except MarkedYAMLError as error:
        begun = f" ({error.context} from line {error.context_mark.line + 1})" if error.context_mark else ""
        raise Malformed(error.problem_mark.line + 1, f"not valid YAML: {error.problem}{begun}") from None
    except ReaderError as error:
        raise Malformed(text.count("\n", 0, error.position) + 1, f"not valid YAML: {error.reason}") from None
    except (AssertionError, OverflowError, ValueError) as error:
        # The parser lets these out for an unknown %YAML version, and for an escape beyond Unicode.
        raise Malformed(1, f"not valid YAML: {error}") from None


def json_events(text: str) -> Iterator[Event]:
    """The events of text that the JSON parser has found no fault in."""
    line = 1
    for match in _JSON_TOKEN.finditer(text):
        token = match[0]
        if token == "\n":
            line += 1
        elif token in ("{", "["):
            yield "open", Node({} if token == "{" else [], line, children={}, depth=1), None
        elif token in ("}", "]"):
            yield "close", Node(None, line), None
        else:
            yield "value", Node(json.loads(token), line, None if token[0] == '"' else token, size=0), None


def build(events: Iterator[Event]) -> Node:
    """The one document in `events`. It stops at the first event that passes a limit."""
    limits = settings()
    anchors: dict[str | None, Node] = {}
    roots: list[Node] = []
    parents: list[tuple[Node, str | None, list[Node]]] = []
    expanded = 0
    for kind, node, anchor in events:
        if kind == "alias":
            if (named := anchors.get(anchor)) is None:
                raise Malformed(node.line, f"the alias *{anchor} names no anchor that is complete above it")
            if (expanded := expanded + named.size) > limits.max_file_bytes:
                limit = f"{limits.max_file_bytes:,} bytes (the max_file_bytes setting)"
                raise Malformed(node.line, f"aliases expand past the limit of {limit}")
            node = Node(named.value, node.line, named.spelling, named.children, named.size, named.depth)
        if len(parents) + node.depth > limits.max_depth:
            raise Malformed(node.line, too_deep())
        if kind == "open":
            parents.append((node, anchor, []))
            continue
        if kind == "close":
            node, anchor, members = parents.pop()
            _fill(node, members)
        if anchor:
            anchors[anchor] = node
        (parents[-1][2] if parents else roots).append(node)
    roots = [root for root in roots if root.value is not None]
    if len(roots) > 1:
        raise Malformed(roots[1].line, "a second document starts here; a file holds one")
    return roots[0] if roots else Node(None, 1)


def too_deep() -> str:
    return f"nested deeper than the limit of {settings().max_depth} (the max_depth setting)"


def _fill(node: Node, members: list[Node]) -> None:
    node.size += sum(member.size for member in members)
    node.depth += max((member.depth for member in members), default=0)
    if isinstance(node.value, list):
        node.children = dict(enumerate(members))
        node.value = [member.value for member in members]
        return
    own: dict[Any, Node] = {}
    merged: dict[Any, Node] = {}
    for key, member in zip(members[::2], members[1::2], strict=True):
        if key.children is not None:
            raise Malformed(key.line, "a key cannot be a list or a mapping; quote text that has { or [")
        if key.spelling == "<<":
            merged = _merge(member) | merged
        elif key.value in own:
            raise Malformed(key.line, f"duplicate key {key.value!r}, first on line {own[key.value].line}")
        else:
            member.line = key.line
            own[key.value] = member
    node.children = merged | own
    node.value = {key: member.value for key, member in node.children.items()}


def _merge(node: Node) -> dict[Any, Node]:
    merged: dict[Any, Node] = {}
    for source in (node.children or {}).values() if isinstance(node.value, list) else [node]:
        if not isinstance(source.value, dict):
            raise Malformed(node.line, "<< takes a mapping, or a list of mappings")
        merged = (source.children or {}) | merged
    return merged
