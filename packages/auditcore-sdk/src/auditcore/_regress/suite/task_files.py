"""Tasks from a CSV or JSON Lines file: one for each row or line."""

import csv
import io
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, get_args

from auditcore._inputs.documents import Document
from auditcore._inputs.files import read_text
from auditcore._model.errors import InputError
from auditcore._regress.suite.expectations import Either
from auditcore._regress.suite.schema import Check

SUFFIXES = (".csv", ".tsv", ".jsonl", ".ndjson")
_CHECKS = get_args(Check.model_fields["type"].annotation)
_LISTS = ("tags", "ignore", "tools", "forbid", "order")
_FAILED_FORMULA = re.compile(r"#(?:N/A|NAME\?|(?:DIV/0|NULL|NUM|REF|SPILL|VALUE)!)")
_AMBIGUOUS = re.compile(r"-?[1-9][0-9]{0,2},[0-9]{3}")
_WITH_POINT = re.compile(r"-?(?:[0-9]{1,18}|[0-9]{1,3}(?:,[0-9]{3}){1,5})(?:\.[0-9]+(?:E[-+][0-9]{1,2})?)?")
_WITH_COMMA = re.compile(r"-?(?:[0-9]{1,18}|[0-9]{1,3}(?:\.[0-9]{3}){1,5}),[0-9]+")


def read_tasks(path: Path) -> list[Document]:
    if path.suffix.lower() not in SUFFIXES:
        raise InputError(f"{path}: a file of tasks ends in {', '.join(SUFFIXES)}")
    text = read_text(path)
    entries = _rows(text, path) if path.suffix.lower() in (".csv", ".tsv") else _lines(text, path)
    if not (tasks := list(entries)):
        raise InputError(f"{path}: it has no tasks")
    return tasks


def _lines(text: str, path: Path) -> Iterator[Document]:
    for number, line in enumerate(io.StringIO(text, newline=None), 1):
        if line.strip():
            task = _parsed(line, place := f"{path}: line {number}")
            if isinstance(task, dict) and type(task.get("id")) is int:
                task["id"] = str(task["id"])
            yield Document(task, place)


