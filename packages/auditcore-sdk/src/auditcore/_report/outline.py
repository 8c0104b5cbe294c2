"""A report as typed blocks, and one writer for each form. The writers escape all text, so no report does."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, assert_never

from auditcore._report.text import inline, markdown

COMMENT_BYTES = 60_000
"""GitHub takes 65,536 characters in a comment, and the Action adds a few."""


class Strong(str):
    pass


class Code(str):
    """A command or a name of ours. It is not escaped, so it must never hold a user's text."""


Text = str | tuple[str, ...]
"""One line, whole or in parts that may be `Strong` or `Code`. On its own, it is a paragraph."""


@dataclass(frozen=True)
class Heading:
    depth: int
    """0 for the title."""
    text: str


@dataclass(frozen=True)
class Items:
    items: Sequence[Text]


@dataclass(frozen=True)
class Facts:
    rows: Sequence[tuple[str, Text]]


@dataclass(frozen=True)
class Table:
    header: Sequence[str]
    rows: Sequence[Sequence[Any]]


@dataclass(frozen=True)
class Group:
    """Blocks that a terminal shows with no blank line between them."""

    blocks: Sequence["Block"]


@dataclass(frozen=True)
class Fold:
    """Blocks that Markdown hides until its reader asks for them."""

    summary: str
    blocks: Sequence["Block"]


Block = Text | Heading | Items | Facts | Table | Group | Fold


def to_terminal(blocks: Iterable[Block]) -> str:
    return "\n\n".join(map(_terminal, blocks))


def to_markdown(blocks: Iterable[Block], level: int = 1) -> str:
    """With the title as a heading of this level."""
    return "\n\n".join(_markdown(block, level) for block in blocks) + "\n"


def to_comment(outlines: Iterable[Iterable[Block]], level: int = 1) -> str:
    """Of ever shorter outlines, the first whose Markdown fits in a pull request's comment, or the last."""
    for blocks in outlines:
        if len((text := to_markdown(blocks, level)).encode()) <= COMMENT_BYTES:
            break
    return text


def _terminal(block: Block) -> str:
    match block:
        case Code():
            return f"`{block}`"
        case str():
            return inline(str(block))
        case tuple():
            return "".join(map(_terminal, block))
        case Heading(depth, text):
            line = inline(text)
            return line if depth > 1 else f"{line}\n{'=-'[depth] * min(len(line), 100)}"
        case Items(items):
            return "\n".join(f"  {_terminal(item)}" for item in items)
        case Facts(rows):
            return _columns([list(map(_terminal, row)) for row in rows])
        case Table(header, cells):
            return _columns([list(map(inline, row)) for row in (header, *cells)])
        case Group(blocks):
            return "\n".join(map(_terminal, blocks))
        case Fold(summary, blocks):
            return to_terminal([summary, *blocks])
    assert_never(block)


def _columns(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(f"  {'  '.join(map(str.ljust, row, widths))}".rstrip() for row in rows)


def _markdown(block: Block, level: int = 1) -> str:
    match block:
        case Code():
            return f"`{block}`"
        case Strong():
            return f"**{markdown(str(block))}**"
        case str():
            return markdown(block)
        case tuple():
            return "".join(map(_markdown, block))
        case Heading(depth, text):
            return f"{'#' * min(max(level, 1) + depth, 6)} {markdown(text)}"
        case Items(items):
            return "\n".join(f"- {_markdown(item)}" for item in items)
        case Facts(rows):
            return "\n".join(f"- **{markdown(term)}:** {_markdown(text)}" for term, text in rows)
        case Table(header, cells):
            lines = [map(markdown, header), ["---"] * len(header), *(map(markdown, row) for row in cells)]
            return "\n".join(f"| {' | '.join(line)} |" for line in lines)
        case Group(blocks):
            return "\n\n".join(_markdown(inner, level) for inner in blocks)
        case Fold(summary, blocks):
            # The blank lines make the summary Markdown, so that one escaping serves.
            title = f"<summary>\n\n{markdown(summary)}\n\n</summary>"
            return f"<details>{title}\n\n{to_markdown(blocks, level)}\n</details>"
    assert_never(block)
