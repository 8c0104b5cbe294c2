"""What is on a page, so that whatever the page names can lead there."""

import re
from collections.abc import Iterator, Sequence

from markupsafe import Markup, escape

from auditcore._report.audit.findings import Finding
from auditcore._report.audit.story import Story
from auditcore._report.html.anchors import anchors
from auditcore._report.html.graphs import Graph
from auditcore._report.text import printable

_MOST_FINDINGS = 500
_MOST_STORIES = 1000
_STEPS = re.compile(r"\b(?:[Ss]teps?|idx) \d+(?:(?:, | and )\d+(?![\d,]* more)\b)*")
_STEP = re.compile(r"(?:\w+ )?(\d{1,9})\b")
_NODE = re.compile(r"(?<=')[^' ][^']*(?=')|(?:^|(?<=, )|(?<= and ))[^\s,:']+(?=[,:]| and )")


class Places:
    """The findings, actions and runs that found room, each with its id."""

    def __init__(self) -> None:
        self._ids: dict[int, str] = {}
        self.runs: dict[str, tuple[str, Graph | None]] = {}

    def add(self, owner: str, findings: Sequence[Finding], stories: Sequence[Story] = ()) -> None:
        findings = findings[:_MOST_FINDINGS]
        stories = sorted(stories, key=lambda story: story.is_quiet)[:_MOST_STORIES]
        named: dict[str, list[tuple[object, str]]] = {
            "finding": [(found, _name(found.rule, found.step, found.node)) for found in findings],
            "action": [(story, _name(story.step) or "unplaced") for story in stories],
        }
        for kind, items in named.items():
            ids = anchors(f"{owner}--{kind}", (name for _, name in items))
            self._ids.update(zip((id(item) for item, _ in items), ids, strict=True))

    def among(self, items: Sequence[object]) -> list[object]:
        return list(filter(self.of, items))

    def of(self, item: object) -> str | None:
        return self._ids.get(id(item))


def _name(*parts: object) -> str:
    return "-".join(str(part) for part in parts if part is not None)


def link(target: str | None, text: object) -> Markup:
    shown = printable(str(text), multiline=True)
    return Markup('<a href="#{}">{}</a>').format(target, shown) if target else escape(shown)


def linked(text: str, graph: Graph | None) -> Markup:
    """One of our sentences, in which each step or node that the graph shows is a link."""
    parts, done = [], 0
    for start, end, target in _mentions(text, graph) if graph else ():
        if target and start >= done:
            parts += [link(None, text[done:start]), link(target, text[start:end])]
            done = end
    return Markup().join([*parts, link(None, text[done:])])


def _mentions(text: str, graph: Graph) -> Iterator[tuple[int, int, str | None]]:
    if graph.noun == "node":
        for name in _NODE.finditer(text):
            yield *name.span(), graph.at(graph.by_name.get(name[0]))
    for steps in _STEPS.finditer(text):
        # A comparison with another run says "step 3 here and step 5 there".
        if not text.startswith(" there", steps.end()):
            for step in _STEP.finditer(text, *steps.span()):
                start = step.start(1) if step[0].startswith("and ") else step.start()
                yield start, step.end(), graph.at(int(step[1]))
