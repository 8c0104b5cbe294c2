"""A function's parameters, parted into what a caller chooses and what a framework injects."""

import inspect
import re
import sys
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from enum import Enum
from functools import cached_property, partial
from types import UnionType
from typing import Annotated, Any, Union, get_args, get_origin, get_type_hints
from uuid import UUID

from auditcore._gate.declare.identity import classes, same
from auditcore._inputs.frameworks import CALL_IDS, INJECTED_NAMES, MODULES, injected_type
from auditcore._model.errors import InputError
from auditcore._model.sameness import is_lossy, rebuild
from auditcore._model.values import encode

RECEIVERS = ("self", "cls")
NULLABLE = "__auditcore_nullable__"
"""On a function made from a schema: the parameters for which null is not the same as left out."""
_SENT_AS_NULL = "_null"
"""An argument that lists those that were null, so that a stored call can be made again as it was sent."""
_SCALARS = (str, int, float, Decimal, UUID, Enum)
_EMPTY = inspect.Parameter.empty


def signature_of(function: Callable[..., Any]) -> inspect.Signature:
    """`inspect.signature`, which on Python 3.14 would fail on a name imported only for type checking."""
    if sys.version_info >= (3, 14):
        from annotationlib import Format

        return inspect.signature(function, annotation_format=Format.FORWARDREF)
    return inspect.signature(function)


@dataclass(frozen=True)
class Bound:
    arguments: dict[str, Any]
    injected: dict[str, Any] = field(default_factory=dict)
    """By parameter name, and again by type name."""

    @property
    def receiver(self) -> dict[str, Any]:
        return {name: self.injected[name] for name in RECEIVERS if name in self.injected}


