"""`key`, `checkpoint`, `verify`, `repair` and `upgrade`."""

from pathlib import Path
from typing import Annotated

import typer

from auditcore._cli.options import Format, OutputFormat, Store

commands = typer.Typer()


@commands.command()
def key(
    create: Annotated[
        bool, typer.Option("--create", help="Make the key and the secret if they are missing.")
    ] = False,
    output: OutputFormat = Format.TEXT,
) -> None:
    """Print the public key (PEM) that this machine signs with."""
    from auditcore._log.signing.keys import local_signer, public_pem
    from auditcore._report.text import json_text

    signer = local_signer(create=create)
    pem = public_pem(signer.public)
    print(json_text({"id": signer.id, "public_key": pem}) if output is Format.JSON else pem.strip())


@commands.command()
def checkpoint(
    source: Store = None,
    extends: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="An earlier checkpoint. Add proof that this extends it."),
    ] = None,
    output: OutputFormat = Format.JSON,
) -> None:
    """Print a signed checkpoint. Kept elsewhere, it exposes a cut tail."""
    from auditcore._log.integrity import checkpoints
    from auditcore._report.operations.verification import verification_text
    from auditcore._report.text import json_text

    result, statement = checkpoints.checkpoint(source, extends)
    if statement is None:
        typer.echo(verification_text(result), err=True)
        raise typer.Exit(1)
    print(json_text(statement))


@commands.command()
def verify(
    source: Annotated[
        str | None,
        typer.Argument(
            metavar="[SOURCE]", help="A store, log, bundle or checkpoint. Default: the configured store."
        ),
    ] = None,
    key: Annotated[
        list[Path] | None, typer.Option(metavar="PEM", help="A public key or a trust file. May be repeated.")
    ] = None,
    checkpoint: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A checkpoint that it must reach.")
    ] = None,
    output: OutputFormat = Format.TEXT,
) -> None:
    """Check every signature and digest. Exits 1 and names the first bad event."""
    from auditcore._log.bundles.check import verify_source
    from auditcore._report.operations.verification import verification_json, verification_text

    result = verify_source(source, keys=key or (), checkpoint=checkpoint)
    print(verification_json(result) if output is Format.JSON else verification_text(result))
    raise typer.Exit(0 if result.ok else 1)


@commands.command()
def repair(source: Store = None) -> None:
    """Mend a log's torn last line, or a store's indexes. The repair is itself recorded."""
    from auditcore._log.integrity import repair as upkeep

    print(upkeep.repair(source))


@commands.command()
def upgrade(source: Store = None, output: OutputFormat = Format.TEXT) -> None:
    """Give a store today's format. Older releases cannot use it afterwards."""
    from auditcore._log.integrity import repair as upkeep
    from auditcore._report.operations.verification import upgrade_text
    from auditcore._report.text import json_text

    done = upkeep.upgrade(source)
    print(json_text(done) if output is Format.JSON else upgrade_text(done))
