"""Writes docs/reference/ from the code: `make reference`. With --check, it fails if a page is out of date.

Python is read without being imported, since the adapters cannot all be installed together.
"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

import griffe
import typer

from auditcore._cli.app import build
from auditcore._rules.file.schema import json_schema

ROOT = Path(__file__).parents[1]
SOURCES = sorted(map(str, ROOT.glob("packages/*/src")))
GENERATED = "<!-- Written from the code by `make reference`. Do not edit. -->"
ADAPTERS = ("auditcore_langgraph", "auditcore_crewai", "auditcore_openai_agents")
MAIN_NAMES = (
    *("auditcore_langgraph.instrument", "auditcore.reads", "auditcore.writes", "auditcore.capture"),
    *("auditcore.configure", "auditcore.current_action", "auditcore.Refusal", "auditcore.reviews"),
    *("auditcore.approve", "auditcore.reject", "auditcore.execute", "auditcore.resolve", "auditcore.undo"),
    *("auditcore.runs", "auditcore.Trace", "auditcore.analyze_run"),
)
WIDTH = 100


def prose(text: str | None) -> str:
    """Outside code spans, angle brackets and square brackets stay text."""
    parts = re.split(r"(`[^`]*`)", text or "")
    return "".join(part if part.startswith("`") else re.sub(r"[\[<]", _escaped, part) for part in parts)


def _escaped(found: re.Match) -> str:
    return {"<": "&lt;", "[": "\\["}[found[0]]


def table(heads: tuple[str, ...], rows: list[tuple[str, ...]]) -> list[str]:
    def line(cells: tuple[str, ...]) -> str:
        return "| " + " | ".join(" ".join(cell.split()).replace("|", "&#124;") for cell in cells) + " |"

    return ["\n".join([line(heads), "|---" * len(heads) + "|", *map(line, rows)])] if rows else []


def said(item: griffe.Object) -> str:
    return prose(item.docstring and item.docstring.value)


def signature(name: str, function: griffe.Function) -> str:
    kind, parts, starred = griffe.ParameterKind, [], False
    for parameter in function.parameters:
        if parameter.name in ("self", "cls") or parameter.name.startswith("_"):
            continue
        stars = {kind.var_positional: "*", kind.var_keyword: "**"}.get(parameter.kind, "")
        if parameter.kind is kind.keyword_only and not starred:
            parts.append("*")
        starred |= parameter.kind in (kind.keyword_only, kind.var_positional)
        annotation = f": {parameter.annotation}" if parameter.annotation else ""
        default = f" = {parameter.default}" if parameter.default and not stars else ""
        parts.append(f"{stars}{parameter.name}{annotation}{default}")
    start = f"{'async ' * ('async' in function.labels)}{name}("
    end = f") -> {function.returns}" if function.returns and function.name != "__init__" else ")"
    line = start + ", ".join(parts) + end
    text = line if len(line) <= WIDTH else "\n".join([start, *(f"    {part}," for part in parts), end])
    return f"```py\n{text}\n```"


def members(kind: griffe.Class) -> Iterator[str]:
    public = {name: item for name, item in kind.all_members.items() if not name.startswith("_")}
    if "dataclass" not in kind.labels and (maker := kind.all_members.get("__init__")):
        yield signature(kind.name, maker)
    fields = [
        (f"`{name}`", f"`{item.annotation}`".replace(" | ", "` or `") if item.annotation else "", said(item))
        for name, item in public.items()
        if item.is_attribute
    ]
    yield from table(("Member", "Type", "Meaning"), fields)
    for name, item in public.items():
        if item.is_function:
            yield from (signature(f"{kind.name}.{name}", item), said(item))


def entry(path: str, item: griffe.Object) -> Iterator[str]:
    yield f"### `{path}`"
    if item.is_function:
        yield signature(path.rpartition(".")[2], item)
    yield said(item)
    if item.is_class:
        if bases := [f"`{base}`" for base in item.bases if not str(base).startswith(("_", "Generic"))]:
            yield f"Extends {', '.join(bases)}."
        yield from members(item)


def python() -> Iterator[str]:
    loader = griffe.GriffeLoader(search_paths=SOURCES, allow_inspection=False)
    core = loader.load("auditcore")
    offered = re.findall(r" as (\w+)$", core.filepath.with_suffix(".pyi").read_text(), re.MULTILINE)
    names = {"auditcore": sorted(offered, key=str.casefold)}
    names |= {name: sorted(loader.load(name).exports) for name in ADAPTERS}
    names["auditcore.adapter"] = sorted(core["adapter"].exports, key=str.casefold)

    def found(path: str) -> griffe.Object:
        item = loader.modules_collection[path]
        return item.final_target if item.is_alias else item

    yield "# Python"
    yield (
        "Every public name. Most programs need only the first few, and [the guides](../../README.md#manual) "
        "show them in use. What is not listed here may change."
    )
    yield "## The main names"
    yield from table(
        ("Name", "What it is for"),
        [
            (
                f"[`{path.rpartition('.')[2]}`](#{path.replace('.', '').lower()})",
                said(found(path)).split("\n\n")[0],
            )
            for path in MAIN_NAMES
        ],
    )
    for path in MAIN_NAMES:
        yield from entry(path, found(path))
    for module, inside in names.items():
        yield f"## More in `{module}`"
        for path in (f"{module}.{name}" for name in inside):
            yield from () if path in MAIN_NAMES else entry(path, found(path))


def command(words: str, given, parent: typer.Context | None) -> Iterator[str]:
    context = typer.Context(given, parent, words.rpartition(" ")[2])
    yield from (f"### `{words}`", prose(given.help))
    if inner := getattr(given, "commands", None):
        for name, each in inner.items():
            yield from command(f"{words} {name}", each, context)
        return
    yield f"```text\n{' '.join([words, *given.collect_usage_pieces(context)])}\n```"
    records = filter(None, (parameter.get_help_record(context) for parameter in given.params))
    yield from table(("Give", "Meaning"), [(f"`{a}`".replace("|", ","), prose(b)) for a, b in records])


def flags() -> Iterator[str]:
    sys.path += SOURCES
    from auditcore_mcp._commands import commands as mcp

    root = typer.main.get_command(build())
    root.commands["mcp"] = typer.main.get_group(mcp).commands["mcp"]
    yield "# Every command and flag"
    yield "[The command](../commands.md) explains sources and exit codes."
    for task, names in root.by_task().items():
        yield f"## {task}"
        for name in names:
            yield from command(f"auditcore {name}", root.commands[name], None)


def kinds(schema: dict) -> Iterator[str]:
    if link := schema.get("$ref"):
        yield f"[{link.rpartition('/')[2]}](#{link.rpartition('/')[2].lower()})"
    elif choices := schema.get("enum", [schema["const"]] if "const" in schema else ()):
        yield from (f"`{str(choice).lower()}`" for choice in choices)
    elif inner := schema.get("items") or schema.get("additionalProperties"):
        yield f"{'list' if 'items' in schema else 'mapping'} of {' or '.join(kinds(inner))}"
    elif isinstance(kind := schema.get("type", []), list):
        yield from kind[:1]
    elif kind != "null":
        yield kind
    for choice in schema.get("anyOf", ()):
        yield from kinds(choice)


def rule_file() -> Iterator[str]:
    schema = json_schema()
    yield "# Every key of the rule file"
    yield "[Rules](../rules.md) explains them. Editors can use [the JSON Schema](../rules.schema.json)."
    first = {name: schema["$defs"][name] for name in ("Tool", "Rule")}
    for name, part in {"The file": schema, **first, **schema["$defs"]}.items():
        yield from (f"## {name}", prose(part.get("description")))
        yield from table(
            ("Key", "Takes", "Meaning"),
            [
                (
                    f"`{key}`" + " (required)" * (key in part.get("required", ())),
                    " or ".join(dict.fromkeys(kinds(value))),
                    prose(value.get("description")),
                )
                for key, value in part["properties"].items()
                if key != "description"
            ],
        )


if __name__ == "__main__":
    for name, blocks in {"python": python(), "flags": flags(), "rule-file": rule_file()}.items():
        page, text = (
            ROOT / f"docs/reference/{name}.md",
            "\n\n".join(filter(None, [*blocks, GENERATED])) + "\n",
        )
        if "--check" not in sys.argv:
            page.write_text(text, encoding="utf-8")
        elif page.read_text(encoding="utf-8") != text:
            sys.exit(f"{page} is out of date: run `make reference`")
