"""Reading and writing a fitted file."""

import json
from pathlib import Path

from auditcore._fitted.schema import FORMAT, VERSION, Fitted
from auditcore._inputs.documents import load_document
from auditcore._inputs.files import read_bytes
from auditcore._model.errors import InputError
from auditcore._model.settings import StrPath


def load_fitted(path: StrPath) -> Fitted:
    """Raises InputError, which names the file, the line and the cause."""
    document = load_document(path)
    if not isinstance(document.data, dict) or document.data.get("format") != FORMAT:
        raise InputError(f"{path}: not a file that `auditcore fit` wrote")
    if type(version := document.data.get("version")) is int and version > VERSION:
        raise InputError(f"{path}: it has version {version}, and this auditcore reads {VERSION}; upgrade")
    return document.validate(Fitted)


def check_replaceable(path: StrPath) -> None:
    """A slip of the hand must not overwrite recordings. A damaged fitted file may be replaced."""
    if Path(path).is_file() and (content := read_bytes(path)) and f'"{FORMAT}"'.encode() not in content[:200]:
        raise InputError(f"{path}: it exists, and is not a fitted file; choose another name, or remove it")


def fitted_text(fitted: Fitted) -> str:
    return json.dumps(fitted.model_dump(exclude_defaults=True), indent=1) + "\n"
