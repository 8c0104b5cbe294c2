"""Imports of the user's code, named on the command line."""

import importlib
import linecache
import re
import sys
from functools import reduce
from pathlib import Path
from typing import Any

from auditcore._model.errors import InputError, describe
from auditcore._model.plan import Source


def import_object(target: str) -> Any:
    """Import `module` or `module:object`, with the current folder first on `sys.path`."""
    module_name, _, attribute = target.partition(":")
    if sys.path[:1] != [here := str(Path.cwd())]:
        sys.path.insert(0, here)
    try:
        module = importlib.import_module(_dotted(module_name))
    except (Exception, SystemExit) as error:
        raise InputError(f"{target}: cannot import {module_name}: {describe(error)}") from error
    try:
        return reduce(getattr, attribute.split("."), module) if attribute else module
    except AttributeError as error:
        raise InputError(f"{target}: {error}") from error


def source_of(target: str) -> Source | None:
    """Where an imported `module:object` is assigned, or else its file."""
    module_name, _, attribute = target.partition(":")
    if not (file := getattr(sys.modules.get(_dotted(module_name)), "__file__", None)):
        return None
    assigned = re.compile(rf"\s*{re.escape(attribute.partition('.')[0])}\s*[:=]")
    lines = enumerate(linecache.getlines(file), 1)
    return Source(file, next((number for number, line in lines if assigned.match(line)), None))


def _dotted(module_name: str) -> str:
    return module_name.removesuffix(".py").replace("/", ".")
