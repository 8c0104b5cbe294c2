"""The report's components, for a host that serves pages of its own."""

from collections.abc import Callable
from importlib.resources import files
from typing import Literal

from auditcore._model.guarded import GuardedCall
from auditcore._model.trace import Trace


def page_asset(name: Literal["page.css", "page.js"]) -> str:
    """The report's stylesheet or its script, to serve as a file."""
    return files("auditcore._report").joinpath("html", name).read_text("utf-8")


def run_html(trace: Trace, *, page_of: Callable[[GuardedCall], str] | None = None) -> str:
    """One run's findings, graph and actions, as one element with all text escaped. The run may be open.

    It needs both files of `page_asset`, and no inline script or style. Put a newer one in its place at
    any time: the script keeps what the reader had chosen, opened and focused.

    `page_of` takes a step's `guard`, and gives the address of your page where a person decides or settles
    that call. Findings then link there, and give no terminal commands for it.
    """
    from auditcore._report.html.pages import run_view

    return run_view(trace, page_of)
