"""A suite: its tasks, its version, and its split into dev and holdout."""

import hashlib
import json
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from auditcore._inputs.documents import Document, Place, load_document
from auditcore._inputs.syntax import Node
from auditcore._model.errors import InputError, suggestion, warn
from auditcore._model.settings import StrPath
from auditcore._model.trees import mapped
from auditcore._regress.choices import Split
from auditcore._regress.suite.expectations import Either
from auditcore._regress.suite.rule_file import RuleFile
from auditcore._regress.suite.schema import Expect, ExpectedCalls, SuiteFile, Task
from auditcore._regress.suite.task_files import SUFFIXES, read_tasks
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
    rule_file: RuleFile | None

    def is_holdout(self, task: Task) -> bool:
        digest = hashlib.sha256(f"{self.file.seed}:{task.id}".encode(errors="backslashreplace")).digest()
        return int.from_bytes(digest[:4]) / 0xFFFFFFFF < self.file.holdout_fraction

    def tasks(self, split: Split) -> list[Task]:
        holdout = split == Split.HOLDOUT
        return [task for task in self.file.tasks if split == Split.ALL or self.is_holdout(task) == holdout]

    def tasks_to_run(self, split: Split, globs: Sequence[str] = (), tags: Sequence[str] = ()) -> list[Task]:
        """Those in the split that fit any of the globs and have any of the tags, where either is given."""
        everything = self.file.tasks
        for glob in globs:
            if not any(_is_named(task, glob) for task in everything):
                advice = suggestion(glob, [task.id for task in everything])
                raise InputError(f"{self.path}: no task is named {glob!r}; {advice}")
        known = dict.fromkeys(tag for task in everything for tag in task.tags)
        for tag in tags:
            if tag not in known:
                advice = suggestion(tag, known) if known else "none has tags"
                raise InputError(f"{self.path}: no task has the tag {tag!r}; {advice}")
        picked = {
            task.id
            for task in everything
            if (not globs or any(_is_named(task, glob) for glob in globs))
            and (not tags or set(tags) & set(task.tags))
        }
        if not picked:
            raise InputError(f"{self.path}: none of the tasks that --task names has a tag that --tag names")
        if tasks := [task for task in self.tasks(split) if task.id in picked]:
            return tasks
        if globs or tags:
            raise InputError(
                f"{self.path}: none of the tasks picked is in the {split} split; use --split all"
            )
        raise InputError(f"{self.path}: no task is in the {split} split; use --split all, or add tasks")

    def rules(self, task: Task) -> Tolerances:
        return Tolerances.joined(
            {"ignore": part.ignore, "tolerance": part.tolerance} for part in (self.file, task)
        )


def _is_named(task: Task, glob: str) -> bool:
    return task.id == glob or fnmatchcase(task.id, glob)


def load_suite(path: StrPath, rules: StrPath | None = None) -> Suite:
    """A suite file, or a file of tasks alone. `rules` takes the place of the rule file that it names."""
    path = Path(path)
    is_bare = path.suffix.lower() in SUFFIXES
    document = Document({"tasks": path.name}, str(path)) if is_bare else load_document(path)
    content = _convert(document.node(()), lambda node: _OLD_BOOLEANS.get(node.spelling or "", node.value))
    entries: list[Document] = []
    if isinstance(document.data, dict) and isinstance(name := document.data.get("tasks"), str):
        entries = read_tasks(path.parent / name)
        content = {**(content or {}), "tasks": [entry.data for entry in entries]}
        document.data = {**document.data, "tasks": [entry.validate(Task) for entry in entries]}
    file = document.validate(SuiteFile)
    tasks_hash = _digest(
        {task.id: task.model_dump(exclude_defaults=True, exclude={"tags"}) for task in file.tasks}
    )
    first_places: dict[str, str] = {}
    for position, task in enumerate(file.tasks):
        source, place = (entries[position], ()) if entries else (document, ("tasks", position))
        if task.id in first_places:
            raise source.error((*place, "id"), f"duplicate id {task.id!r}, first on {first_places[task.id]}")
        first_places[task.id] = (
            source.name.rpartition(": ")[2] if entries else f"line {source.line((*place, 'id'))}"
        )
        if not entries:
            _read_as_meant(task, document, place)
    _read_arguments_as_meant(file.expect, document, ("expect",))
    if rules is None and file.rules:
        rules = path.parent / file.rules
    rule_file = None if rules is None else RuleFile.load(rules)
    return Suite(path, file.suite or path.stem, _digest(content), tasks_hash, file, rule_file)


def _read_as_meant(task: Task, document: Document, place: Place) -> None:
    def in_input(node: Node) -> Any:
        if (word := node.spelling or "") in _OLD_BOOLEANS:
            meaning = str(_OLD_BOOLEANS[word]).lower()
            warn(f'{document.name}: line {node.line}: {word} is read as text; write "{word}" or {meaning}')
        return word if re.fullmatch(r"0\d+|\+\d+", word) else node.value

    if task.input is not None:
        task.input = _convert(document.node((*place, "input")), in_input)
    _read_arguments_as_meant(task.expect, document, (*place, "expect"))
    for number, turn in enumerate(task.turns):
        _read_arguments_as_meant(turn.expect, document, (*place, "turns", number, "expect"))


def _read_arguments_as_meant(expect: ExpectedCalls, document: Document, place: Place) -> None:
    for tool in expect.args:
        calls = _convert(document.node((*place, "args", tool)), _in_expectation)
        expect.args[tool] = calls if isinstance(calls, list) else [calls or {}]
    if isinstance(expect, Expect) and expect.succeeded:
        _read_arguments_as_meant(expect.succeeded, document, (*place, "succeeded"))


def _in_expectation(node: Node) -> Any:
    if node.spelling in _OLD_BOOLEANS:
        return Either(node.spelling, _OLD_BOOLEANS[node.spelling])
    is_plain = node.value is None or isinstance(node.value, bool) or node.spelling in (None, repr(node.value))
    return node.value if is_plain or isinstance(node.value, str) else Either(str(node.spelling), node.value)


def _convert(node: Node | None, scalar: Callable[[Node], Any]) -> Any:
    if node is None or node.children is None:
        return node and scalar(node)
    members = {key: _convert(child, scalar) for key, child in node.children.items()}
    return members if isinstance(node.value, dict) else list(members.values())


def _digest(data: Any) -> str:
    try:
        text = json.dumps(data, sort_keys=True, separators=(",", ":"), default=str)
    except TypeError:
        return _digest(mapped(data, key=str))
    return hashlib.sha256(text.encode()).hexdigest()[:12]
