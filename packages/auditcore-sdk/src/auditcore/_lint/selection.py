"""`[tool.auditcore.lint]`: which lints run, how much each matters, and where one does not apply."""

from collections.abc import Iterable
from fnmatch import fnmatchcase
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field

from auditcore._inputs.documents import Document, Schema
from auditcore._lint.resources import shape
from auditcore._model.errors import suggestion
from auditcore._model.findings import LINTS, Level
from auditcore._model.plan import PlanNode
from auditcore._model.settings import settings


def _known_lint(name: str) -> str:
    if name not in LINTS:
        raise ValueError(f"unknown lint {name!r}; {suggestion(name, LINTS)}")
    return name


def _not_blank(text: str) -> str:
    if not text.strip():
        raise ValueError("must not be blank")
    return text


LintName = Annotated[str, AfterValidator(_known_lint)]
Reason = Annotated[str, AfterValidator(_not_blank)]
OneOrMore = BeforeValidator(lambda value: value if isinstance(value, list | None) else [value])


class Ignore(Schema):
    lint: LintName
    node: int | str
    resource: str | None = None
    reason: Reason

    def applies(self, lint: str, node: PlanNode) -> bool:
        if isinstance(self.node, int):
            return lint == self.lint and node.idx == self.node
        return lint == self.lint and (node.name == self.node or fnmatchcase(node.name, self.node))

    def covers(self, resource: str) -> bool:
        return self.resource is None or shape(self.resource) == shape(resource)


class Selection(Schema):
    select: Annotated[list[LintName], OneOrMore, Field(min_length=1)] = Field(default=list(LINTS))
    severity: dict[LintName, Level] = Field(default_factory=dict)
    ignore: list[Ignore] = Field(default_factory=list)


def read_selection(select: str | Iterable[str] | None) -> Selection:
    """The settings, with `select` in place of theirs if it is given."""
    selection = Document(dict(settings().lint), "[tool.auditcore.lint]").validate(Selection)
    if select is not None:
        chosen = {"select": select if isinstance(select, str) else list(select)}
        selection.select = Document(chosen, "").validate(Selection).select
    return selection
