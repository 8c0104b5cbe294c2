"""Stand-ins for a node's state that note which keys it reads, and otherwise behave as the state does."""

import copy
from collections.abc import Callable
from dataclasses import is_dataclass
from functools import cache
from types import new_class
from typing import Any

import yaml  # type: ignore[import-untyped]
from pydantic import BaseModel

from auditcore_langgraph._messages import fields


class Reads:
    __slots__ = ("copying", "keys", "whole")

    def __init__(self) -> None:
        self.keys: dict[Any, None] = {}
        self.whole = False
        """The state was copied, printed or walked, so any key may have mattered."""
        self.copying: list[Any] = []
        """`dict(state)` and `**state` call `keys()`, and then look up these keys, from the last."""


class WatchedDict(dict[Any, Any]):
    __slots__ = ("reads",)

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.reads = Reads()

    def __reduce_ex__(self, protocol: Any) -> Any:
        return dict, (self.copy(),)


def _noting_key(method: Callable[..., Any]) -> Callable[..., Any]:
    def noting(self: WatchedDict, key: Any, *rest: Any) -> Any:
        self.reads.keys[key] = None
        return method(self, key, *rest)

    return noting


def _noting_all(method: Callable[..., Any]) -> Callable[..., Any]:
    def noting(self: WatchedDict, *rest: Any) -> Any:
        self.reads.whole = True
        return method(self, *rest)

    return noting


def _unwatched(state: WatchedDict) -> dict[Any, Any]:
    return dict(dict.items(state))


def _noting_copy(method: Callable[..., Any]) -> Callable[..., Any]:
    """dict's own copying would go through `__getitem__`, and look like a read of each key."""
    return _noting_all(lambda self, *rest: method(_unwatched(self), *rest))


def _getitem(self: WatchedDict, key: Any) -> Any:
    reads = self.reads
    if reads.copying and reads.copying[-1] == key:
        reads.copying.pop()
    else:
        reads.keys[key] = None
    return dict.__getitem__(self, key)


def _keys(self: WatchedDict) -> Any:
    self.reads.whole, self.reads.copying = True, list(dict.__reversed__(self))
    return dict.keys(self)


WatchedDict.__getitem__ = _getitem  # type: ignore[method-assign, assignment]
WatchedDict.keys = _keys  # type: ignore[method-assign, assignment]
for _name in ("get", "__contains__", "pop", "setdefault"):
    setattr(WatchedDict, _name, _noting_key(getattr(dict, _name)))
for _name in (
    "__iter__",
    "__reversed__",
    "values",
    "items",
    "popitem",
    "__repr__",
    "__eq__",
    "__ne__",
):
    setattr(WatchedDict, _name, _noting_all(getattr(dict, _name)))
for _name in ("copy", "__or__", "__ror__"):
    setattr(WatchedDict, _name, _noting_copy(getattr(dict, _name)))
# PyYAML, which comes with LangChain, knows a dict by its exact type.
for _dumper in (yaml.SafeDumper, yaml.Dumper):
    _dumper.add_representer(WatchedDict, _dumper.represent_dict)

_watched_objects: dict[int, Reads] = {}


@cache
def _watched_class(base: type) -> type | None:
    names = frozenset(getattr(base, "__dataclass_fields__", None) or getattr(base, "model_fields", ()))
    get: Any = base.__getattribute__
    get_reduced: Any = base.__reduce_ex__

    def getattribute(self: Any, name: str) -> Any:
        if name == "__class__":
            return base
        if (name in names or name == "__dict__") and (reads := _watched_objects.get(id(self))):
            if name == "__dict__":
                reads.whole = True
            else:
                reads.keys[name] = None
        return get(self, name)

    def reduce(self: Any, protocol: int) -> Any:
        make, arguments, *rest = get_reduced(self, max(protocol, 2))
        return (make, tuple(base if item is type(self) else item for item in arguments), *rest)

    body = {"__getattribute__": getattribute, "__reduce_ex__": reduce, "__slots__": ()}
    body.update(__module__=base.__module__, __qualname__=base.__qualname__)
    try:
        return new_class(base.__name__, (base,), exec_body=lambda namespace: namespace.update(body))
    except Exception:  # The class refuses to have subclasses.
        return None


def watch(state: Any) -> tuple[Any, Reads | None]:
    """A copy of `state` to give to a node, and what is read from it. None if it cannot be watched."""
    if type(state) is dict:
        watched = WatchedDict(state)
        return watched, watched.reads
    kind: type = state.__class__
    if (
        (isinstance(state, BaseModel) or is_dataclass(state))
        and fields(state)
        and (subclass := _watched_class(kind))
    ):
        twin = copy.copy(state)
        object.__setattr__(twin, "__class__", subclass)
        return twin, _watched_objects.setdefault(id(twin), Reads())
    return state, None


def release(watched: Any, output: Any = None) -> Any:
    """Stop watching. Returns the node's output, with a plain dict where it hands back the state itself."""
    if isinstance(watched, WatchedDict):
        if type(output) is dict and any(value is watched for value in output.values()):
            return {key: watched.copy() if value is watched else value for key, value in output.items()}
        return watched.copy() if output is watched else output
    if reads := _watched_objects.pop(id(watched), None):
        object.__setattr__(watched, "__class__", watched.__class__)
        reads.whole |= output is watched
    return output
