"""`review`, `resolve`, `undo` and `sweep`."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from typing import Annotated, Any

import typer

from auditcore._cli.options import App, Format, OutputFormat
from auditcore._model.errors import AuditError, InputError, Refusal, describe
from auditcore._model.words import word

commands = typer.Typer()
review_commands = typer.Typer(
    help="List and decide the actions that wait for a person.", no_args_is_help=True
)
commands.add_typer(review_commands, name="review")

ReviewId = Annotated[str, typer.Argument(metavar="REVIEW")]
ActionId = Annotated[str, typer.Argument(metavar="ACTION")]
By = Annotated[str | None, typer.Option(metavar="NAME", help="Who decides. Default: the login name.")]
Reason = Annotated[str | None, typer.Option(metavar="TEXT", help="Why.")]


@contextmanager
def _users_code(app: str | None, *, needs_store: bool = True) -> Iterator[None]:
    """Import the app, whose `configure` may name the store. What it prints must not mix with results."""
    from auditcore._inputs.importing import import_object
    from auditcore._log.opening import existing_log
    from auditcore._report.text import printable

    try:
        with redirect_stdout(sys.stderr):
            _kept_alive = import_object(app) if app else None
            if needs_store:
                existing_log()
            yield
    except Exception as error:
        if isinstance(error, AuditError) and not isinstance(error, Refusal):
            raise
        typer.echo(printable(str(error) if isinstance(error, Refusal) else describe(error)), err=True)
        raise typer.Exit(1) from error


def _show(output: Format, document: Any, text: str) -> None:
    from auditcore._report.text import json_text

    print(json_text(document) if output is Format.JSON else text)


def _show_review(output: Format, review: Any, **more: Any) -> None:
    from auditcore._report.operations.reviews import reviews_text
    from auditcore._report.text import inline

    extra = "".join(f"\n  {name}:   {inline(value)}" for name, value in more.items())
    _show(output, {"review": review, **more}, reviews_text([review]) + extra)


@review_commands.command("list")
def list_reviews(
    app: App = None,
    closed: Annotated[bool, typer.Option("--all", help="Closed reviews too.")] = False,
    conversation: Annotated[str | None, typer.Option(metavar="ID", help="Only this conversation.")] = None,
    output: OutputFormat = Format.TEXT,
) -> None:
    """Show what each action relied on and, with --app, what is true now."""
    from auditcore._gate.recovery.reviews import reviews
    from auditcore._report.operations.reviews import reviews_text

    with _users_code(app):
        found = reviews(closed=closed, live=app is not None, conversation=conversation)
    _show(output, {"reviews": found}, reviews_text(found))


@review_commands.command()
def approve(
    review_id: ReviewId,
    by: By = None,
    reason: Reason = None,
    expires_in: Annotated[
        float | None, typer.Option(metavar="SECONDS", min=0, help="Unused by then, it lapses.")
    ] = None,
    role: Annotated[
        str | None, typer.Option(metavar="NAME", help="Your role, if a rule asks for one.")
    ] = None,
    arguments: Annotated[
        str | None, typer.Option(metavar="JSON", help="""New values by name, as in '{"amount": 80}'.""")
    ] = None,
    execute: Annotated[bool, typer.Option("--execute", help="Run the action now. Needs --app.")] = False,
    app: App = None,
    output: OutputFormat = Format.TEXT,
) -> None:
    """Let one action run, once, if its policy still allows it."""
    from auditcore._gate.recovery import execute as execution
    from auditcore._gate.recovery import reviews
    from auditcore._model.display import json_or_text

    changes = json_or_text(arguments)
    if arguments is not None and not isinstance(changes, dict):
        raise InputError("""--arguments takes a JSON object, such as '{"amount": 80}'""")
    if execute and not app:
        raise InputError("--execute needs --app MODULE, to find the tool")
    with _users_code(app):
        if changes or not (execute and reviews.review(review_id).state == "approved"):
            reviews.approve(
                review_id, by=by, reason=reason, expires_in=expires_in, role=role, arguments=changes
            )
        runs = execute and not reviews.review(review_id).awaits
        more = {"result": execution.execute(review_id)} if runs else {}
    _show_review(output, reviews.review(review_id), **more)


@review_commands.command()
def reject(
    review_id: ReviewId,
    by: By = None,
    reason: Reason = None,
    app: App = None,
    output: OutputFormat = Format.TEXT,
) -> None:
    """Refuse an action. The model is told the reason."""
    from auditcore._gate.recovery import reviews

    with _users_code(app):
        review = reviews.reject(review_id, by=by, reason=reason)
    _show_review(output, review)


@review_commands.command()
def withdraw(
    review_id: ReviewId,
    by: By = None,
    reason: Reason = None,
    app: App = None,
    output: OutputFormat = Format.TEXT,
) -> None:
    """Close a review whose action is no longer wanted."""
    from auditcore._gate.recovery import reviews

    with _users_code(app):
        review = reviews.withdraw(review_id, by=by, reason=reason)
    _show_review(output, review)


@review_commands.command()
def work(app: App = None) -> None:
    """Run each action as soon as it is approved. Ctrl-C or SIGTERM lets those that run end first."""
    import logging
    import signal
    import threading

    from auditcore._gate.recovery.worker import execute_approved
    from auditcore._model.threads import in_thread
    from auditcore._report.text import printable

    class Lines(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            typer.echo(printable(record.getMessage()), err=True)

    if not app:
        raise InputError("review work needs --app MODULE, to find the tools")
    stop, logger = threading.Event(), logging.getLogger("auditcore.worker")
    with _users_code(app, needs_store=False):
        logger.handlers, logger.propagate = [Lines()], False
        logger.setLevel(logging.INFO)
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        working = in_thread(lambda: execute_approved(stop))
        try:
            logger.info("waiting for approvals")
            working.result()
        except KeyboardInterrupt:
            stop.set()
            working.result()


@commands.command()
def resolve(
    action_id: ActionId,
    happened: Annotated[bool, typer.Option("--happened", help="It took effect.")] = False,
    not_happened: Annotated[
        bool, typer.Option("--not-happened", help="It did not. Its key is free again.")
    ] = False,
    undone: Annotated[bool, typer.Option("--undone", help="It was undone by hand.")] = False,
    not_undone: Annotated[bool, typer.Option("--not-undone", help="An undo in doubt did nothing.")] = False,
    result: Annotated[
        str | None, typer.Option(metavar="JSON", help="What a repeat returns: JSON, or text.")
    ] = None,
    by: By = None,
    reason: Reason = None,
    app: App = None,
    output: OutputFormat = Format.TEXT,
) -> None:
    """Settle an action in doubt, or correct an outcome. With only --app, its lookup is asked."""
    from auditcore._gate.recovery import resolve as doubts
    from auditcore._model.display import json_or_text

    flags: dict[doubts.Finding, bool]
    flags = {"happened": happened, "not_happened": not_happened, "undone": undone, "not_undone": not_undone}
    chosen = [outcome for outcome, given in flags.items() if given]
    if len(chosen) > 1 or not (chosen or app):
        raise InputError("give one of --happened, --not-happened, --undone and --not-undone, or --app")
    with _users_code(app):
        state = doubts.resolve(
            action_id, next(iter(chosen), None), result=json_or_text(result), by=by, reason=reason
        )
    _show(output, {"action_id": action_id, "state": state}, f"The action is now {word(state)}.")


@commands.command()
def undo(
    action_id: ActionId,
    app: App = None,
    by: By = None,
    reason: Reason = None,
    output: OutputFormat = Format.TEXT,
) -> None:
    """Undo one action, by its tool's undo function. Exits 1 if that fails or needs a person."""
    from auditcore._gate.recovery import undo as recovery

    with _users_code(app):
        now = recovery.undo(action_id, by=by, reason=reason)
    text = "The action was undone." if now else "The action had already been undone."
    _show(output, {"action_id": action_id, "state": "undone", "already": not now}, text)


@commands.command()
def sweep(
    app: App = None,
    since: Annotated[str, typer.Option(metavar="TIME", help="7d, a date or ISO 8601.")] = "7d",
    apply: Annotated[bool, typer.Option("--apply", help="Undo those that no longer hold.")] = False,
    by: By = None,
    output: OutputFormat = Format.TEXT,
) -> None:
    """List recent actions that fail their still_holds. Exits 1 if any is left standing."""
    from auditcore._gate.recovery import sweep as sweeping
    from auditcore._report.operations.reviews import sweep_text

    if not app:
        raise InputError("sweep needs --app MODULE, to read again what the actions relied on")
    with _users_code(app):
        found = sweeping.sweep(since=since, apply=apply, by=by)
    _show(output, {"actions": found}, sweep_text(found))
    raise typer.Exit(1 if any(swept.status != "undone" for swept in found) else 0)
