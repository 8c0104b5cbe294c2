"""`pause` and `unpause`."""

from typing import Annotated

import typer

from auditcore._cli.gate import By, Reason

commands = typer.Typer()

Tool = Annotated[str | None, typer.Option(metavar="NAME", help="Only this tool. A glob will do.")]
Resource = Annotated[str | None, typer.Option(metavar="NAME", help="Only writes to it, or that rely on it.")]
Model = Annotated[
    str | None, typer.Option(metavar="NAME", help="Only what this model decides. A glob will do.")
]


@commands.command()
def pause(
    reason: Annotated[str, typer.Option(metavar="TEXT", help="Why. The model is told.")],
    tool: Tool = None,
    resource: Resource = None,
    model: Model = None,
    by: By = None,
) -> None:
    """Hold writes for review, in every worker: all, or a tool's, a resource's or a model's."""
    from auditcore._gate.recovery import pausing

    pausing.pause(reason=reason, tool=tool, resource=resource, model=model, by=by)
    _show_pauses()


@commands.command()
def unpause(
    tool: Tool = None, resource: Resource = None, model: Model = None, by: By = None, reason: Reason = None
) -> None:
    """Lift a pause. What it held stays in the review queue."""
    from auditcore._gate.recovery import pausing

    pausing.unpause(tool=tool, resource=resource, model=model, by=by, reason=reason)
    typer.echo("The pause is lifted.")
    _show_pauses()


def _show_pauses() -> None:
    from auditcore._log.opening import existing_log
    from auditcore._log.reading.pauses import pauses
    from auditcore._report.operations.maintenance import pause_lines

    typer.echo("\n".join(pause_lines(pauses(existing_log()))) or "Nothing else is paused.")
