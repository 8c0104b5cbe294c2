"""A tool as a rule file has it: its decorator's options, or none, with what the file adds."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import MISSING, fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar

from auditcore._capture.scopes import Scope, current, rules_in
from auditcore._gate.declare.identity import essence
from auditcore._gate.declare.signatures import Signature
from auditcore._gate.declare.tools import Read, Ruled, Tool, Unmarked, Write, tool_of
from auditcore._gate.running.answers import as_recorded
from auditcore._inputs.templates import Template, ToolCall
from auditcore._model.errors import AuditError, InputError
from auditcore._model.guarded import Outcome
from auditcore._model.plan import Declaration
from auditcore._model.sameness import fingerprint
from auditcore._model.settings import StrPath, are_resolved, settings
from auditcore._model.threads import in_thread, on_event_loop
from auditcore._model.values import encode

if TYPE_CHECKING:
    from auditcore._rules.ruleset import Rules

_Kind = TypeVar("_Kind", Read, Write)
_OF_A_READ = ("volatile", "untrusted", "same_thread", "ignore")
_OF_A_WRITE = ("key", "cost", "scope", "review_ttl")


def rule_file(path: StrPath) -> str:
    """The file's absolute path. Raises InputError, with the line of each mistake, if it cannot be used."""
    rules_in(file := str(Path(path).expanduser().absolute()))
    return file


def usable_rules(file: str | None) -> "Rules | None":
    """Those of the file, or else of the setting. None if it is broken: the gate says so."""
    with suppress(AuditError):
        return rules_in(file or _configured())
    return None


def declaration(function: object) -> Declaration | None:
    """What `reads`, `writes` or the rule file says about this function, or None if nothing does."""
    if isinstance(tool := tool_of(function), Unmarked):
        tool = in_force(tool, current(), [tool.name]) or _bare_write(tool, None)
    return tool.declaration() if isinstance(tool, Read | Write) else None


def _configured() -> str | None:
    with suppress(AuditError):  # Broken settings are reported by the gate, which then fails closed.
        return (in_thread(settings).result() if on_event_loop() and not are_resolved() else settings()).rules
    return None


def file_for(tool: Tool, scope: Scope | None) -> str | None:
    own = tool.rules_file if isinstance(tool, Unmarked) else None
    return (scope._rules_file or own) if scope else own or _configured()


def rules_for(tool: Tool, scope: Scope | None) -> "Rules | None":
    return rules_in(file_for(tool, scope))


def in_force(tool: Tool, scope: Scope | None, names: Sequence[str]) -> Read | Write | None:
    """If the rules cannot be had, whatever may write becomes a write that cannot be checked."""
    try:
        return under(tool, rules_for(tool, scope), names)
    except InputError as error:
        cause = str(error)
    if isinstance(tool, Read):
        return tool

    def unusable(_: ToolCall) -> NoReturn:
        raise InputError(cause)

    write = tool if isinstance(tool, Write) else _bare_write(tool, None)
    return replace(write, resource=Template(unusable), is_copy=True)


def under(tool: Tool, rules: "Rules | None", names: Sequence[str]) -> Read | Write | None:
    """None for a tool that nothing declares. The file may know it by any of `names`."""
    if rules is None:
        return tool if isinstance(tool, Read | Write) else None
    name = next((n for n in names if rules.tool(n).gated or rules.tool(n).options.reads), names[0])
    copies, key = tool.copies, (rules.digest, name)
    if key not in copies:
        copies = tool.copies = {key: _copy(tool, Ruled(rules, name, tool))}
    return copies[key]


