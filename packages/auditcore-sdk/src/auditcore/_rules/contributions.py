"""What each message, label and tool call adds to a `History`. Every `History` gets it from here."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from auditcore._model.content import is_text_blocks, returned_data
from auditcore._rules.expressions.compiled import Scope
from auditcore._rules.questions import Precedent
from auditcore._rules.ruleset import After, Rules
from auditcore._rules.tokens import addresses, field_token, text_tokens
from auditcore._rules.values import Unknown, leaves, member, spelling


def parsed(result: Any, attrs: Mapping[str, Any] | None = None) -> Any:
    """A result as rules see it. `attrs` are those of its step."""
    return returned_data(result, attrs)


def answer(result: Any, error: str | None) -> Any:
    """None for an MCP error, which is any exception in the server and may have come after the effect."""
    return None if error is not None and is_text_blocks(result) else result


def said_tokens(said: Any) -> set[str]:
    """What a user's message or a system prompt vouches for. Needed only if `rules.uses_sources`."""
    return {token for text in leaves(said) if isinstance(text, str) for token in text_tokens(text)}


def label_tokens(labels: Mapping[str, str]) -> set[str]:
    return said_tokens(list(labels.values()))


def result_tokens(rules: Rules, tool: str, args: Any, result: Any) -> set[str]:
    """What a successful call vouches for: each whole field and key, unless it echoes an argument.

    `result` has been through `parsed`. Do not ask about a tool whose decorator says `untrusted`.
    """
    if not rules.uses_sources or rules.tool(tool).options.untrusted:
        return set()
    given = [text for text in leaves(args, keys=True) if isinstance(text, str)]
    echoes = {field_token(value) for text in given for value in (text, *addresses(text))}
    return {field_token(text) for text in leaves(result, keys=True) if isinstance(text, str)} - echoes - {""}


def precedents(rules: Rules, tool: str, args: Any) -> list[Precedent]:
    """The questions that this call is an answer to.

    Once it starts they are true for `may_have_run`, until it proves to have had no effect or is undone.
    Once it has succeeded they are true for `succeeded`. They depend on the rules: a `History` that stores
    them must work them out again for earlier calls when the file's `after` tests change.
    """
    found = []
    for test in rules.tool(tool).precedes:
        with suppress(Unknown):
            found.append(precedent(test, args))
    return found


def precedent(test: After, args: Any) -> Precedent:
    same = []
    for name in test.same:
        try:
            value = argument(args, name)
            # 17 and "17" are one customer to most backends, so `not_after` must not tell them apart.
            same.append((name, spelling(value)))
        except (Unknown, RecursionError) as why:
            raise Unknown(f"args.{name} {why}") from None
    return Precedent(test.tools, tuple(same))


def argument(args: Any, name: str) -> Any:
    """An argument by its name, or a field of one, as in `payee.iban`."""
    return args[name] if type(args) is dict and name in args else member(args, name.split("."))


def arguments_key(args: Any) -> str:
    """Equal for the calls of one tool of which `History.results` keeps only the latest."""
    try:
        return spelling(args)
    except (Unknown, RecursionError):
        return repr(args)


def had_effect(rules: Rules, tool: str, result: Any, error: str | None) -> bool | None:
    """Whether a call that ran did anything. None is "in doubt". `error` describes what it raised, if it did.

    A return is an effect, and an exception leaves a doubt, unless the tool's `no_effect` holds.
    """
    if condition := rules.tool(tool).options.no_effect:
        try:
            known = {"result": parsed(answer(result, error)), "error": error}
            if condition.holds(Scope(condition.inputs.items(), known)):
                return False
        except Unknown:
            return None
    return True if error is None else None
