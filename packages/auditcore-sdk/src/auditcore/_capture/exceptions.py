"""A recorded exception, made again from its class's name and its message."""

import ast
from contextlib import suppress

_MARK = "_auditcore_revived"


def revived(name: str, text: str) -> Exception | None:
    """The log has only the short name, so this is an instance of each loaded class that has it, if it can be.

    No `__init__` is called: its parameters are not known. None if no such class is loaded.
    """
    kinds = _loaded(name)
    members = {"__str__": lambda _: text, _MARK: True}
    for bases in (kinds, *([kind] for kind in kinds)) if kinds else ():
        with suppress(Exception):
            error: Exception = _instance(type(name, tuple(bases), members))
            error.args = _arguments(error, text)
            return error
    return None


def _instance(kind: type[Exception]) -> Exception:
    builtin = next(base for base in kind.__mro__ if base.__module__ == "builtins")
    return builtin.__new__(kind)  # type: ignore[no-any-return, call-overload]


def _loaded(name: str) -> list[type[Exception]]:
    """Subclasses come before their bases."""
    seen, pending = {}, [Exception]
    while pending:
        if (kind := pending.pop()) not in seen:
            seen[kind] = kind.__name__ == name and not hasattr(kind, _MARK)
            pending += type.__subclasses__(kind)
    return sorted((kind for kind, fits in seen.items() if fits), key=lambda kind: -len(kind.__mro__))


def _arguments(error: Exception, text: str) -> tuple[object, ...]:
    if isinstance(error, KeyError):  # It prints the repr of its key.
        with suppress(ValueError, SyntaxError, MemoryError, RecursionError):
            return (ast.literal_eval(text),)
    return (text,) if text else ()