def _copy(tool: Tool, ruled: Ruled) -> Read | Write | None:
    said = ruled.rules.tool(ruled.name)
    options = said.options
    if isinstance(tool, Read) if options.writes else isinstance(tool, Write) and options.reads:
        _disagree(tool, ruled, "whether it reads or writes")
    if isinstance(tool, Read | Write) and set(options.injected or ()) - set(tool.signature.injected_names):
        _disagree(tool, ruled, "injected")
    if isinstance(tool, Write):
        # The file's shadow mode must not switch off a decorator, nor enforce through one what the file adds.
        return replace(tool, ruled=ruled, is_copy=True) if said.shadow else _with_options(tool, ruled)
    if isinstance(tool, Read):
        read = _merged(tool, ruled, {"resource": options.reads}, _OF_A_READ)
    elif options.reads:
        bare = Read(**_shared(tool, ruled), resource=options.reads)
        read = _merged(bare, ruled, {}, _OF_A_READ)
    else:
        return _with_options(_bare_write(tool, ruled), ruled) if said.gated else None
    if said.rules:
        read.guard = _with_options(_bare_write(read, ruled), ruled)
        read.guard.no_effect, read.guard.only_reads = (BaseException,), True
        read.guard.lookup = lambda _: Outcome(False)
    return read


def _shared(tool: Tool, ruled: Ruled | None) -> dict[str, Any]:
    injected = ruled and isinstance(tool, Unmarked) and ruled.rules.tool(ruled.name).options.injected
    signature = Signature(tool.function, injected) if injected else tool.signature
    return {
        "name": tool.name,
        "function": tool.function,
        "signature": signature,
        "ruled": ruled,
        "is_copy": True,
    }


def _bare_write(tool: Tool, ruled: Ruled | None) -> Write:
    """With no resource of its own, only equal calls wait for each other, or for each other's doubts."""

    def own_resource(call: ToolCall) -> str:
        return f"{tool.name}:{fingerprint(encode(essence(dict(call.arguments)))).hex()[:16]}"

    if ruled is None:
        return Write(**_shared(tool, ruled), resource=Template(own_resource))
    said = ruled.rules.tool(ruled.name)
    in_shadow = [said.shadow if rule.shadow is None else rule.shadow for rule in said.rules]
    enforced = any(
        not shadow and rule.otherwise != "warn" for rule, shadow in zip(said.rules, in_shadow, strict=True)
    )
    shadow = None if enforced or (said.options.writes and not said.shadow) else True
    return Write(
        **_shared(tool, ruled), resource=said.options.writes or Template(own_resource), shadow=shadow
    )


def _with_options(write: Write, ruled: Ruled) -> Write:
    from auditcore._rules.contributions import had_effect

    def no_effect(outcome: Any) -> bool:
        result, error = as_recorded(outcome) if isinstance(outcome, BaseException) else (outcome, None)
        effect = had_effect(ruled.rules, ruled.name, result, error)
        if effect is None:
            raise InputError("the rule file's no_effect cannot be judged on it")
        return not effect

    options = ruled.rules.tool(ruled.name).options
    given: dict[str, Any] = {"resource": options.writes, "no_effect": options.no_effect and no_effect}
    merged = _merged(write, ruled, given, _OF_A_WRITE)
    if options.relies_on:
        own = write.relies_on
        if callable(own) or any(
            name in write.checks or own.get(name, t).text != t.text for name, t in options.relies_on.items()
        ):
            _disagree(write, ruled, "relies_on")
        merged.relies_on = {**own, **options.relies_on}
    return merged


def _merged(tool: _Kind, ruled: Ruled, given: dict[str, Any], names: Sequence[str]) -> _Kind:
    options = ruled.rules.tool(ruled.name).options
    given |= {name: tuple(v) if isinstance(v := getattr(options, name), list) else v for name in names}
    defaults = {field.name: field.default for field in fields(tool)}
    changes = {name: value for name, value in given.items() if value is not None}
    for name, value in changes.items():
        own = getattr(tool, name)
        if own != defaults.get(name, MISSING) and getattr(own, "text", own) != getattr(value, "text", value):
            _disagree(tool, ruled, name)
    return replace(tool, **changes, ruled=ruled, is_copy=True)


def _disagree(tool: Tool, ruled: Ruled, option: str) -> NoReturn:
    raise InputError(f"{ruled.rules.source} and the decorator of {tool.name} disagree on {option}")
