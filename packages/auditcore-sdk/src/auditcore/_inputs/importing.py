"""Imports of the user's code, named on the command line."""

import importlib
import sys
from functools import reduce
from pathlib import Path
from typing import Any

from auditcore._model.errors import InputError, describe


def import_object(target: str) -> Any:
    """Import `module` or `module:object`, with the current folder first on `sys.path`."""
    module_name, _, attribute = target.partition(":")
    if sys.path[:1] != [here := str(Path.cwd())]:
        sys.path.insert(0, here)
    try:
        module = importlib.import_module(module_name.removesuffix(".py").replace("/", "."))
    except (Exception, SystemExit) as error:
        raise InputError(f"{target}: cannot import {module_name}: {describe(error)}") from error
    try:
        return reduce(getattr, attribute.split("."), module) if attribute else module
    except AttributeError as error:
        raise InputError(f"{target}: {error}") from error
