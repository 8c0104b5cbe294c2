"""What a node's or a router's source says about the state and about where control goes."""

import ast
import builtins
import inspect
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from langgraph.constants import END

from auditcore.adapter import definition

_OPAQUE_BUILTINS = ("open", "exec", "eval", "input", "getattr", "__import__")


@dataclass
class Jump:
    target: str | None
    """None if it is worked out while running."""
    copies: bool = False
    to_parent: bool = False


@dataclass
class Code:
    reads: list[str] = field(default_factory=list)
    needs: list[str] = field(default_factory=list)
    writes: list[str] = field(default_factory=list)
    jumps: list[Jump] = field(default_factory=list)
    returns_several: bool = False
    passes_state: bool = False
    unseen: list[str] = field(default_factory=list)
    """Why it may touch more than this says."""
    uses: Mapping[str, Any] = field(default_factory=dict)
    """The globals and closure variables that it names."""


def read_code(function: Any, is_known: Callable[[Any], bool] = lambda _: False) -> Code | None:
    """None if there is no source. `is_known` says whether calling an object hides nothing."""
    skipped = 0
    while not inspect.isfunction(function := inspect.unwrap(function, stop=inspect.ismethod)):
        if isinstance(function, partial):
            function, skipped = function.func, skipped + len(function.args)
        elif inspect.ismethod(function):
            function, skipped = function.__func__, skipped + 1
        elif inspect.isfunction(call := inspect.getattr_static(type(function), "__call__", None)):
            function, skipped = call, skipped + 1
        else:
            return None
    if (tree := definition(function)) is None:
        return None
    parameters = [*tree.args.posonlyargs, *tree.args.args][skipped:]
    return _Reader(tree, parameters[0].arg if parameters else "", _uses(function, tree), is_known).code


def _uses(function: Any, tree: ast.AST) -> dict[str, Any]:
    visible = {k: v for k, v in function.__globals__.items() if k not in function.__code__.co_varnames}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # The cell is still empty.
            visible[name] = cell.cell_contents
    return {n.id: visible[n.id] for n in ast.walk(tree) if isinstance(n, ast.Name) and n.id in visible}


class _Reader:
    def __init__(
        self,
        tree: ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda,
        state: str,
        uses: Mapping[str, Any],
        is_known: Callable[[Any], bool],
    ) -> None:
        self.code = Code(uses=uses)
        self._state, self._is_known = state, is_known
        body = [ast.Return(tree.body)] if isinstance(tree, ast.Lambda) else tree.body
        self._nodes = [node for statement in body for node in ast.walk(statement)]
        self._read_keys()
        for node in self._nodes:
            if isinstance(node, ast.Call):
                self._call(node)
        for statement in body:
            for returned in _returned(statement):
                self._update(returned)
                self.code.returns_several |= isinstance(returned, ast.List | ast.ListComp | ast.Tuple)

    def _is_state(self, node: ast.AST) -> bool:
        return isinstance(node, ast.Name) and node.id == self._state

    def _text(self, node: ast.AST | None) -> str | None:
        value = self.code.uses.get(node.id) if isinstance(node, ast.Name) else getattr(node, "value", None)
        return value if isinstance(value, str) else None

    def _read_keys(self) -> None:
        required, optional = [], []
        for node in self._nodes:
            match node:
                case ast.Subscript(owner, key, ast.Load()) if self._is_state(owner):
                    required.append(self._text(key))
                case ast.Call(ast.Attribute(owner, "get"), [key, *_]) if self._is_state(owner):
                    optional.append(self._text(key))
                case ast.Compare(key, [ast.In() | ast.NotIn()], [owner]) if self._is_state(owner):
                    optional.append(self._text(key))
                case ast.Attribute(owner, name, ast.Load()) if self._is_state(owner):
                    required.append(name)
        self.code.reads = [key for key in dict.fromkeys([*required, *optional]) if key]
        self.code.needs = [key for key in self.code.reads if key not in optional]
        if None in (*required, *optional):
            self.code.unseen.append("it picks a key of the state while running")

    def _call(self, call: ast.Call) -> None:
        self.code.passes_state |= any(map(self._is_state, call.args))
        if _named(call) == "Command":
            options = {keyword.arg: keyword.value for keyword in call.keywords}
            for target in _alternatives(options["goto"]) if "goto" in options else ():
                if _named(target) != "Send" and (name := self._text(target)) != END:
                    self.code.jumps.append(Jump(name, to_parent="graph" in options))
        elif _named(call) == "Send":
            target = call.args[0] if call.args else next(k.value for k in call.keywords if k.arg == "node")
            self.code.jumps.append(Jump(self._text(target), copies=True))
        elif not self._hides_nothing(call.func):
            self.code.unseen.append(f"it calls {ast.unparse(call.func)}")

    def _hides_nothing(self, called: ast.expr) -> bool:
        while isinstance(called, ast.Attribute | ast.Subscript | ast.Call):
            called = called.func if isinstance(called, ast.Call) else called.value
        if not isinstance(called, ast.Name) or self._is_state(called):
            return True
        if called.id in self.code.uses:
            return self._is_known(self.code.uses[called.id])
        return hasattr(builtins, called.id) and called.id not in _OPAQUE_BUILTINS

    def _update(self, value: ast.expr) -> None:
        for option in _alternatives(value):
            if isinstance(option, ast.Dict):
                for key, item in zip(option.keys, option.values, strict=True):
                    if name := self._text(key):
                        self.code.writes.append(name)
                    elif key or not self._is_state(item):
                        self.code.unseen.append("it picks the keys that it writes while running")
            elif isinstance(option, ast.Call) and _named(option) == "Command":
                for keyword in option.keywords:
                    if keyword.arg == "update":
                        self._update(keyword.value)
            elif isinstance(option, ast.Call) and _named(option) == "dict" and not option.args:
                self.code.writes += [keyword.arg for keyword in option.keywords if keyword.arg]
            elif not isinstance(option, ast.Constant) and _named(option) != "Send":
                self.code.unseen.append("it builds its update while running")


def _named(node: ast.AST) -> str | None:
    """The last name of what a call calls."""
    called = getattr(node, "func", None)
    return getattr(called, "id", None) or getattr(called, "attr", None)


def _returned(node: ast.AST) -> Iterator[ast.expr]:
    if isinstance(node, ast.Return) and node.value:
        yield from _either(node.value)
    elif not isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
        for child in ast.iter_child_nodes(node):
            yield from _returned(child)


def _either(value: ast.expr) -> list[ast.expr]:
    return [*_either(value.body), *_either(value.orelse)] if isinstance(value, ast.IfExp) else [value]


def _alternatives(value: ast.expr) -> Iterator[ast.expr]:
    for option in _either(value):
        if isinstance(option, ast.List | ast.Tuple):
            for item in option.elts:
                yield from _alternatives(item)
        elif isinstance(option, ast.ListComp):
            yield from _alternatives(option.elt)
        else:
            yield option
