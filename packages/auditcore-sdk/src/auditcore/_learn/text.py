"""A draft as YAML, with its evidence in comments. Every name in it is printable, so none can end a line."""

import json
import re
import textwrap
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

from auditcore._learn.calls import conversations_of
from auditcore._learn.drafting import Draft
from auditcore._learn.evidence import Evidence
from auditcore._learn.tools import Tool
from auditcore._rules.ruleset import RELIES_ON

_WIDTH = 110
_HEAD = """\
# Drafted by `auditcore learn` from {runs:,} runs. It refuses nothing yet. To enforce it:
#   1. Read it. A rule says what your agent did, which may be a habit and no policy: delete those.
#      The gate calls a tool under `reads` a second time, so make sure that none of them has effects.
#   2. See what it would have refused with `auditcore check`, and load it with instrument(app, rules=FILE).
#   3. In each rule that you agree with, change `warn` to `block`, or to `review` to ask a person.
#   4. Delete a tool's `shadow` line. It is then also refused if what it relies on is unread or stale.
"""
_NOT_TEXT = frozenset({"true", "false", "null", "yes", "no", "on", "off", "y", "n"})


def as_yaml(draft: Draft) -> str:
    lines = [_HEAD.format(runs=draft.runs), *_tools(draft), ""]
    lines.append("rules:" if draft.rules else "rules: []  # None held in enough conversations.")
    for rule in draft.rules:
        lines.append(f"  # {_figures(draft.evidence[rule['name'], None])}")
        entry = [line for key, value in rule.items() for line in _entry(key, value)]
        lines += [f"  - {entry[0].lstrip()}", *entry[1:]]
    return "\n".join(lines) + "\n"


def _tools(draft: Draft) -> Iterator[str]:
    uses = Counter(tool.options["no_effect"] for tool in draft.tools if "no_effect" in tool.options)
    shared = {text: f"failed{at or ''}" for at, (text, count) in enumerate(uses.most_common()) if count > 1}
    for text, anchor in shared.items():
        yield "# A result like this means that the call did nothing. It must not be true of a timeout."
        yield f"x-{anchor}: &{anchor} {_scalar(text)}"
        yield ""

    def spelt(key: str, value: Any) -> str:
        return f"{key}: " + (f"*{shared[value]}" if key == "no_effect" and value in shared else _flow(value))

    yield "tools:"
    for tool in (*draft.that("read"), *draft.that("write")):
        name, options = _scalar(tool.name, in_flow=True), [spelt(*pair) for pair in tool.options.items()]
        if tool.decorated:
            yield f"  {name}: {{}}  # Its decorator says what it {tool.kind.effect}s."
            continue
        writes = tool.kind.effect == "write"
        yield f"  {name}:" + (f"  # Writes: {tool.kind.why}." if writes else "")
        lines = _write(tool, options, draft) if writes else options
        yield from (f"    {line}" for line in (*lines, "shadow: true"))
    for tool in draft.that(None):
        said = "".join(f"{{{spelt(*pair)}}}" for pair in tool.options.items())
        name, unsure = _scalar(tool.name, in_flow=True), "runs do not show whether it reads or writes."
        yield f"  {name}: {said}  # The {unsure}" if said else f"  # {name}: the {unsure}"


def _write(tool: Tool, options: list[str], draft: Draft) -> Iterator[str]:
    for line in options:
        found = draft.evidence[RELIES_ON, tool.name]
        held = f"  # Held in {len(found.held):,} of {len(tool.calls):,} successful calls"
        held += f"; {found.unknown:,} unknown." if found.unknown else "."
        yield line + held if line.startswith(RELIES_ON) else line
    if tool.key:
        yield f"# key: {_scalar(tool.key)}  # " + (
            f"It would have stopped {tool.repeats:,} of {len(tool.calls):,} successful calls."
            if tool.repeats
            else "Only if it must never be done twice, in any conversation."
        )
    if tool.raised:
        yield f"# {tool.raised:,} of its calls raised. Enforced, each would stop writes to its resource until"
        yield '# settled. Name harmless errors: no_effect: error != null && error.contains("...")'


def _figures(found: Evidence) -> str:
    successes, conversations = found.successes, conversations_of(found.held)
    return (
        f"Held in {len(found.held):,} of {successes:,} successful calls, in {conversations:,} conversations. "
        f"Of all {found.applied:,} calls, {found.violations:,} broke it"
        + (f" ({len(found.caught):,} failed)" if found.violations else "")
        + (f", {found.unknown:,} unknown." if found.unknown else ".")
    )


def _entry(key: str, value: Any) -> list[str]:
    line = f"    {key}: {_scalar(value) if isinstance(value, str) else _flow(value)}"
    if len(line) > _WIDTH and isinstance(value, list):
        lines = [f"    {key}: [{_flow(value[0])}"]
        for item in map(_flow, value[1:]):
            fits = len(lines[-1]) + len(item) + 3 <= _WIDTH
            lines[-1:] = [f"{lines[-1]}, {item}"] if fits else [f"{lines[-1]},", f"      {item}"]
        return [*lines[:-1], f"{lines[-1]}]"]
    if len(line) <= _WIDTH or key != "require" or value != " ".join(value.split()):
        return [line]
    parts = textwrap.wrap(value, _WIDTH - 6, break_long_words=False, break_on_hyphens=False)
    return [f"    {key}: >-", *(f"      {part}" for part in parts)]


def _flow(value: Any) -> str:
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{_flow(key)}: {_flow(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return _flow(value[0]) if len(value) == 1 else f"[{', '.join(map(_flow, value))}]"
    return _scalar(value, in_flow=True)


def _scalar(text: str, *, in_flow: bool = False) -> str:
    plain = re.fullmatch(r"[A-Za-z_][\w.-]*" if in_flow else r"[A-Za-z_](?:[^:#]*[^:#\s])?", text)
    if plain and text.lower() not in _NOT_TEXT:
        return text
    return "'" + text.replace("'", "''") + "'" if '"' in text else json.dumps(text, ensure_ascii=False)
