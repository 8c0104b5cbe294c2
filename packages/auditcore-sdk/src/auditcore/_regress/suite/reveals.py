"""The budget for looking at holdout tasks, kept beside the suite in the file that tracediff uses."""

import json
from pathlib import Path
from typing import Annotated

from filelock import FileLock, Timeout
from pydantic import BaseModel, ConfigDict, Field, RootModel

from auditcore._inputs.documents import load_document
from auditcore._inputs.files import write_file
from auditcore._model.errors import InputError
from auditcore._model.settings import settings
from auditcore._regress.suite.loading import Suite

FORMAT = 1


class Reveals(BaseModel):
    """The counts under one suite version. They include those of earlier versions with the same tasks."""

    model_config = ConfigDict(extra="allow")

    suite: str = ""
    holdout_reveals: Annotated[int, Field(ge=0)] = 0
    overridden: Annotated[int, Field(ge=0)] = 0
    tasks_hash: str | None = None
    format: int = FORMAT


class _State(RootModel[dict[str, Reveals]]):
    pass


def reveals(suite: Suite) -> Reveals:
    return _current(suite, _load(_path(suite)))


def charge(suite: Suite, *, allow_overrun: bool) -> Reveals:
    """Spend one reveal, or raise InputError when none is left."""
    path, budget = _path(suite), suite.file.max_holdout_reveals
    try:
        with FileLock(f"{path}.lock", timeout=settings().lock_timeout):
            state = _load(path)
            counts = state[suite.version] = _current(suite, state)
            spent = counts.holdout_reveals >= budget
            if allow_overrun or not spent:
                counts.holdout_reveals += 1
                counts.overridden += spent
            write_file(path, json.dumps(_State(state).model_dump(exclude_none=True), indent=2) + "\n")
    except Timeout:
        raise InputError(f"{path}: another run holds its lock; try again") from None
    except OSError as error:
        raise InputError(f"{path}: cannot record the reveal: {error.strerror}") from None
    if spent and not allow_overrun:
        raise InputError(
            f"{suite.path}: the holdout reveal budget of {budget} is spent. Write new tasks, "
            "or pass --allow-holdout-overrun, which is recorded"
        )
    return counts


def _path(suite: Suite) -> Path:
    return suite.path.parent / ".tracediff-state.json"


def _load(path: Path) -> dict[str, Reveals]:
    if not path.exists():
        return {}
    document = load_document(path)
    for version, entry in document.data.items() if isinstance(document.data, dict) else ():
        if isinstance(entry, dict) and entry.get("format", FORMAT) != FORMAT:
            cause = (
                f"reveal state format {entry['format']!r}: this auditcore reads format {FORMAT}; upgrade it"
            )
            raise document.error((version, "format"), cause)
    return document.validate(_State).root


def _current(suite: Suite, state: dict[str, Reveals]) -> Reveals:
    same = [
        entry
        for version, entry in state.items()
        if version == suite.version or entry.tasks_hash == suite.tasks_hash
    ]
    return Reveals(
        suite=suite.name,
        holdout_reveals=max((entry.holdout_reveals for entry in same), default=0),
        overridden=max((entry.overridden for entry in same), default=0),
        tasks_hash=suite.tasks_hash,
    )