class Signature:
    def __init__(self, function: Callable[..., Any], injected: Collection[str] = ()) -> None:
        self._function = function
        self._nullable: Collection[str] = getattr(function, NULLABLE, ())
        self._signature = signature_of(function)
        parameters = self._signature.parameters
        self._rest = next((p.name for p in parameters.values() if p.kind is p.VAR_KEYWORD), None)
        kinds = {
            name: _injection(name, self._hints.get(name, p.annotation)) for name, p in parameters.items()
        }
        self._injected = {name: kind for name, kind in kinds.items() if kind} | {
            name: name for name in injected
        }
        self._guessed = (self._injected.keys() & INJECTED_NAMES) - self._hints.keys() - set(injected)
        self.names = [name for name in parameters if name not in self._injected and name != self._rest]
        self.injected_names = list(self._injected)
        self.takes_any_name = self._rest is not None
        if unknown := set(injected) - set(parameters):
            raise InputError(f"injected names {min(unknown)!r}, which is not a parameter")

    def bind(self, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Bound:
        bound = self._signature.bind(*args, **kwargs)
        bound.apply_defaults()
        arguments = dict(bound.arguments)
        injected = {}
        for name, kind in self._injected.items():
            if name not in self._guessed or not _is_data(arguments[name]):
                injected[name] = injected[kind] = arguments.pop(name)
        if self._rest:
            arguments.update(arguments.pop(self._rest))
        if nulls := [name for name in self._nullable if name in kwargs and kwargs[name] is None]:
            arguments[_SENT_AS_NULL] = sorted(nulls)
        return Bound(arguments, injected)

    def injected_from(self, bound: Bound) -> dict[str, Any]:
        """Its injected parameters, filled from a call that may be another function's."""
        values = {}
        for name, kind in self._injected.items():
            if name in bound.arguments:
                continue
            source = next((key for key in (kind, name) if bound.injected.get(key) is not None), None)
            if source or name in bound.injected:
                values[name] = bound.injected[source or name]
            elif self._signature.parameters[name].default is _EMPTY:
                raise InputError(f"it needs the injected argument {name!r}, which this call does not have")
        return values

    def injected_fields(self, bound: Bound) -> dict[str, Any]:
        """The plain values that were injected one by one, such as a user's id. They tell callers apart."""
        found = {name: bound.injected[name] for name in self._by_field if name in bound.injected}
        return {
            name: value
            for name, value in found.items()
            if isinstance(value, _SCALARS)
            or (self._by_field[name] and _is_data(value) and not any(classes(value)))
        }

    @cached_property
    def _by_field(self) -> dict[str, bool]:
        """For each parameter that may hold one: whether it names a field, and so cannot be a whole state."""
        found = {}
        for name, parameter in self._signature.parameters.items():
            hint = self._hints.get(name, parameter.annotation)
            marks = set(_framework_types(hint))
            if (
                any(kind and kind.any_value for kind in map(injected_type, marks))
                and not {name, *marks} & CALL_IDS
            ):
                found[name] = any(getattr(mark, "field", None) for mark in get_args(hint)[1:])
        return found

    def applied(self, function: Callable[..., Any], bound: Bound) -> Callable[[], Any]:
        """`function` with its arguments, and with injected ones, which may come from another call."""
        values = {**self.injected_from(bound), **self.as_sent(bound)}
        call = self._signature.bind_partial()
        call.arguments.update(
            {name: values.pop(name) for name in self._signature.parameters if name in values}
        )
        return partial(function, *call.args, **call.kwargs, **values)

    def as_sent(self, bound: Bound) -> dict[str, Any]:
        """Its arguments, without those that are None only because they were left out."""
        values = dict(bound.arguments)
        left_out = {*self._nullable} - {*values.pop(_SENT_AS_NULL, ())} if self._nullable else ()
        return {name: v for name, v in values.items() if v is not None or name not in left_out}

    def changed(self, bound: Bound, values: Mapping[str, Any]) -> Bound:
        sent, arguments = {**self.as_sent(bound), **values}, {**bound.arguments, **values}
        if self._nullable:
            arguments.pop(_SENT_AS_NULL, None)
        if nulls := [name for name in self._nullable if name in sent and sent[name] is None]:
            arguments[_SENT_AS_NULL] = sorted(nulls)
        return Bound(arguments, bound.injected)

    def hint(self, name: str) -> Any:
        """A parameter's annotation, if it has one that can be resolved and that describes its whole value."""
        parameter = self._signature.parameters.get(name)
        if parameter is None or parameter.kind is parameter.VAR_POSITIONAL:
            return None
        return self._hints.get(name, Any if parameter.annotation is Any else None)

    def split_defaults(self, arguments: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
        """Those that the caller chose, and those at their default: a new parameter must not change a key."""
        left = {n: v for n, v in arguments.items() if n in self.defaults and same(v, self.defaults[n])}
        return {name: value for name, value in arguments.items() if name not in left}, left

    def rebuilt_as(self, arguments: Mapping[str, Any], names: Sequence[str]) -> dict[str, Any] | None:
        """The arguments with models of exactly these classes, trying each member of a union; else None."""
        rebuilt, remaining = {}, list(names)
        for name, value in arguments.items():
            hint = self._hints.get(name, Any)
            hint = get_args(hint)[0] if get_origin(hint) is Annotated else hint
            members = get_args(hint) if get_origin(hint) in (Union, UnionType) else ()
            for candidate in (*(rebuild(value, kind) for kind in (hint, *members)), value):
                if (found := list(classes(candidate))) == remaining[: len(found)]:
                    rebuilt[name], remaining = candidate, remaining[len(found) :]
                    break
        return None if remaining else rebuilt

    def rebuilt(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        return {name: self._rebuilt(name, value) for name, value in arguments.items()}

    def rebuilt_result(self, result: Any) -> Any:
        return self._rebuilt("return", result)

    def _rebuilt(self, name: str, value: Any) -> Any:
        return rebuild(value, self._hints[name]) if name in self._hints else value

    @cached_property
    def defaults(self) -> dict[str, Any]:
        given = {name: self._signature.parameters[name].default for name in self.names}
        return {name: default for name, default in given.items() if default is not _EMPTY}

    @cached_property
    def _hints(self) -> dict[str, Any]:
        """Resolved one by one, or a name imported only for type checking would spoil them all."""
        namespace = getattr(inspect.unwrap(self._function), "__globals__", {})
        written = {name: parameter.annotation for name, parameter in self._signature.parameters.items()}
        hints: dict[str, Any] = {}
        for name, annotation in {**written, "return": self._signature.return_annotation}.items():
            if annotation is not _EMPTY:
                try:
                    holder = type("Holder", (), {"__annotations__": {name: annotation}})
                    hints |= get_type_hints(holder, {}, namespace, include_extras=True)
                except Exception:
                    continue
        return hints


def _is_data(value: Any) -> bool:
    """An unannotated `config` or `context` that holds plain data is an argument like any other."""
    if value is None or (isinstance(value, dict) and "configurable" in value):
        return False
    return type(value) in (str, int, float, bool, list, tuple, dict) and not is_lossy(encode(value))


def takes(function: Any, count: int) -> bool:
    """Whether it can be called with this many positional arguments."""
    try:
        signature_of(function).bind(*[None] * count)
    except TypeError:
        return False
    except ValueError:  # A built-in that publishes no signature.
        pass
    return True


def _injection(name: str, annotation: Any) -> str | None:
    """The kind of object that a framework passes for this parameter, if it is one."""
    if name in RECEIVERS or (annotation is _EMPTY and name in INJECTED_NAMES):
        return name
    for written in _framework_types(annotation):
        if kind := injected_type(written):
            return name if kind.any_value else kind.same_as or written
    return None


def _framework_types(annotation: Any) -> Iterator[str]:
    """The frameworks' class names in an annotation. Of one that cannot be resolved, every name in it."""
    annotation = getattr(annotation, "__forward_arg__", annotation)
    if isinstance(annotation, str):
        yield from re.findall(r"\w+", re.sub(r"(?<!^)(['\"]).*?\1", "", annotation))
        return
    kind = get_origin(annotation) or annotation
    for base in (kind if isinstance(kind, type) else type(kind)).__mro__:
        if base.__module__.startswith(MODULES):
            yield base.__name__
    for argument in get_args(annotation):
        if not isinstance(argument, str):
            yield from _framework_types(argument)
