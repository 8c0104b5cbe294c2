"""What a function of the user's calls, found by reading its source and running none of it."""

import ast
import builtins
import inspect
import linecache
import sys
import sysconfig
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache, partial
from types import FunctionType, MemberDescriptorType, MethodType, ModuleType
from typing import Any, TypeVar

_Found = TypeVar("_Found")
_Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
_LIBRARIES = tuple({sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")})


def find_calls(function: Any, recognise: Callable[[Any], _Found | None]) -> list[_Found] | None:
    """What `recognise` makes of each object that `function` calls, in order. None if it has no source.

    Objects are found among builtins, its globals, closure and defaults, and the attributes of a bound `self`.
    For `tools.pay.invoke(...)`, `recognise` is offered `tools`, `pay` and `invoke` until it returns
    something. An object passed as an argument counts as called. The user's own helper functions are
    followed. What is picked while running, such as `tools[name]`, is not seen.
    """
    return _Search(recognise).inside(function)


def definition(function: Any) -> _Definition | None:
    """The syntax tree of a function or lambda, looking through `functools.wraps`."""
    code = getattr(inspect.unwrap(function), "__code__", None)
    if code is None:
        return None
    found = _definitions("".join(linecache.getlines(code.co_filename))).get(code.co_firstlineno, [])
    found = [node for node in found if getattr(node, "name", "<lambda>") == code.co_name]
    # Of several lambdas on one line, it is the innermost whose body holds all of the code.
    places = [(line, column) for line, _, column, end in code.co_positions() if line and column and end]
    holding = [node for node in found if len(found) == 1 or all(_holds(node, place) for place in places)]
    return holding[-1] if holding else None


def _holds(node: _Definition, place: tuple[int, int]) -> bool:
    return (node.lineno, node.col_offset) <= place < (node.end_lineno or 0, node.end_col_offset or 0)


@lru_cache(maxsize=32)
def _definitions(text: str) -> dict[int, list[_Definition]]:
    by_line: dict[int, list[_Definition]] = {}
    with suppress(SyntaxError):
        for node in ast.walk(ast.parse(text)):
            if isinstance(node, _Definition):
                first = next(iter(getattr(node, "decorator_list", [])), node)
                by_line.setdefault(first.lineno, []).append(node)
    return by_line


class _Search:
    def __init__(self, recognise: Callable[[Any], Any]) -> None:
        self._recognise = recognise
        self._entered: list[FunctionType] = []

    def inside(self, function: Any) -> list[Any] | None:
        bound: list[Any] = []
        keywords: dict[str, Any] = {}
        while not isinstance(function := inspect.unwrap(function, stop=inspect.ismethod), FunctionType):
            if isinstance(function, partial):
                bound, keywords = [*function.args, *bound], function.keywords | keywords
                function = function.func
            elif isinstance(function, MethodType):
                bound, function = [function.__self__, *bound], function.__func__
            elif isinstance(call := _attribute(type(function), "__call__"), FunctionType):
                function = MethodType(call, function)
            else:
                return None
        if function in self._entered:
            return []
        if (tree := definition(function)) is None:
            return None
        self._entered.append(function)
        names = _names(function, bound) | keywords | _imported(tree)
        body = tree.body if isinstance(tree.body, list) else [tree.body]
        found = [item for part in body for used in _used(part) for item in self._resolve(used, names)]
        self._entered.pop()
        return found

    def _resolve(self, expression: ast.expr, names: Mapping[str, Any]) -> list[Any]:
        value = None
        for value in _objects(expression, names):
            if value is not None and (found := self._recognise(value)) is not None:
                return [found]
        if isinstance(value, FunctionType | MethodType):
            file = getattr(getattr(inspect.unwrap(value), "__code__", None), "co_filename", "")
            if file == self._entered[0].__code__.co_filename or not file.startswith(_LIBRARIES):
                return self.inside(value) or []
        return []


def _names(function: FunctionType, bound: list[Any]) -> dict[str, Any]:
    code = function.__code__
    local = {*code.co_varnames, *code.co_cellvars}
    outer = vars(builtins) | function.__globals__
    names = {name: value for name, value in outer.items() if name not in local}
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # The cell is still empty.
            names[name] = cell.cell_contents
    positional = code.co_varnames[: code.co_argcount]
    names.update(zip(reversed(positional), reversed(function.__defaults__ or ()), strict=False))
    names.update(function.__kwdefaults__ or {})
    names.update(zip(positional, bound, strict=False))
    return names


def _imported(tree: _Definition) -> dict[str, Any]:
    """What a function imports in its body. Nothing is imported to find out: an empty module stands in."""
    names: dict[str, Any] = {}
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            for alias in node.names:
                module = alias.name if alias.asname else alias.name.partition(".")[0]
                names[alias.asname or module] = sys.modules.get(module) or ModuleType(module)
        elif isinstance(node, ast.ImportFrom) and node.module:
            loaded = None if node.level else sys.modules.get(node.module)
            for alias in node.names:
                found = (
                    _attribute(loaded, alias.name) if loaded else ModuleType(f"{node.module}.{alias.name}")
                )
                names[alias.asname or alias.name] = found
    return names


def _used(node: ast.AST) -> Iterator[ast.expr]:
    """What is called or passed to a call, in the order in which the calls happen."""
    for child in ast.iter_child_nodes(node):
        yield from _used(child)
    if isinstance(node, ast.Call):
        passed = [*node.args, *(keyword.value for keyword in node.keywords)]
        yield from (argument for argument in passed if isinstance(argument, ast.Name))
        yield node.func


def _objects(expression: ast.expr, names: Mapping[str, Any]) -> list[Any]:
    """For `a.b.c`: the objects `a`, `b` and `c`, with None for each that only running could give."""
    if isinstance(expression, ast.Name):
        return [names[expression.id]] if expression.id in names else []
    if isinstance(expression, ast.Attribute) and (owners := _objects(expression.value, names)):
        return [*owners, _attribute(owners[-1], expression.attr)]
    return []


def _attribute(owner: Any, name: str) -> Any:
    """An attribute, without running a property or `__getattr__`."""
    value = inspect.getattr_static(owner, name, None)
    if isinstance(value, staticmethod):
        return value.__func__
    if value is inspect.getattr_static(type(owner), name, None) and not isinstance(owner, type):
        if isinstance(value, FunctionType):
            return MethodType(value, owner)
        if isinstance(value, MemberDescriptorType):
            return getattr(owner, name, None)
    return value
