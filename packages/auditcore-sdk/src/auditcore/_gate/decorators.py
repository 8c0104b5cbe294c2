"""`reads` and `writes`. The gate lives inside the decorated function, where no framework can skip it."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from types import MethodType
from typing import Any, TypeVar

from auditcore._gate.declare.signatures import Signature, signature_of, takes
from auditcore._gate.declare.tools import Read, Unmarked, Write, tool_of
from auditcore._gate.entry import gated
from auditcore._inputs.templates import Namer, Template, ToolCall
from auditcore._model.errors import InputError, suggestion, warn
from auditcore._model.records import Action, Policy

F = TypeVar("F", bound=Callable[..., Any])
ExceptionTypes = type[BaseException] | Sequence[type[BaseException]]


def reads(
    resource: str | Namer,
    *,
    name: str | None = None,
    volatile: bool = True,
    ignore: str | Sequence[str] = (),
    untrusted: bool = False,
    same_thread: bool = False,
    injected: str | Sequence[str] = (),
) -> Callable[[F], F]:
    """Mark a function with no side effects. What it returns becomes the snapshot of `resource`.

    `ignore` lists paths, such as a timestamp's, to leave out of comparisons. `volatile` and `untrusted`
    inform the lints. `injected` names parameters that are not data, such as a connection. With
    `same_thread` the second read runs on the caller's thread, in its transaction, and cannot time out.
    """
    template = _resource(resource)

    def decorate(function: F) -> F:
        read = Read(
            name=name or _default_name(function),
            function=function,
            signature=_signature(function, injected, [template]),
            resource=template,
            volatile=volatile,
            untrusted=untrusted,
            same_thread=same_thread,
            ignore=_several(ignore),
        )
        if hasattr(function, "cache_info"):
            warn(f"{read.name} is cached, so the gate's second read cannot see a change: remove the cache.")
        return gated(function, read)

    return decorate


def writes(
    resource: str | Namer,
    *,
    name: str | None = None,
    relies_on: Mapping[str, str | Namer] | Namer | None = None,
    checks: Mapping[str, Callable[..., Any]] | None = None,
    policy: Policy | None = None,
    key: str | Namer | None = None,
    cost: str | None = None,
    scope: str | Sequence[str] | None = None,
    review: bool | Callable[[Action], Any] = False,
    review_ttl: float | None = None,
    no_effect: ExceptionTypes | Callable[[Any], Any] = (),
    lookup: Callable[[Action], Any] | None = None,
    undo: Callable[..., Any] | None = None,
    still_holds: Policy | None = None,
    shadow: bool | None = None,
    if_withheld: Callable[[Action], Any] | None = None,
    injected: str | Sequence[str] = (),
) -> Callable[[F], F]:
    """Mark a function with effects on `resource`. It runs at most once, and only while it still holds.

    A refused call raises ActionBlocked, ReviewRequired or ActionInDoubt. docs/gate.md describes each option.
    """
    if not isinstance(relies_on or {}, Mapping) and not callable(relies_on):
        raise InputError('relies_on maps a name to a resource, as in {"budget": "budget:{team}"}')
    template, business_key = _resource(resource), None if key is None else Template(key)
    relied = {} if callable(relies_on) else {name: Template(text) for name, text in (relies_on or {}).items()}
    checked = {label: _check(label, function) for label, function in (checks or {}).items()}
    if checked and not policy:
        raise InputError("checks need a policy to judge them")
    if clash := relied.keys() & checked.keys():
        raise InputError(f"{min(clash)!r} is named in both relies_on and checks")
    _require_arity("policy(state, action)", policy, 2)
    _require_arity("still_holds(state, action)", still_holds, 2)
    _require_arity("review(action)", None if isinstance(review, bool) else review, 1)
    _require_arity("relies_on(call)", relies_on if callable(relies_on) else None, 1)
    _require_arity("if_withheld(action)", if_withheld, 1)
    _require_arity("lookup(action)", lookup, 1)
    _require_arity("undo(action, result)", undo, 1, 2)
    templates = [template, *relied.values(), *([business_key] if business_key else [])]
    if cost:
        templates.append(Template(f"{{{cost}}}"))

    def decorate(function: F) -> F:
        write = Write(
            name=name or _default_name(function),
            function=function,
            signature=_signature(function, injected, templates),
            resource=template,
            relies_on=relies_on if callable(relies_on) else relied,
            checks=checked,
            policy=policy,
            key=business_key,
            cost=cost,
            scope=None if scope is None else _several(scope),
            review=review,
            review_ttl=review_ttl,
            no_effect=_no_effect_rule(no_effect),
            lookup=lookup,
            undo=undo,
            still_holds=still_holds,
            shadow=shadow,
            if_withheld=if_withheld,
        )
        if hasattr(function, "retry_with"):  # tenacity's mark
            warn(f"{write.name} retries inside the gate and can act twice: put @retry above @writes.")
        return gated(function, write)

    return decorate


def by_rules(name: str, rules: str | None = None) -> Callable[[F], F]:
    """For `guard`, in place of `reads` or `writes`: each call is gated as the rule file then says.

    `rules` is what `rule_file` gave. It serves where no run is open, as when a review is executed.
    """

    def decorate(function: F) -> F:
        signature = _signature(function, (), [])
        return gated(
            function,
            Unmarked(
                name=name,
                function=function,
                signature=signature,
                resource=Template("{any}"),
                rules_file=rules,
            ),
        )

    return decorate


def _resource(resource: str | Namer) -> Template:
    """A decorator without its parentheses is handed the tool itself, which must not pass for a resource."""
    if inspect.isfunction(resource) and resource.__name__ != "<lambda>":
        parameters = [str(parameter) for parameter in signature_of(resource).parameters.values()]
        if not any(text.partition(":")[0] == "call" or ToolCall.__name__ in text for text in parameters[:1]):
            raise InputError(
                'expected a template such as "order:{order_id}", or a function of one parameter, `call`, '
                f"not {resource!r}"
            )
    return Template(resource)


def _default_name(function: Callable[..., Any]) -> str:
    """Keys are per tool, so the bodies of two tool classes must not both be called `_run`."""
    *owners, name = getattr(function, "__qualname__", repr(function)).split(".")
    return (
        owners[-1]
        if owners and name in ("_run", "_arun", "__call__")
        else getattr(function, "__name__", name)
    )


def _several(names: str | Sequence[str]) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(names)


def _check(label: str, function: object) -> Read:
    for candidate in (function, *(getattr(function, name, None) for name in ("func", "coroutine"))):
        if isinstance(read := tool_of(candidate), Read):
            if not inspect.ismethod(candidate):
                return read
            method = MethodType(read.function, candidate.__self__)
            return replace(read, function=method, signature=Signature(method))
    raise InputError(f"the check {label!r} must be a function decorated with `reads`")


def _no_effect_rule(rule: Any) -> Any:
    kinds = (rule,) if isinstance(rule, type) else rule
    if callable(kinds):
        _require_arity("no_effect(result_or_exception)", kinds, 1)
        return kinds
    if isinstance(kinds, str) or not all(isinstance(k, type) and issubclass(k, BaseException) for k in kinds):
        raise InputError("no_effect takes exception types, or a predicate on the result or exception")
    return tuple(kinds)


def _require_arity(form: str, function: object, *counts: int) -> None:
    if function is not None and not any(takes(function, count) for count in counts):
        raise InputError(f"expected a function {form}, not {function!r}")


def _signature(
    function: Callable[..., Any], injected: str | Sequence[str], templates: list[Template]
) -> Signature:
    if not inspect.isroutine(function) or isinstance(function, staticmethod | classmethod):
        raise InputError(
            f"reads and writes go on a plain function, not on a {type(function).__name__}: "
            "put the other decorator outermost, or use your adapter's `guard`"
        )
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise InputError(
            f"{function.__name__} is a generator, whose body would run after the gate had closed"
        )
    if inspect.isasyncgenfunction(inspect.unwrap(function)) and not inspect.iscoroutinefunction(function):
        raise InputError(f"{function.__name__} is an async generator: collect its items in an async function")
    if tool_of(function):
        raise InputError(f"{function.__name__} is already marked with reads or writes")
    signature = Signature(function, _several(injected))
    for template in templates:
        _require_arity("resource(call) or key(call)", template.function, 1)
        known = {*signature.names, *signature.injected_names}
        for unknown in [] if signature.takes_any_name else sorted(template.names - known):
            raise InputError(
                f"{function.__name__}: {template.text!r} names {unknown!r}, which is no argument of it; "
                + suggestion(unknown, known)
            )
    return signature
