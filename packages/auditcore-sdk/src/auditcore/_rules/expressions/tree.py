"""Rewriting a parsed expression, which the library hands out only as a `cel.expr.ParsedExpr` protobuf.

The field numbers are those of CEL's `cel/expr/syntax.proto`.
"""

import re
from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

_Fields = list[tuple[int, int, bytes]]
"""A message: each field's number, wire type and payload."""

_VARINT, _SIZED = 0, 2
_FIXED_BYTES = {1: 8, 5: 4}
_ANY_VALUE = _PARSED_EXPR = 2
_ID, _CONSTANT, _IDENT, _SELECT, _CALL, _LIST, _STRUCT, _LOOP = range(2, 10)
_STRING_CONSTANT = 6


class Input(NamedTuple):
    """A place that an expression reads, such as ("state", "order", "total")."""

    path: tuple[str, ...]
    presence: bool = False
    """It asks only whether the place exists, with `has`."""

    def __str__(self) -> str:
        root, *keys = self.path
        text = root + "".join(f".{key}" if re.fullmatch(r"\w+", key) else f"[{key!r}]" for key in keys)
        return f"has({text})" if self.presence else text


def rewrite(parsed: bytes, roots: Collection[str], calls: Mapping[str, str]) -> tuple[bytes, set[Input]]:
    """Make each path that starts at one of `roots` a variable, named by its `Input`, and rename `calls`.

    So only what is read is converted, and an unknown value spoils only the operand that it stands in.
    """
    rewriter = _Rewriter(calls)
    wrapper = _read(parsed)
    body = _read(_first(wrapper, _ANY_VALUE))
    root = rewriter.expression(_first(body, _PARSED_EXPR), frozenset(roots))
    return _with(wrapper, {_ANY_VALUE: _with(body, {_PARSED_EXPR: root})}), rewriter.inputs


class _Rewriter:
    def __init__(self, calls: Mapping[str, str]) -> None:
        self._calls = calls
        self.inputs: set[Input] = set()

    def expression(self, data: bytes, roots: frozenset[str]) -> bytes:
        fields = _read(data)
        if found := _input(data, roots):
            self.inputs.add(found)
            name = _write([(1, _SIZED, str(found).encode())])
            return _write([(_ID, _VARINT, _first(fields, _ID)), (_IDENT, _SIZED, name)])
        return _write([(kind, wire, self._node(kind, payload, roots)) for kind, wire, payload in fields])

    def _node(self, kind: int, data: bytes, roots: frozenset[str]) -> bytes:
        if kind in (_SELECT, _LIST):
            return self._inside(_read(data), {1: roots})
        if kind == _CALL:
            fields = _read(data)
            function = _first(fields, 2).decode()
            # Macros such as `map` add to an accumulator, whose name starts with "@".
            if function in self._calls and not _name(_first(fields, 3)).startswith("@"):
                fields = _read(_with(fields, {2: self._calls[function].encode()}))
            return self._inside(fields, {1: roots, 3: roots})
        if kind == _STRUCT:
            return _write(
                [
                    (at, wire, self._inside(_read(entry), {3: roots, 4: roots}) if at == 2 else entry)
                    for at, wire, entry in _read(data)
                ]
            )
        if kind == _LOOP:
            fields = _read(data)
            inner = roots - {_first(fields, variable).decode() for variable in (1, 3, 8)}
            return self._inside(fields, {2: roots, 4: roots, 5: inner, 6: inner, 7: inner})
        return data

    def _inside(self, fields: _Fields, children: Mapping[int, frozenset[str]]) -> bytes:
        return _write(
            [
                (at, wire, self.expression(payload, children[at]) if at in children else payload)
                for at, wire, payload in fields
            ]
        )


def _input(data: bytes, roots: frozenset[str]) -> Input | None:
    """`a.b`, `a["b"]` or `has(a.b)`, where `a` is a root or another such path."""
    if (name := _name(data)) in roots:
        return Input((name,))
    fields = _read(data)
    if select := _read(_first(fields, _SELECT)):
        holder, key, presence = _first(select, 1), _first(select, 2), bool(_first(select, 3))
    elif _first(call := _read(_first(fields, _CALL)), 2) == b"_[_]":
        holder, index = _all(call, 3)
        key, presence = _first(_read(_first(_read(index), _CONSTANT)), _STRING_CONSTANT), False
    else:
        return None
    outer = _input(holder, roots) if key else None
    return Input((*outer.path, key.decode()), presence) if outer and not outer.presence else None


def _name(data: bytes) -> str:
    return _first(_read(_first(_read(data), _IDENT)), 1).decode()


def _all(fields: _Fields, number: int) -> Iterator[bytes]:
    return (payload for at, _, payload in fields if at == number)


def _first(fields: _Fields, number: int) -> bytes:
    return next(_all(fields, number), b"")


def _with(fields: _Fields, payloads: Mapping[int, bytes]) -> bytes:
    return _write([(at, wire, payloads.get(at, payload)) for at, wire, payload in fields])


def _read(data: bytes) -> _Fields:
    fields, start = [], 0
    while start < len(data):
        tag, start = _varint_at(data, start)
        number, wire = divmod(tag, 8)
        if wire == _SIZED:
            size, start = _varint_at(data, start)
        else:
            size = _FIXED_BYTES.get(wire) or _varint_at(data, start)[1] - start
        fields.append((number, wire, data[start : start + size]))
        start += size
    return fields


def _write(fields: _Fields) -> bytes:
    return b"".join(
        _varint(number * 8 + wire) + (_varint(len(payload)) if wire == _SIZED else b"") + payload
        for number, wire, payload in fields
    )


def _varint_at(data: bytes, start: int) -> tuple[int, int]:
    end = start
    while data[end] >= 128:
        end += 1
    return sum((byte % 128) << (7 * place) for place, byte in enumerate(data[start : end + 1])), end + 1


def _varint(value: int) -> bytes:
    return bytes([value]) if value < 128 else bytes([value % 128 + 128]) + _varint(value // 128)
