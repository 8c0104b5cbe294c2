"""`status`, `erase`, `prune` and `fleet`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from auditcore._cli.options import Format, OutputFormat

if TYPE_CHECKING:
    from auditcore._log.log import Log
    from auditcore._log.retention.tombstones import Erasure, Order

commands = typer.Typer()
fleet_commands = typer.Typer(help="Set up, add and retire the keys of a fleet.", no_args_is_help=True)
commands.add_typer(fleet_commands, name="fleet")

Database = Annotated[str | None, typer.Argument(metavar="[SOURCE]", help="Default: the configured store.")]
Apply = Annotated[bool, typer.Option("--apply", help="Erase. Without it, only show what would go.")]
By = Annotated[str | None, typer.Option(metavar="NAME", help="Who erases. Default: the login name.")]
Reason = Annotated[str | None, typer.Option(metavar="TEXT", help="Why. It is kept for good, so name nobody.")]
ActionsBefore = Annotated[
    str | None, typer.Option(metavar="TIME", help="Keep actions and decision records from then on.")
]
TrustFile = Annotated[Path | None, typer.Option(metavar="FILE", help="Default: the configured trust file.")]


def _show(output: Format, document: Any, text: str) -> None:
    from auditcore._report.text import json_text

    print(json_text(document) if output is Format.JSON else text)


def _existing(source: str | None) -> "Log":
    from auditcore._log.opening import is_database, open_log
    from auditcore._model.errors import InputError

    if source is not None and not is_database(source):
        raise InputError(f"{source}: not a store. This command works on SQLite and PostgreSQL stores only.")
    return open_log(source)


@commands.command()
def status(
    source: Database = None,
    review_age: Annotated[str, typer.Option(metavar="AGE", help="An open review is old after this.")] = "24h",
    run_age: Annotated[
        str, typer.Option(metavar="AGE", help="A run or an action that is silent for this long is stuck.")
    ] = "1h",
    since: Annotated[
        str, typer.Option(metavar="TIME", help="Ignore incomplete runs and lapsed approvals before then.")
    ] = "7d",
    output: OutputFormat = Format.TEXT,
) -> None:
    """Exit 1 on old reviews, actions in doubt, failed undos and incomplete runs."""
    from auditcore._inputs.times import parse_time
    from auditcore._log.reading.health import health
    from auditcore._report.operations.maintenance import health_document, health_text

    found = health(
        _existing(source),
        reviews_before=parse_time(review_age),
        silent_before=parse_time(run_age),
        since=parse_time(since),
    )
    _show(output, health_document(found), health_text(found))
    raise typer.Exit(1 if found.alerts else 0)


def _order(by: str | None, reason: str | None, apply: bool, actions_before: str | None) -> "Order":
    from auditcore._gate.recovery.resolve import person
    from auditcore._inputs.times import parse_time
    from auditcore._log.retention.tombstones import Order

    return Order(person(by), reason, apply, None if actions_before is None else parse_time(actions_before))


def _show_erasure(output: Format, result: "Erasure") -> None:
    from auditcore._report.operations.maintenance import erasure_document, erasure_text

    _show(output, erasure_document(result), erasure_text(result))


@commands.command()
def erase(
    subject: Annotated[str, typer.Option(metavar="ID", help="The value of the runs' `subject` label.")],
    source: Database = None,
    tenant: Annotated[str | None, typer.Option(metavar="ID", help="Only within this tenant.")] = None,
    include_shared: Annotated[
        bool, typer.Option("--include-shared", help="Also runs that name other subjects as well.")
    ] = False,
    actions_before: ActionsBefore = None,
    apply: Apply = False,
    by: By = None,
    reason: Reason = None,
    output: OutputFormat = Format.TEXT,
) -> None:
    """Delete the content of one subject's runs, under signed tombstones."""
    from auditcore._log.retention import erasure

    order = _order(by, reason, apply, actions_before)
    _show_erasure(
        output, erasure.erase(_existing(source), subject, order, tenant=tenant, shared=include_shared)
    )


@commands.command()
def prune(
    before: Annotated[str, typer.Option(metavar="TIME", help="90d, a date or ISO 8601.")],
    source: Database = None,
    actions_before: ActionsBefore = None,
    apply: Apply = False,
    by: By = None,
    reason: Reason = None,
    output: OutputFormat = Format.TEXT,
) -> None:
    """Delete the content of old runs, under signed tombstones."""
    from auditcore._inputs.times import parse_time
    from auditcore._log.retention import erasure

    order = _order(by, reason, apply, actions_before)
    _show_erasure(output, erasure.prune(_existing(source), parse_time(before), order))


@fleet_commands.command()
def init(
    folder: Annotated[Path, typer.Argument(metavar="FOLDER")], output: OutputFormat = Format.TEXT
) -> None:
    """Make a secret, a trust file, and a key each for workers, approvers and erasers."""
    from auditcore._log import fleet
    from auditcore._report.operations.maintenance import fleet_text

    made = fleet.init(folder)
    _show(output, made, fleet_text(made))


@fleet_commands.command()
def add(
    name: Annotated[str, typer.Argument(metavar="NAME")],
    role: Annotated[
        list[str], typer.Option("--role", metavar="ROLE", help="record, approve or erase. Repeatable.")
    ],
    public_key: Annotated[
        Path | None, typer.Option(metavar="PEM", help="Trust this key, and do not make one.")
    ] = None,
    trust: TrustFile = None,
    output: OutputFormat = Format.TEXT,
) -> None:
    """Add a key to the trust file."""
    from auditcore._log import fleet
    from auditcore._report.operations.maintenance import added_text

    added = fleet.add(trust, name, role, public_key)
    _show(output, added, added_text(added))


@fleet_commands.command()
def retire(
    key: Annotated[str, typer.Argument(metavar="KEY", help="Its name or id.")],
    checkpoint: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Retire it there. Default: the end of the log now.")
    ] = None,
    trust: TrustFile = None,
    output: OutputFormat = Format.TEXT,
) -> None:
    """Retire a key: its earlier events still verify, and later ones do not."""
    from auditcore._log import fleet
    from auditcore._report.operations.maintenance import retirement_text

    retired = fleet.retire(_existing(None), trust, key, checkpoint)
    _show(output, retired, retirement_text(retired))
    raise typer.Exit(1 if retired.disowned else 0)


@fleet_commands.command()
def grant(role: Annotated[str, typer.Argument(metavar="ROLE", help="An existing PostgreSQL role.")]) -> None:
    """Make the PostgreSQL store if need be, and let a role read and append, but change no event."""
    from auditcore._log import fleet
    from auditcore._log.opening import current_log
    from auditcore._report.text import inline

    fleet.grant(current_log(), role)
    print(f"{inline(role)} may now read and append. It cannot update or delete events.")
