"""An expression, checked when it is compiled, and the values that it is evaluated on."""

import re
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from typing import Any

from auditcore._model.errors import InputError, suggestion
from auditcore._model.values import Withheld
from auditcore._rules.expressions.tree import Input, rewrite
from auditcore._rules.values import Missing, Unknown, member, plain

_FUNCTIONS = """all bool contains double duration dyn endsWith exists exists_one filter getDayOfWeek getHours
    has indexOf int join lowerAscii map matches range replace size split startsWith string substring sum
    timestamp trim type upperAscii""".split()  # noqa: SIM905
"""Only for suggestions."""
_FROM_PYTHON = {"len": "size", "any": "exists", "lower": "lowerAscii", "upper": "upperAscii", "str": "string"}
_FROM_PYTHON |= {"True": "true", "False": "false", "None": "null", "float": "double", "arguments": "args"}
_OPERATOR_ADVICE = {
    r"\b(and|or|not)\b": "write && for and, || for or, and ! for not",
    r"(?<![=!<>])=(?!=)": "write == to compare",
}
_FAULT = re.compile(r"ERROR: <input>:-?\d+:-?\d+: (.*?)(?: \[[A-Z_]+\])?$", re.MULTILINE)
_MIXED_NUMBERS = re.compile(r"applied to '\((?:(?:bool, |list\()?(?:u?int|double|dyn)\)?(?:, )?){2}\)'")
_ABSENT = re.compile(r'No value with name "(.*)" found in Activation')


class Expression:
    """Raises InputError, with no place in its message, for a mistake in `source`."""

    def __init__(self, source: str, names: tuple[str, ...], *, condition: bool) -> None:
        from auditcore._rules.expressions import library

        self.source = " ".join(source.split())
        checker = library.checker(names)
        try:
            parsed = checker.compile(source, disable_check=True).serialize()
        except (RuntimeError, TypeError) as error:
            raise InputError(_syntax_fault(source, str(error))) from None
        try:
            kind = checker.compile(source).return_type()
        except RuntimeError as error:
            # The checker knows CEL's arithmetic, which is stricter than ours.
            if faults := [fault for fault in _FAULT.findall(str(error)) if not _MIXED_NUMBERS.search(fault)]:
                raise InputError(_name_fault(source, faults[0], names)) from None
        else:
            if condition and kind not in (library.BOOL, library.DYN):
                raise InputError(f"expected true or false, but this gives {kind.name().lower()}")
        rewritten, inputs = rewrite(parsed, names, library.ARITHMETIC)
        self.inputs: Mapping[str, Input] = {str(found): found for found in sorted(inputs)}
        """By their spelling, such as "args.amount"."""
        self.reads_past = any(found.path[0] in ("state", "seen") for found in inputs)
        """Whether it needs more than the call itself."""
        self._program = library.runtime().deserialize(rewritten)
        self._error = library.ERROR
        self._lone = self.inputs.get(self.source)

    def names_under(self, root: str) -> set[str | None]:
        """The keys of `root` that it reads. None among them means that it takes `root` whole."""
        paths = (found.path for found in self.inputs.values() if found.path[0] == root)
        return {path[1] if len(path) > 1 else None for path in paths}

    def holds(self, scope: "Scope") -> bool:
        """Raises Unknown for an error, and for anything but a boolean."""
        if type(answer := self._evaluate(scope).value()) is bool:
            return answer
        raise Unknown(f"{self.source} is neither true nor false")

    def value(self, scope: "Scope") -> Any:
        """A lone path gives the value itself, so that a Decimal keeps all its digits."""
        if self._lone and not self._lone.presence and self.source in scope.values:
            return member(scope.roots, self._lone.path)
        return self._evaluate(scope).plain_value()

    def _evaluate(self, scope: "Scope") -> Any:
        try:
            answer = self._program.eval(scope.activation)
        except RuntimeError as error:
            raise Unknown(_explained(str(error), scope)) from None
        if type(answer.value()) is not bool and answer.type() == self._error:
            raise Unknown(_explained(answer.value(), scope))
        return answer


class Scope:
    """The values of `inputs`, converted once for all the expressions that read them."""

    def __init__(self, inputs: Iterable[tuple[str, Input]], roots: Mapping[str, Any]) -> None:
        self.roots = roots
        self.values: dict[str, Any] = {}
        self.unknown: dict[str, str] = {}
        """Why each of the other inputs has no value."""
        self._activation: Any = None
        for name, (path, presence) in inputs:
            try:
                self.values[name] = _has(roots, path) if presence else _converted(roots, path)
            except Unknown as why:
                self.unknown[name] = str(why)
            except RecursionError:
                self.unknown[name] = "is nested too deeply"

    @property
    def activation(self) -> Any:
        if self._activation is None:
            from auditcore._rules.expressions import library

            self._activation = library.runtime().Activation(self.values)
        return self._activation


def _converted(roots: Mapping[str, Any], path: tuple[str, ...]) -> Any:
    value = plain(member(roots, path))
    return datetime.fromtimestamp(value, UTC) if path == ("now",) else value


def _has(roots: Mapping[str, Any], path: tuple[str, ...]) -> bool:
    holder = member(roots, path[:-1])
    try:
        value = member(holder, path[-1:])
    except Missing:
        return False
    if len(path) == 2 and path[0] == "state" and isinstance(value, Withheld):
        plain(value)  # It raises: state that could not be had is neither present nor absent.
    return True


def _explained(error: str, scope: Scope) -> str:
    if (absent := _ABSENT.search(error)) and absent[1] in scope.unknown:
        return f"{absent[1]} {scope.unknown[absent[1]]}"
    error = re.sub(r"^[A-Z_]+: | \[[A-Z_]+\]$", "", error)
    return error.replace("No matching overloads found : ", "the types do not fit: ")


def _syntax_fault(source: str, error: str) -> str:
    fault = next(iter(_FAULT.findall(error)), "it cannot be read").removeprefix("Syntax error: ")
    code = re.sub(r""""[^"]*"|'[^']*'""", "", source)
    advice = "".join(f"; {text}" for pattern, text in _OPERATOR_ADVICE.items() if re.search(pattern, code))
    return f"not a CEL expression: {fault}{advice}"


def _name_fault(source: str, fault: str, names: tuple[str, ...]) -> str:
    if not (undeclared := re.match(r"undeclared reference to '(\w+)", fault)):
        return fault.replace("found no matching overload for", "the types do not fit:")
    name = undeclared[1]
    is_function = re.search(rf"\b{name}\s*\(", source)
    by_case = {known.lower(): known for known in (_FUNCTIONS if is_function else names)}
    meant = _FROM_PYTHON.get(name) or by_case.get(name.lower())
    advice = f"did you mean {meant!r}?" if meant and meant != name else suggestion(name, by_case.values())
    return f"unknown {'function' if is_function else 'name'} {name!r}; {advice}"
