"""Where in the user's repository to show a node. Code scanning shows nothing that lies outside it."""

import inspect
from functools import cache
from pathlib import Path
from urllib.parse import quote

from auditcore._lint.analysis import PlanAnalysis
from auditcore._model.plan import PlanNode, Source

_INSTALLED = {"site-packages", "dist-packages"}
_OURS = Path(__file__).resolve().parents[2]


class Places:
    def __init__(self, report: PlanAnalysis) -> None:
        self._report = report
        here = Path.cwd().resolve()
        self._root = next((folder for folder in (here, *here.parents) if (folder / ".git").exists()), here)
        self._users_file = cache(self._find)
        callers = [Source(frame.filename, frame.lineno) for frame in inspect.stack(0)]
        named = [report.plan.source, *(node.source for node in report.plan.nodes), *callers]
        self._app = next((source for source in named if source and self._users_file(source.file)), None)

    def of(self, node: PlanNode) -> tuple[str, int]:
        """A URI and a line: the node's own, else its caller's, else the app's."""
        caller = None if node.called_by is None else self._report.node(node.called_by).source
        for source in (node.source, caller, self._app):
            if source and (path := self._users_file(source.file)):
                return quote(path.as_posix(), errors="surrogateescape"), source.line or 1
        if outside := node.source or self._report.plan.source:
            return Path(outside.file).resolve().as_uri(), outside.line or 1
        return ".", 1

    def _find(self, file: str) -> Path | None:
        """Its path from the root. A virtual environment may lie in the repository, and is not the user's."""
        path = Path(file).resolve()
        if not path.is_relative_to(self._root) or path.is_relative_to(_OURS) or not path.is_file():
            return None
        inside = path.relative_to(self._root)
        return None if _INSTALLED & set(inside.parts) else inside
