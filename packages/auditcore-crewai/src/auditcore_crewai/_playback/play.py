"""Running an app from its input: against a recording, or for a suite."""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import copy_context
from typing import Any
from uuid import uuid4

from crewai import Agent, Crew
from crewai.flow.runtime import Flow

from auditcore import InputError, Trace, capture
from auditcore.adapter import Playback, Recording
from auditcore_crewai._apps import built, plain
from auditcore_crewai._capture.frames import here
from auditcore_crewai._capture.player import Player, player
from auditcore_crewai._instrument import install


def playback(app: Any, run: Trace | str) -> Playback:
    """Run today's code on a recorded run's model answers and tool results. Names the first departure."""
    install()
    recording, app = Recording(run), built(app)
    playing = Player(recording)
    given = recording.need(recording.trace.input, "its input")

    def play() -> Playback:
        player.set(playing)
        here.set(None)
        try:
            return recording.play(lambda: invoke(app, given))
        finally:
            playing.restore()

    played = copy_context().run(play)
    if playing.unusable:
        raise playing.unusable
    return played


def invoke(app: Any, given: Any) -> Any:
    """Kick off with a mapping of inputs. Any other value fills a crew's only placeholder, or else `input`."""
    app = built(app)
    if isinstance(app, Agent):
        return plain(app.kickoff(given.get("messages", given) if isinstance(given, Mapping) else given))
    if getattr(app, "conversational", False):
        with _as_it_was(app):
            return plain(app.handle_turn(given["message"] if isinstance(given, Mapping) else given))
    if given is not None and not isinstance(given, Mapping):
        names = _placeholders(app) if isinstance(app, Crew) else set()
        given = {names.pop() if len(names) == 1 else "input": given}
    with _as_it_was(app):
        return plain(app.kickoff(inputs=dict(given) if given else None))


def converse(app: Any) -> Callable[[str], Any]:
    """A new conversation, for a suite: a function from the user's next message to the reply."""
    app = built(app)
    if getattr(app, "conversational", False):
        # An Agent is bound to its first session.
        return _flow_chat(app.model_copy().as_flow() if isinstance(app, Agent) else app)
    if not isinstance(app, Agent):
        kind = "Crew" if isinstance(app, Crew) else "Flow that is not conversational"
        raise InputError(
            f"a {kind} has no turns; name a function that takes the messages so far and calls it"
        )
    history: list[Any] = []
    session = str(uuid4())

    def say(text: str) -> Any:
        history.append({"role": "user", "content": text})
        with capture(app.role, session):
            reply = plain(app.kickoff(list(history)))
        history.append({"role": "assistant", "content": str(reply)})
        return reply

    return say


def _flow_chat(flow: Any) -> Callable[[str], Any]:
    session, state = str(uuid4()), flow._copy_state()

    def say(text: str) -> Any:
        nonlocal state
        with _as_it_was(flow):
            flow._state = state
            reply = plain(flow.handle_turn(text, session_id=session))
            state = flow._state
        return reply

    return say


def _placeholders(crew: Crew) -> set[str]:
    """From the descriptions as they were written: a kickoff overwrites them."""
    texts = (task._original_description or task.description for task in crew.tasks)
    return {name for text in texts for name in re.findall(r"\{([A-Za-z_][\w-]*)\}", text)}


@contextmanager
def _as_it_was(app: Any) -> Iterator[None]:
    """The run does not stream, and leaves a Flow's state alone for the next one."""
    streams, state = app.stream, app._state if isinstance(app, Flow) else None
    app.stream = False
    if state is not None:
        app._state = app._copy_state()
    try:
        yield
    finally:
        app.stream = streams
        if state is not None:
            app._state = state
