"""`auditcore learn`."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from auditcore._cli.filters import filtered
from auditcore._cli.options import Source
from auditcore._inputs.filters import RunFilter
from auditcore._model.errors import InputError
from auditcore._report.text import plural, printable

if TYPE_CHECKING:
    from auditcore._learn.drafting import Draft

commands = typer.Typer()


@commands.command()
@filtered
def learn(
    source: Source = None,
    out: Annotated[Path, typer.Option(metavar="FILE", help="The file to write.")] = Path("auditcore.yaml"),
    force: Annotated[bool, typer.Option("--force", help="Overwrite the file if it exists.")] = False,
    min_conversations: Annotated[
        int, typer.Option(metavar="N", min=3, help="In how many conversations a rule must have held.")
    ] = 10,
    *,
    where: RunFilter,
) -> None:
    """Draft a rule file from recorded runs, for a person to review.

    Each tool starts in shadow mode, and each rule only warns.
    """
    from auditcore._ingest.sources import load_traces
    from auditcore._inputs.files import write_file
    from auditcore._learn.drafting import draft
    from auditcore._learn.text import as_yaml

    def refuse_to_overwrite() -> None:
        if os.path.lexists(out) and not force:
            raise InputError(
                f"{out}: it exists already; choose another --out, or pass --force to overwrite it"
            )

    if out.suffix.lower() not in (".yaml", ".yml"):
        raise InputError(f"--out {out}: the name must end in .yaml or .yml")
    refuse_to_overwrite()
    found = draft(load_traces(source, where=where), min_conversations)
    refuse_to_overwrite()  # Learning takes a while.
    write_file(out, as_yaml(found))
    print(printable(_summary(found, out, min_conversations), multiline=True))


def _summary(found: "Draft", out: Path, least: int) -> str:
    reads, writes = len(found.that("read")), len(found.that("write"))
    lines = [
        f"Drafted {out} from {plural(found.runs, 'run')}: "
        f"{plural(reads, 'read')}, {plural(writes, 'write')} and {plural(len(found.rules), 'rule')}."
    ]
    for rule in found.rules:
        evidence = found.evidence[rule["name"], None]
        lines.append(f"  {rule['name']} (held in {len(evidence.held):,} of {evidence.successes:,} calls)")
    if not writes:
        lines.append(
            "Rules are about writes, and no tool is known to write. Name any in the `writes` setting."
        )
    elif not found.rules:
        lines.append(f"No rule held in {least} conversations or more. Record more runs that write.")
    if unsure := found.that(None):
        lines.append(f"Left out, since they may read or write: {', '.join(tool.name for tool in unsure)}.")
        lines.append("To have them drafted, name them in the `reads` or `writes` setting, and learn again.")
    return "\n".join([*lines, "It refuses nothing yet. Its first lines say how to review and enforce it."])