def _parsed(text: str, place: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{place}: not valid JSON: {getattr(error, 'msg', error)}") from None


def _rows(text: str, path: Path) -> Iterator[Document]:
    """The header is the first row with a column `id`. It also shows what separates the cells."""
    header = re.search(
        r'(?im)^(?:[^\n]*?([,;\t]))?[ "]*id[ "]*(?:([,;\t])|$)',
        text := io.StringIO(text, newline=None).read(),
    )
    if header is None:
        raise InputError(f"{path}: no row names the columns; one of them must be `id`")
    skipped = text.count("\n", 0, header.start())
    reader = csv.reader(
        io.StringIO(text[header.start() :]),
        delimiter=header[1] or header[2] or ",",
        skipinitialspace=True,
        strict=True,
    )
    line = skipped + 1
    tasks = []
    try:
        names = [name.strip() for name in next(reader)]
        _check_case(names, f"{path}: line {line}")
        line = skipped + reader.line_num + 1
        for row in reader:
            if any(cell.strip() for cell in row):
                place = f"{path}: line {line}"
                tasks.append((_task(names, [cell.strip() for cell in row], place), place))
            line = skipped + reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{path}: line {line}: not valid CSV: {error}") from None
    bare = [(task, place) for task, place in tasks if not task.keys() & {"input", "turns", "user"}]
    if 0 < len(bare) < len(tasks):
        task, place = bare[0]
        raise InputError(
            f"{place}: the row {task.get('id', '')!r} has no input, though others have. "
            "Delete it if it is a total or a note; a task that needs no input takes {}"
        )
    return (Document(*task) for task in tasks)


def _check_case(names: list[str], place: str) -> None:
    """A heading that is in capitals or title case throughout may no longer spell its tool or argument."""
    for name in names:
        read = ".".join(_keys(name))
        if name in (name.upper(), name.title()) and not read.startswith("x-") and read != read.lower():
            raise InputError(
                f"{place}: the column {name} may have lost its letter case, which counts in the names of "
                f"tools and arguments. Write {read.lower().replace(' ', '_')}, or {read} if that is right"
            )


def _task(names: list[str], cells: list[str], place: str) -> dict[str, Any]:
    task: dict[str, Any] = {}
    for number, cell in enumerate(cells):
        name = names[number] if number < len(names) else ""
        if cell and not name:
            raise InputError(
                f"{place}: cell {number + 1} is under no column's name; quote text that has a separator"
            )
        if _FAILED_FORMULA.fullmatch(cell):
            raise InputError(f"{place}: {name}: {cell} is a spreadsheet's error, not a value")
        if cell:
            *outer, last = keys = _keys(name)
            holder = task
            for key in outer:
                holder = holder.setdefault(key, {}) if isinstance(holder, dict) else holder
            if not isinstance(holder, dict) or last in holder:
                raise InputError(f"{place}: the column {name} says what another column has said")
            holder[last] = _value(keys, cell, f"{place}: {name}")
    return _with_lists(task, place)


def _keys(name: str) -> list[str]:
    """Our own keys are read in any case. The names of tools and of their arguments are kept."""
    keys = name.split(".")
    for place, key in enumerate(keys):
        keys[place] = key.strip().lower().replace(" ", "_")
        if keys[place] in ("calls", "tolerance"):
            return [*keys[: place + 1], *filter(None, [".".join(keys[place + 1 :])])]
        if keys[place] in ("input", "args") or keys[place].startswith("x-"):
            break
    return keys


def _value(keys: list[str], cell: str, place: str) -> Any:
    if (
        keys[0] in ("id", "description")
        or keys[0].startswith("x-")
        or (keys[-1] in _CHECKS and "checks" in keys)
    ):
        return cell
    if re.match(r'\{\s*["}]|\[\s*["{\]]', cell):
        return _parsed(cell, place)
    if "input" in keys[:1] or (keys[0] == "turns" and keys[2:] in ([], ["input"])):
        return cell
    if "args" in keys:
        meaning = {"true": True, "false": False}.get(cell.lower(), _number(cell, place))
        return cell if meaning is None else Either(cell, meaning)
    if keys[-1] in _LISTS and "calls" not in keys:
        return [item.strip() for item in re.split(r"[,;\n]", cell) if item.strip()]
    number = _number(cell, place)
    return cell if number is None else number


def _number(cell: str, place: str) -> int | float | None:
    """As a spreadsheet shows it: perhaps with a currency's sign, and marks between the thousands."""
    text = re.sub(r"[$€£¥\s]", "", cell)
    if _AMBIGUOUS.fullmatch(text):
        whole, decimal = text.replace(",", ""), text.replace(",", ".")
        raise InputError(f"{place}: {cell} may be {whole} or {decimal}; write one of those")
    if _WITH_COMMA.fullmatch(text):
        return float(text.replace(".", "").replace(",", "."))
    if not _WITH_POINT.fullmatch(text):
        return None
    return (float if "." in text else int)(text.replace(",", ""))


def _with_lists(part: dict[str, Any], place: str) -> dict[str, Any]:
    """The columns `turns.1`, `turns.2` and `checks.TYPE` are items of lists."""
    if isinstance(checks := part.get("checks"), dict) and "type" not in checks:
        part["checks"] = [{"type": kind, "value": value} for kind, value in checks.items()]
    if isinstance(turns := part.get("turns"), dict):
        if not all(number.isdecimal() for number in turns):
            raise InputError(f"{place}: number the columns of turns, as in turns.1 and turns.2")
        ordered = (turns[number] for number in sorted(turns, key=int))
        part["turns"] = [_with_lists(turn, place) if isinstance(turn, dict) else turn for turn in ordered]
    return part
