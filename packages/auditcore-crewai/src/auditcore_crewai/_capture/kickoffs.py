"""A kickoff is a run. Inside another run, it is a node of that one."""

import os
from typing import Any

from crewai import Agent, Crew
from crewai.flow.async_feedback import HumanFeedbackPending
from crewai.flow.runtime import Flow

from auditcore import Step
from auditcore.adapter import OpenStep, Options, Run, current, warn
from auditcore_crewai._apps import Inputs, app_name, mark, options_of, plain
from auditcore_crewai._capture.frames import Frame, here
from auditcore_crewai._capture.player import player
from auditcore_crewai._capture.seams import Function, Seam, framed, lost, reinstall
from auditcore_crewai._gate.ruling import report_after_run


class Kickoff(Frame):
    scope: Run

    def __init__(self, outer: Frame | None, app: Any, run: Run, site: str | None) -> None:
        super().__init__(outer, run, site)
        self.app = app
        self.place = app_name(app) if outer else None
        options = options_of(app) or Options()
        self.block_undeclared |= options.undeclared == "block"
        self.rules, self.fallback = options.rules or self.rules, options.fallback or self.fallback
        self.has_asked = False
        """A task has begun. Later ones were written before it, and are no answer from the user."""
        self.finished: dict[object, OpenStep | Step] = {}
        """The latest step of each task, or of each event of a Flow, in the order in which they finished."""

    def note(self, key: object, step: OpenStep | Step) -> None:
        self.finished.pop(key, None)
        self.finished[key] = step

    def leave(self, result: Any, error: BaseException | None) -> None:
        if isinstance(result, HumanFeedbackPending):
            self.scope.end(paused=True)
        else:
            self.scope.end(plain(result), error=error)
            if error is None and not player.get():
                report_after_run(self.app, self.offered)


def is_recorded(outer: Frame | None, app: Any) -> bool:
    """Whatever an instrumented app kicks off is part of it."""
    return bool(outer or player.get() or options_of(app))


def start(app: Any, inputs: Inputs, outer: Frame | None, thread: object = None) -> tuple[Run, str | None]:
    """The app's run and its site. `thread` is the framework's own id of the conversation."""
    reinstall()
    options, name = options_of(app) or Options(), app_name(app)
    thread = thread if current() is None else None
    run = options.open_run(name, inputs, conversation=thread, input=inputs, framework="crewai", pause=never)
    if playing := player.get():
        playing.admit(app)
    return run, outer.site_for(name) if outer else os.urandom(8).hex()


def never(_: object) -> bool:
    """CrewAI cannot pause inside a tool call, and would swallow an outer framework's pause."""
    return False


def restores(checkpoint: Any) -> bool:
    """The kickoff only restores another app, and kicks that one off."""
    return checkpoint is not None and checkpoint.restore_from is not None


def _crew(
    outer: Frame | None, crew: Crew, inputs: Any = None, input_files: Any = None, from_checkpoint: Any = None
) -> Frame | None:
    # A streaming kickoff returns at once, and kicks off again when it is read.
    if crew.stream or restores(from_checkpoint):
        return None
    if not is_recorded(outer, crew):
        if any(map(options_of, crew.agents)):
            warn("this crew is not recorded: an agent in it is instrumented, but instrument(crew) is needed")
        return None
    return Kickoff(outer, crew, *start(crew, inputs or {}, outer))


def _replay(outer: Frame | None, crew: Crew, task_id: str, inputs: Any = None) -> Frame | None:
    return Kickoff(outer, crew, *start(crew, inputs or {}, outer)) if is_recorded(outer, crew) else None


def _passing_the_mark_on(original: Function) -> Function:
    def derive(app: Any, *args: Any, **kwargs: Any) -> Any:
        made = original(app, *args, **kwargs)
        if isinstance(made, Crew | Flow | Agent) and (options := options_of(app)):
            mark(made, options)
        return made

    return derive


def _starting_over_if_unwrapped(original: Function) -> Function:
    """Every kickoff begins by asking for a restored app, and kicks that one off in its own place."""
    restore = _passing_the_mark_on(original)

    def apply_checkpoint(app: Any, *args: Any, **kwargs: Any) -> Any:
        was_unwrapped = options_of(app) and here.get() is None and reinstall()
        restored = restore(app, *args, **kwargs)
        # A Flow would lose `restore_from_state_id`. Its `kickoff` goes on into the wrapper anyway.
        if restored is not None or not was_unwrapped or isinstance(app, Flow):
            return restored
        if type(app) not in (Crew, Agent):  # Its own `kickoff` would run twice.
            raise lost(app_name(app))
        return app

    return apply_checkpoint


_KICKOFF = "inputs input_files from_checkpoint"
SEAMS = [
    Seam("crewai:Crew", "kickoff", _KICKOFF, framed(_crew)),
    Seam("crewai:Crew", "akickoff", _KICKOFF, framed(_crew)),
    Seam("crewai:Crew", "replay", "task_id inputs", framed(_replay)),
    Seam("crewai:Crew", "copy", "", _passing_the_mark_on),
    Seam("crewai.agents.agent_builder.base_agent:BaseAgent", "copy", "", _passing_the_mark_on),
    *(
        Seam(module, "apply_checkpoint", "instance", _starting_over_if_unwrapped)
        for module in ("crewai.crew", "crewai.agent.core", "crewai.flow.runtime")
    ),
]
