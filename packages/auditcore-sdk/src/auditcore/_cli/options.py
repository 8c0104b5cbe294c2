"""Arguments that several commands share."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer


class Format(StrEnum):
    TEXT = "text"
    JSON = "json"


Source = Annotated[
    str | None,
    typer.Argument(
        metavar="[SOURCE]", help="A store, a log, a trace file or a folder. Default: the configured store."
    ),
]
Store = Annotated[
    str | None, typer.Argument(metavar="[SOURCE]", help="A store or a log. Default: the configured store.")
]
RunId = Annotated[str | None, typer.Option("--run", metavar="ID", help="Only this run.")]
OutputFormat = Annotated[
    Format, typer.Option("--format", case_sensitive=False, help="The form of the output.")
]
FittedFile = Annotated[
    Path | None, typer.Option("--fitted", metavar="FILE", help="The file that `auditcore fit` wrote.")
]
App = Annotated[
    str | None, typer.Option("--app", metavar="MODULE", help="The module that defines the guarded tools.")
]
