"""What CrewAI would write or ask outside any step, and must not in a playback."""

from collections.abc import Callable
from typing import Any

from auditcore_crewai._capture.player import Player, player
from auditcore_crewai._capture.seams import Function, Seam, Wrap
from auditcore_crewai._private import SAVES_ARTIFACTS


def _in_playback(instead: Callable[..., Any]) -> Wrap:
    def wrap(original: Function) -> Function:
        def either(*args: Any, **kwargs: Any) -> Any:
            playing = player.get()
            return instead(playing, **kwargs) if playing else original(*args, **kwargs)

        return either

    return wrap


def _refuse_conversion(playing: Player, **_: Any) -> None:
    playing.refuse("playback cannot answer the request that converts an output to JSON: it is not recorded")
    playing.stop_if_unusable()


_SKIP = _in_playback(lambda *_, **__: None)
_FEEDBACK = _in_playback(lambda playing, method_name, **_: playing.feedback(method_name))
_FLOW = "crewai.flow.runtime:Flow"
SEAMS = [
    Seam("crewai:Task", "_save_file", "", _SKIP),
    *([Seam("crewai:Task", "_save_artifact", "", _SKIP)] if SAVES_ARTIFACTS else []),
    Seam("crewai:Crew", "_store_execution_log", "", _SKIP),
    Seam("crewai.utilities.task_output_storage_handler:TaskOutputStorageHandler", "reset", "", _SKIP),
    Seam(_FLOW, "_persist_method_completion", "", _SKIP),
    Seam(_FLOW, "_resolve_feedback_provider", "", _SKIP),
    Seam(_FLOW, "_request_human_feedback", "", _FEEDBACK),
    Seam(
        "crewai.utilities.internal_instructor:InternalInstructor",
        "to_pydantic",
        "",
        _in_playback(_refuse_conversion),
    ),
]
