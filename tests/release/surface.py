"""The public surface as lines of text, one for each promise."""

import dataclasses
import enum
import inspect
import re
import sys
from importlib import import_module
from importlib.util import find_spec

import typer.main

import auditcore
from auditcore._cli.app import build

ADAPTERS = ("auditcore_langgraph", "auditcore_crewai", "auditcore_openai_agents")
# The keys beneath these are users' data.
DATA = {
    *("args", "arguments", "result", "labels", "input", "output", "final_output", "node_attrs", "attrs"),
    *("edited_arguments", "schema"),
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


def _class(name, kind, made_by_us=False):
    if issubclass(kind, BaseException):
        yield from (f"{name} is a {base.__name__}" for base in kind.__mro__[1:-3])
        yield from (f"{name}.{member}" for member in vars(kind("message")))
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
    if not (made_by_us or issubclass(kind, enum.Enum) or kind.__name__ in MADE_BY_US):
        yield from _parameters(name, kind)


MADE_BY_US = {
    *("AnalysisReport", "AuditReport", "Plan", "PreReport", "Review", "Withheld", "Decision"),
    *("Declaration", "Departure", "OpenStep", "Playback", "Run", "Scope"),
    *("ActionStanding", "Attention", "Figure", "Health", "Overview", "Page", "Period", "RunSummary"),
}
"""Users receive these, and do not construct them."""


def python_names():
    exported = {}
    for module in map(import_module, ("auditcore", "auditcore.adapter", *filter(find_spec, ADAPTERS))):
        exported |= {f"{module.__name__}.{short}": getattr(module, short) for short in module.__all__}
        if hasattr(module, "_invoke"):  # `auditcore run` calls it so, whichever release the adapter is from.
            inspect.signature(module._invoke).bind("app", "input")
            yield f"{module.__name__}._invoke"
    for name, thing in exported.items():
        yield name
        if inspect.isclass(thing):
            yield from _class(name, thing)
        elif inspect.isroutine(thing):
            yield from _parameters(name, thing)
    yield from _received(exported)


def _received(exported):
    """The members of unexported types that users are handed. Each is named by the way to it."""
    known = set(filter(inspect.isclass, exported.values()))
    things = [(name, thing, ()) for name, thing in exported.items()]
    for name, thing, way in things:
        for member, kind in _handed_out(thing):
            if kind not in known and kind not in way:
                things.append((f"{name}{member}", kind, (*way, kind)))
                yield from _class(f"{name}{member}", kind, made_by_us=True)


def _handed_out(thing):
    """Our classes that a function returns, or that a class's public members hold or return."""
    if inspect.isroutine(thing):
        yield from (("()", kind) for kind in _named(thing.__annotations__.get("return"), thing))
    for base in filter(_ours, thing.__mro__ if inspect.isclass(thing) else ()):
        hints = dict(inspect.get_annotations(base))
        for member, value in vars(base).items():
            function = getattr(value, "fget", None) or getattr(value, "func", value)
            if inspect.isfunction(function):
                hints[member] = function.__annotations__.get("return")
        for member, hint in hints.items():
            if not member.startswith("_"):
                yield from ((f".{member}", kind) for kind in _named(hint, base))


def _named(hint, owner):
    hint = getattr(hint, "__forward_arg__", hint)
    if isinstance(hint, str):
        scope = vars(sys.modules[owner.__module__])
        parts = [scope[word] for word in re.findall(r"\w+", hint) if word in scope]
    else:
        parts = [part for part in getattr(hint, "__args__", ()) if not isinstance(part, str)]
    if inspect.isclass(hint) and _ours(hint) and not issubclass(hint, BaseException):
        yield hint
    for part in parts:
        yield from _named(part, owner)


def attributes(result):
    """Those of a result's attributes that its class does not show, and the members of their types."""
    for member, value in vars(result).items():
        if not member.startswith("_"):
            yield (name := f"auditcore.{type(result).__name__}.{member}")
            hint = re.search(rf"self\.{member}: (.+?) =", inspect.getsource(type(result).__init__))
            for kind in {*_named(hint and hint[1], type(result).__init__), *_named(type(value), None)}:
                if kind.__name__ not in auditcore.__all__:
                    yield from _class(name, kind, made_by_us=True)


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
