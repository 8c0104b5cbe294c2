"""A suite: its tasks, its version, and its split into dev and holdout."""

import hashlib
import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from auditcore._inputs.documents import Document, load_document
from auditcore._inputs.syntax import Node
from auditcore._model.errors import InputError, warn
from auditcore._model.settings import StrPath
from auditcore._regress.choices import Split
from auditcore._regress.suite.expectations import Either
from auditcore._regress.suite.schema import SuiteFile, Task
from auditcore._regress.suite.tolerances import Tolerances

# YAML 1.1, which tracediff reads, takes these for booleans. YAML 1.2 takes them for text.
_OLD_BOOLEANS = {
    spell(word): meaning
    for word, meaning in {"yes": True, "on": True, "no": False, "off": False}.items()
    for spell in (str.lower, str.title, str.upper)
}


@dataclass(frozen=True)
class Suite:
    path: Path
    name: str
    version: str
    tasks_hash: str
    """Changes only when a task does. The reveal budget is kept under it."""
    file: SuiteFile

    def is_holdout(self, task: Task) -> bool:
        digest = hashlib.sha256(f"{self.file.seed}:{task.id}".encode(errors="backslashreplace")).digest()
        return int.from_bytes(digest[:4]) / 0xFFFFFFFF < self.file.holdout_fraction

    def tasks(self, split: Split) -> list[Task]:
        holdout = split == Split.HOLDOUT
        return [task for task in self.file.tasks if split == Split.ALL or self.is_holdout(task) == holdout]

    def tasks_to_run(self, split: Split) -> list[Task]:
        if tasks := self.tasks(split):
            return tasks
        raise InputError(f"{self.path}: no task is in the {split} split; use --split all, or add tasks")

    def rules(self, task: Task) -> Tolerances:
        return Tolerances.joined(
            {"ignore": part.ignore, "tolerance": part.tolerance} for part in (self.file, task)
        )


def load_suite(path: StrPath) -> Suite:
    document = load_document(path)
    file = document.validate(SuiteFile)
    tasks_hash = _digest({task.id: task.model_dump(exclude_defaults=True) for task in file.tasks})
    first_lines: dict[str, int | None] = {}
    for position, task in enumerate(file.tasks):
        place = ("tasks", position, "id")
        if task.id in first_lines:
            raise document.error(place, f"duplicate id {task.id!r}, first on line {first_lines[task.id]}")
        first_lines[task.id] = document.line(place)
        _read_as_meant(task, document, position)
    version = _digest(
        _convert(document.node(()), lambda node: _OLD_BOOLEANS.get(node.spelling or "", node.value))
    )
    return Suite(Path(path), file.suite or Path(path).stem, version, tasks_hash, file)


def _read_as_meant(task: Task, document: Document, position: int) -> None:
    def in_input(node: Node) -> Any:
        if (word := node.spelling or "") in _OLD_BOOLEANS:
            meaning = str(_OLD_BOOLEANS[word]).lower()
            warn(f'{document.name}: line {node.line}: {word} is read as text; write "{word}" or {meaning}')
        return word if re.fullmatch(r"0\d+|\+\d+", word) else node.value

    def in_expectation(node: Node) -> Any:
        if node.spelling in _OLD_BOOLEANS:
            return Either(node.spelling, _OLD_BOOLEANS[node.spelling])
        is_plain = (
            node.value is None or isinstance(node.value, bool) or node.spelling in (None, repr(node.value))
        )
        return (
            node.value if is_plain or isinstance(node.value, str) else Either(str(node.spelling), node.value)
        )

    if task.input is not None:
        task.input = _convert(document.node(("tasks", position, "input")), in_input)
    for tool in task.expect.args:
        calls = _convert(document.node(("tasks", position, "expect", "args", tool)), in_expectation)
        task.expect.args[tool] = calls if isinstance(calls, list) else [calls or {}]


def _convert(node: Node | None, scalar: Callable[[Node], Any]) -> Any:
    if node is None or node.children is None:
        return node and scalar(node)
    members = {key: _convert(child, scalar) for key, child in node.children.items()}
    return members if isinstance(node.value, dict) else list(members.values())


def _digest(data: Any) -> str:
    try:
        text = json.dumps(data, sort_keys=True, separators=(",", ":"), default=str)
    except TypeError:
        return _digest(_with_text_keys(data))
    return hashlib.sha256(text.encode()).hexdigest()[:12]


def _with_text_keys(data: Any) -> Any:
    if isinstance(data, dict):
        return {str(key): _with_text_keys(item) for key, item in data.items()}
    return [_with_text_keys(item) for item in data] if isinstance(data, list) else data
