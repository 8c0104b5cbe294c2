"""The keys of a Flow's state that a method's source names."""

import ast
import inspect
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from auditcore.adapter import definition

_READERS = ("get", "pop", "setdefault")
_GROWERS = ("append", "extend", "add", "insert")


@dataclass
class StateUse:
    reads: list[str] = field(default_factory=list)
    writes: list[str] = field(default_factory=list)
    grows: list[str] = field(default_factory=list)
    """Collections that it adds to. Parallel methods can do that and lose nothing."""
    needs: list[str] = field(default_factory=list)
    """Keys that it subscripts before it has set them."""
    opaque: bool = False
    """It also uses the state as a whole, or has no source."""


def has_fields(flow: Any) -> bool:
    """Whether the state is a model, whose every key has a value from the start."""
    if not isinstance(flow, type):
        return not isinstance(flow.state, dict)
    state = flow.flow_definition().state  # type: ignore[attr-defined]
    return state is not None and (state.type != "dict" or bool(state.default))


@lru_cache(maxsize=1024)
def state_use(flow: type, method: str) -> StateUse:
    """Of a method, with the helpers that it calls on `self`."""
    use = StateUse()
    _read(flow, method, use, set(), set())
    for keys in (use.reads, use.writes, use.grows, use.needs):
        keys[:] = dict.fromkeys(keys)
    return use


def _read(flow: type, method: str, use: StateUse, tested: set[str], entered: set[str]) -> None:
    entered.add(method)
    if (tree := definition(inspect.getattr_static(flow, method, None))) is None:
        use.opaque = True
        return
    parents = {child: node for node in ast.walk(tree) for child in ast.iter_child_nodes(node)}
    for attribute in _on_self(tree):
        name, access = attribute.attr, parents[attribute]
        if name == "state":
            _classify(use, access, parents.get(access), tested)
        elif name not in entered and _is_helper(flow, name):
            _read(flow, name, use, tested, entered)


def _is_helper(flow: type, name: str) -> bool:
    function = inspect.getattr_static(flow, name, None)
    return inspect.isfunction(function) and function.__module__.partition(".")[0] not in (
        "crewai",
        "pydantic",
    )


def _classify(use: StateUse, access: ast.AST, above: ast.AST | None, tested: set[str]) -> None:
    match access:
        case ast.Attribute(attr=how) if isinstance(above, ast.Call) and above.func is access:
            if how in _READERS and above.args and (key := _text(above.args[0])):
                tested.add(key)
                use.reads.append(key)
                use.grows += [key] if how != "get" else []
            else:
                use.opaque = True
        case ast.Attribute(attr=key) | ast.Subscript(slice=ast.Constant(value=str(key))):
            _note(use, key, access, above, must_exist=key not in tested)
        case ast.Compare(left=ast.Constant(value=str(key))):
            tested.add(key)
            use.reads.append(key)
        case _:
            use.opaque = True


def _note(
    use: StateUse, key: str, access: ast.Attribute | ast.Subscript, above: ast.AST | None, *, must_exist: bool
) -> None:
    stored = not isinstance(access.ctx, ast.Load)
    if not stored or isinstance(above, ast.AugAssign):
        use.reads.append(key)
        if must_exist and isinstance(access, ast.Subscript) and key not in use.writes:
            use.needs.append(key)
    if stored:
        use.writes.append(key)
    elif isinstance(above, ast.Attribute | ast.Subscript) and (
        not isinstance(above.ctx, ast.Load) or getattr(above, "attr", None) in _GROWERS
    ):
        use.grows.append(key)


def _on_self(node: ast.AST) -> Iterator[ast.Attribute]:
    """Each `self.NAME`, in the order in which it is reached: an assignment's value before its target."""
    if isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name) and node.value.id == "self":
        yield node
    children = list(ast.iter_child_nodes(node))
    if isinstance(node, ast.Assign | ast.AnnAssign):
        children.reverse()
    elif isinstance(node, ast.IfExp):
        children = [node.test, node.body, node.orelse]
    for child in children:
        yield from _on_self(child)


def _text(node: ast.AST) -> str | None:
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else None
