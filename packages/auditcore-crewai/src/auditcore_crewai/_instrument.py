"""`instrument`."""

from collections.abc import Callable, Mapping
from functools import cache
from os import PathLike
from typing import Any, Literal, TypeVar

from crewai.flow.runtime import Flow
from crewai.llms.base_llm import BaseLLM

from auditcore import InputError
from auditcore.adapter import Options, add_locator, patch, rule_file
from auditcore_crewai._apps import Inputs, is_flow_class, is_project, mark, options_of, require_app
from auditcore_crewai._capture import flows as _flows
from auditcore_crewai._capture import kickoffs as _kickoffs
from auditcore_crewai._capture import models as _models
from auditcore_crewai._capture import muting as _muting
from auditcore_crewai._capture import tasks as _tasks
from auditcore_crewai._capture import tools as _tools
from auditcore_crewai._capture.fallback import fallback_for
from auditcore_crewai._capture.frames import locate
from auditcore_crewai._capture.seams import Function, keep_installed, reinstall
from auditcore_crewai._gate.ruling import prepare
from auditcore_crewai._private import NEEDED
from auditcore_crewai._versions import FRAMEWORK

App = TypeVar("App")
_SEAMS = [seam for part in (_kickoffs, _tasks, _flows, _models, _tools, _muting) for seam in part.SEAMS]


class _Portable(Options):
    """A pickled app may be loaded by a process that has instrumented nothing."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        install()
        vars(self).update(state)


def instrument(
    app: App,
    *,
    labels: Mapping[str, object] | Callable[[Inputs], Mapping[str, object]] | None = None,
    conversation: Callable[[Inputs], object] | None = None,
    undeclared: Literal["allow", "block"] = "allow",
    review: Literal["pause", "queue"] = "pause",
    name: str | None = None,
    rules: str | PathLike[str] | None = None,
    fallback: BaseLLM | str | None = None,
    on_finding: Callable[[Any, Any], object] | None = None,
) -> App:
    """Record every kickoff of a crew, a Flow, an agent, a `@CrewBase` class or a Flow class. Returns `app`.

    `labels` and `conversation` are functions of the kickoff's inputs. `undeclared="block"` refuses tools that
    have neither `reads` nor `writes`. CrewAI cannot pause in a tool call, so either `review` queues it.
    `rules` is a rule file, which gates tools by name; by default, the `rules` setting. Once a rule with
    `else: fallback` refuses a call, the agents' turns in that kickoff go to `fallback`. A Flow takes none.
    `on_finding(finding, run)` is called, in another thread, with each finding as it comes to light.
    """
    require_app(app)
    if not (conversation is None or callable(conversation)):
        raise InputError(f"conversation is a function of the kickoff's inputs, not {conversation!r}")
    options = _Portable(
        labels,
        conversation,
        undeclared,
        review,
        name,
        None if rules is None else rule_file(rules),
        fallback=None if fallback is None else fallback_for(app, fallback),
        on_finding=on_finding,
    )
    install()
    mark(app, merged := Options.over(options, options_of(app)))
    prepare(app)
    if not (isinstance(app, Flow) or is_flow_class(app)):  # A Flow's crews may have fallbacks of their own.
        merged.report_missing_fallback()
    if is_project(app):
        patch(app, "crew", lambda build: _marking(app, build))
    return app


def _marking(project: object, build: Function) -> Function:
    def crew(*args: Any, **kwargs: Any) -> Any:
        made = build(*args, **kwargs)
        mark(made, options_of(args[0] if isinstance(project, type) else project) or Options())
        prepare(made)
        return made

    return crew


def install() -> None:
    _install()
    reinstall()


def check() -> None:
    FRAMEWORK.require([*map(str, _SEAMS), *NEEDED])


@cache
def _install() -> None:
    check()
    keep_installed([*(seam.install for seam in _SEAMS), _models.watch_models])
    add_locator(locate)
