"""The public surface as lines of text, one for each promise."""

import dataclasses
import enum
import inspect
from importlib import import_module
from importlib.util import find_spec

import typer.main

from auditcore._cli.app import build

ADAPTERS = ("auditcore_langgraph", "auditcore_crewai", "auditcore_openai_agents")
# The keys beneath these are users' data.
DATA = {
    *("args", "arguments", "result", "labels", "input", "output", "final_output", "node_attrs", "attrs"),
    *("seen", "live", "keys", "before", "after", "execution_reach_by_idx", "by_resource"),
}


def _parameters(name, function):
    try:
        parameters = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    except (TypeError, ValueError):
        return
    for position, parameter in enumerate(parameters):
        if parameter.name.startswith("_"):
            continue
        stars = {parameter.VAR_POSITIONAL: "*", parameter.VAR_KEYWORD: "**"}.get(parameter.kind, "")
        place = "" if stars or parameter.kind is parameter.KEYWORD_ONLY else f"{position}: "
        plain = isinstance(parameter.default, str | int | float | tuple | None)
        default = (
            "" if parameter.default is parameter.empty else f"={parameter.default!r}" if plain else "=..."
        )
        yield f"{name}({place}{stars}{parameter.name}{default})"


def _ours(thing):
    return getattr(thing, "__module__", "").startswith("auditcore")


def _class(name, kind):
    if issubclass(kind, BaseException):
        yield from (f"{name} is a {base.__name__}" for base in kind.__mro__[1:-3])
        return
    members = {member for base in kind.__mro__ if _ours(base) for member in vars(base)}
    if dataclasses.is_dataclass(kind):
        members |= {field.name for field in dataclasses.fields(kind)}
    # What a callback class overrides is its framework's interface, not ours.
    members -= {member for base in kind.__mro__ if not _ours(base) for member in vars(base)}
    for member in sorted(member for member in members if not member.startswith("_")):
        yield f"{name}.{member}"
        if inspect.isroutine(method := getattr(kind, member, None)):
            yield from _parameters(f"{name}.{member}", method)
    if not issubclass(kind, enum.Enum) and name.rpartition(".")[2] not in MADE_BY_US:
        yield from _parameters(name, kind)


MADE_BY_US = {
    *("AnalysisReport", "AuditReport", "Plan", "PreReport", "Review", "Withheld", "Decision"),
    *("Declaration", "Departure", "OpenStep", "Playback", "Run", "Scope"),
}
"""Users receive these, and do not construct them."""


def python_names():
    for module in map(import_module, ("auditcore", "auditcore.adapter", *filter(find_spec, ADAPTERS))):
        for short in module.__all__:
            name, thing = f"{module.__name__}.{short}", getattr(module, short)
            yield name
            if inspect.isclass(thing):
                yield from _class(name, thing)
            elif inspect.isroutine(thing):
                yield from _parameters(name, thing)


def attributes(result):
    """Those of a result's attributes that its class does not show."""
    return (f"auditcore.{type(result).__name__}.{name}" for name in vars(result) if not name.startswith("_"))


def flags(command=None, name="$ auditcore"):
    command = command or typer.main.get_command(build())
    yield name
    for parameter in command.params:
        kind = parameter.type_descriptor.annotation
        choices = list(kind) if isinstance(kind, enum.EnumType) else [""]
        spellings = parameter.opts if parameter.param_type_name == "option" else [f"<{parameter.name}>"]
        for spelling in spellings:
            yield from (f"{name} {spelling} {choice}".strip() for choice in choices)
    for word, inner in getattr(command, "commands", {}).items():
        yield from flags(inner, f"{name} {word}")


def json_fields(name, document):
    if isinstance(document, list):
        for item in document:
            yield from json_fields(f"{name}[]", item)
    elif isinstance(document, dict):
        for key, value in document.items():
            yield f"{name}.{key}"
            if key not in DATA:
                yield from json_fields(f"{name}.{key}", value)
