"""Users' files, read within the size limit and written whole or not at all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from auditcore._model.errors import InputError
from auditcore._model.settings import StrPath, settings


def read_bytes(path: StrPath) -> bytes:
    limit = settings().max_file_bytes
    try:
        with Path(path).open("rb") as file:
            size = os.fstat(file.fileno()).st_size
            # A pipe reports no size, so it is read up to the limit.
            data = b"" if size > limit else file.read(size or limit + 1)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    require_within_limit(path, max(size, len(data)))
    return data


def require_within_limit(path: StrPath, size: int) -> None:
    if size > (limit := settings().max_file_bytes):
        raise InputError(f"{path}: larger than the limit of {limit:,} bytes (the max_file_bytes setting)")


def read_text(path: StrPath) -> str:
    try:
        text = read_bytes(path).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: not UTF-8 text (byte {error.start}); save it as UTF-8") from error
    if not text or text.isspace():
        raise InputError(f"{path}: the file is empty")
    return text


def write_file(path: StrPath, content: str | bytes) -> None:
    with new_file(path) as file:
        file.write(content.encode("utf-8", "backslashreplace") if isinstance(content, str) else content)


@contextmanager
def new_file(path: StrPath) -> Iterator[BinaryIO]:
    try:
        if Path(path).exists() and not Path(path).is_file():
            with Path(path).open("wb") as file:
                yield file
            return
        target = Path(path).resolve()
        target.parent.mkdir(parents=True, exist_ok=True)
        draft = target.with_name(f".{target.name}.{os.urandom(4).hex()}")
        try:
            with draft.open("wb") as file:
                yield file
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"{path}: cannot write: {error.strerror}") from error
