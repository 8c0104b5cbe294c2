"""The options that choose runs, for every command that reads them."""

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any

import typer

from auditcore._inputs.filters import RunFilter
from auditcore._model.errors import InputError


def filtered(command: Callable[..., None]) -> Callable[..., None]:
    """Replace a command's keyword parameter `where: RunFilter` by the options that make one.

    It goes beneath `@commands.command()`.
    """
    options = inspect.signature(_where).parameters
    own = [p for p in inspect.signature(command).parameters.values() if p.name != "where"]

    @functools.wraps(command)
    def with_options(**given: Any) -> None:
        where = _where(**{name: given.pop(name) for name in options})
        command(where=where, **given)

    with_options.__signature__ = inspect.Signature([*own, *options.values()])  # type: ignore[attr-defined]
    with_options.__annotations__ = {p.name: p.annotation for p in (*own, *options.values())}
    return with_options


def _option(metavar: str, description: str) -> Any:
    return typer.Option(metavar=metavar, help=description)


def _where(
    *,
    label: Annotated[
        list[str] | None, _option("NAME=VALUE", "Only runs with this label. Repeatable.")
    ] = None,
    conversation: Annotated[str | None, _option("ID", "Only runs of this conversation.")] = None,
    tool: Annotated[str | None, _option("NAME", "Only runs that called this tool.")] = None,
    rule: Annotated[str | None, _option("NAME", "Only runs in which a call did not pass this rule.")] = None,
    resource: Annotated[str | None, _option("ID", "Only runs that read or wrote this resource.")] = None,
    status: Annotated[
        str | None, _option("NAME", "Only runs that passed, failed, or have this status or a step with it.")
    ] = None,
    since: Annotated[str | None, _option("TIME", "Only runs from then on: 7d, a date or ISO 8601.")] = None,
    until: Annotated[str | None, _option("TIME", "Only runs up to then. A date includes its day.")] = None,
    limit: Annotated[int | None, _option("N", "Only the first N runs that match.")] = None,
    last: Annotated[int | None, _option("N", "Only the last N runs that match.")] = None,
    after: Annotated[str | None, _option("ID", "Go on after this run, the last of the page before.")] = None,
) -> RunFilter:
    if rule and rule.lower().endswith((".yaml", ".yml")):  # No run would match, and `check` would pass.
        raise InputError(f"--rule takes the name of one rule. For a rule file, write --rules {rule}")
    return RunFilter.parse(
        labels=_labels(label or []),
        conversation=conversation,
        tool=tool,
        rule=rule,
        resource=resource,
        status=status,
        since=since,
        until=until,
        limit=limit,
        last=last,
        after=after,
    )


def _labels(pairs: list[str]) -> dict[str, str]:
    labels: dict[str, str] = {}
    for pair in pairs:
        name, equals, value = (part.strip() for part in pair.partition("="))
        if not (name and equals):
            raise InputError(f"--label {pair}: expected NAME=VALUE, such as subject=customer-17")
        if labels.setdefault(name, value) != value:
            raise InputError(f"--label {name} is given two values, and a run has only one")
    return labels
