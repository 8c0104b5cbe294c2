"""The table of commands, and the one place where errors become exit codes."""

import gc
import io
import re
import sys
import warnings
from importlib import import_module
from importlib.metadata import entry_points

import typer

from auditcore._cli.tasks import ByTask
from auditcore._model.errors import AuditError, AuditWarning, InputError
from auditcore._report.text import printable

# Each module has a `commands` group, and imports what a command needs inside that command.
_MODULES = (
    "runs",
    "rank",
    "compare",
    "learn",
    "check",
    "fit",
    "report",
    "export",
    "lint",
    "regress",
    "gate",
    "pause",
    "log",
    "operations",
)
# Commands that other packages add, through the entry points `auditcore.commands`.
_ELSEWHERE = {"serve": "auditcore-console", "mcp": "auditcore-mcp"}


def build() -> typer.Typer:
    app = typer.Typer(
        name="auditcore",
        cls=ByTask,
        help="Record what an agent relied on; lint, gate, explain and diff what it does.\n\n"
        "Exit 0: fine. 1: a finding that fails the check. 2: unusable input.",
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
    )
    app.callback()(_options)
    for name in _MODULES:
        app.add_typer(import_module(f"auditcore._cli.{name}").commands)
    added = entry_points(group="auditcore.commands")
    for point in added:
        app.add_typer(point.load())
    for name in sorted(_ELSEWHERE.keys() - added.names):
        _add_missing(app, name, _ELSEWHERE[name])
    return app


def _add_missing(app: typer.Typer, name: str, package: str) -> None:
    anything = {"allow_extra_args": True, "ignore_unknown_options": True}

    @app.command(name, help=f"Needs {package}.", context_settings=anything, add_help_option=False)
    def missing() -> None:
        raise InputError(f"`auditcore {name}` is in another package: pip install {package}")


def _print_version(wanted: bool) -> None:
    if wanted:
        from auditcore._model.version import __version__

        print(f"auditcore {__version__}")
        raise typer.Exit


def _options(
    version: bool = typer.Option(False, "--version", callback=_print_version, help="Print the version."),
) -> None:
    pass


def main(arguments: list[str] | None = None) -> None:
    """Run one command. It always ends in SystemExit."""
    gc.set_threshold(100_000)  # On a long run, frequent passes find no cycles and take a third of the time.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    with warnings.catch_warnings():
        warnings.simplefilter("default", AuditWarning)
        warnings.showwarning = lambda message, *_: _complain(f"warning: {message}")
        try:
            build()(arguments, prog_name="auditcore")
        except AuditError as error:
            _complain(str(error))
            sys.exit(2)


def _complain(message: str) -> None:
    message = re.sub(r"(://[^:/\s]*:)\S*@", r"\1***@", message)
    print(f"auditcore: {printable(message, multiline=True)}", file=sys.stderr)
