"""The CEL library, and the functions that we add to it. Nothing imports this until a file has an expression.

CEL refuses `50.0 * 2` and makes `50 / 100` zero, and its floats make 100.10 - 50.05 less than 50.05. So the
arithmetic operators are replaced by functions that work in decimal.
"""

import operator
from collections.abc import Callable, Collection
from decimal import Decimal, localcontext
from functools import cache
from itertools import product
from typing import Any

from cel_expr_python import cel
from cel_expr_python.ext import ext_bindings, ext_strings

from auditcore._rules.values import DECIMAL, Unknown, exact, number

ARITHMETIC = {"_+_": "add", "_-_": "subtract", "_*_": "multiply", "_/_": "divide", "_%_": "remainder"}
BOOL, ERROR, DYN = cel.Type.BOOL, cel.Type.ERROR, cel.Type.DYN

_LONGEST_RANGE = 10_000
_T = cel.Type
_NUMBERS = (_T.INT, _T.UINT, _T.DOUBLE)
_ALSO = {
    "add": [
        *((kind, kind, kind) for kind in (_T.STRING, _T.BYTES, _T.LIST, _T.DURATION)),
        (_T.TIMESTAMP, _T.DURATION, _T.TIMESTAMP),
        (_T.DURATION, _T.TIMESTAMP, _T.TIMESTAMP),
    ],
    "subtract": [
        (_T.DURATION, _T.DURATION, _T.DURATION),
        (_T.TIMESTAMP, _T.DURATION, _T.TIMESTAMP),
        (_T.TIMESTAMP, _T.TIMESTAMP, _T.DURATION),
    ],
}
"""What else CEL's operators take: (left, right, result)."""
_TYPES = {
    "args": _T.Map(_T.STRING, DYN),
    "state": _T.Map(_T.STRING, DYN),
    "labels": _T.Map(_T.STRING, _T.STRING),
    "seen": _T.Map(_T.STRING, _T.List(DYN)),
    "tool": _T.STRING,
    "model": _T.STRING,
    "now": _T.TIMESTAMP,
}


def _in_decimal(name: str) -> Callable[[float, float], int | float]:
    operation = getattr(DECIMAL, name)

    def apply(left: float, right: float) -> int | float:
        try:
            return number(operation(exact(left), exact(right)))
        except (ArithmeticError, Unknown):
            raise ValueError(f"{name}({left}, {right}) has no finite result") from None

    return apply


def _sum(items: list[Any]) -> int | float:
    try:
        with localcontext(DECIMAL):
            return number(sum(map(exact, items), Decimal()))
    except Unknown as why:
        raise ValueError(f"an item of sum() {why}") from None


def _range(size: float) -> list[int]:
    if size != int(size) or size > _LONGEST_RANGE:
        raise ValueError(f"range() takes a whole number up to {_LONGEST_RANGE:,}, not {size}")
    return list(range(int(size)))


def _function(name: str, forms: list[tuple[Callable[..., Any], tuple[cel.Type, ...]]]) -> cel.FunctionDecl:
    """Each form is the code, and the types of its parameters and its result."""
    overloads = [
        cel.Overload(f"{name}_{place}", return_type=types[-1], parameters=types[:-1], impl=code)
        for place, (code, types) in enumerate(forms)
    ]
    return cel.FunctionDecl(name, overloads)


def _environment(variables: dict[str, cel.Type], functions: list[cel.FunctionDecl]) -> cel.Env:
    offered = [
        _function("sum", [(_sum, (_T.LIST, DYN))]),
        _function("range", [(_range, (kind, _T.LIST)) for kind in _NUMBERS]),
    ]
    extensions = [ext_strings.ExtStrings(), ext_bindings.ExtBindings()]
    return cel.NewEnv(variables=variables, functions=[*offered, *functions], extensions=extensions)


@cache
def checker(names: Collection[str]) -> cel.Env:
    """For expressions as people write them, in which only `names` exist."""
    return _environment({name: _TYPES.get(name, DYN) for name in names}, [])


@cache
def runtime() -> cel.Env:
    """For rewritten expressions. Their variables need no declaration, except that a time does."""
    functions = []
    for name in ARITHMETIC.values():
        forms: list[tuple[Callable[..., Any], tuple[cel.Type, ...]]] = [
            (_in_decimal(name), (*pair, DYN)) for pair in product(_NUMBERS, repeat=2)
        ]
        forms += [(operator.add if name == "add" else operator.sub, types) for types in _ALSO.get(name, ())]
        functions.append(_function(name, forms))
    return _environment({"now": _T.TIMESTAMP}, functions)
