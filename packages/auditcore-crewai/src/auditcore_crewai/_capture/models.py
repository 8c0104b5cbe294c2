"""Model turns. Every subclass of BaseLLM is wrapped, since a custom one emits no events."""

import inspect
from functools import cache
from typing import Any

from crewai.events.types.llm_events import LLMCallCompletedEvent
from crewai.llms.base_llm import BaseLLM

from auditcore.adapter import OpenStep, patch, report_ungated
from auditcore_crewai._capture.answers import arguments, requests, system_prompt, tokens
from auditcore_crewai._capture.fallback import falling_back
from auditcore_crewai._capture.frames import Frame, here
from auditcore_crewai._capture.player import player
from auditcore_crewai._capture.seams import Function, Seam, framed
from auditcore_crewai._capture.tasks import work_around

_RESPONSES_USAGE = "_extract_responses_token_usage"


class _Request(Frame):
    """One model's part in a turn. A router or a fallback forwards the request to other models."""

    def __init__(self, outer: Frame, llm: BaseLLM) -> None:
        super().__init__(outer, outer.innermost())
        self.llm = llm
        self._emitted: list[Any] = []
        self._forwarded: list[_Request] = []
        self.tracked: list[Any] = []
        self.hosted: list[dict[str, Any]] = []
        if isinstance(outer, _Request):
            outer._forwarded.append(self)
            self.hosted = outer.hosted

    def hear(self, source: Any, event: Any) -> None:
        if isinstance(event, LLMCallCompletedEvent):
            self._emitted.append(event.usage)

    def usages(self) -> list[Any]:
        """A model that reports what those behind it reported has used nothing more."""
        own = self._emitted if tokens(self._emitted) else self.tracked
        behind = [usage for request in self._forwarded for usage in request.usages()]
        return behind if tokens(own) in (tokens(behind), tokens(behind[-1:])) else [*behind, *own]


class Turn(_Request):
    def __init__(self, outer: Frame, llm: BaseLLM, messages: Any) -> None:
        super().__init__(outer, llm)
        self._model, self._work = llm.model, work_around(outer)
        self._provider = getattr(llm, "provider", None)
        self.scope.system(system_prompt(messages))
        self.step: OpenStep = self.scope.begin("decision")

    def leave(self, result: Any, error: BaseException | None) -> None:
        if self._work and error is None:
            self._work.turns.append((result, self.step))
        calls = requests(result)
        usage = tokens(self.usages(), self._provider)
        self.step.finish(None if calls else result, error=error, model=self._model, calls=calls, **usage)
        for item in self.hosted:
            name = item.get("name") or item["type"].removesuffix("_call")
            report_ungated(self.scope, name)
            given = arguments(item.get("arguments") or item.get("action") or {})
            step = self.scope.begin("tool_call", name, given, turn=self.step, attrs={"hosted": True})
            step.finish(item.get("output") or item.get("results"), error=item.get("error"))


def _turn(outer: Frame | None, llm: BaseLLM, messages: Any = None, *_: Any, **__: Any) -> Frame | None:
    """A model that calls its base class, or another model, still takes one turn."""
    if isinstance(outer, _Request):
        return None if outer.llm is llm else _Request(outer, llm)
    return outer and Turn(outer, llm, messages)


def _answered_in_playback(original: Function) -> Function:
    def recorded(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        playing, turn = player.get(), here.get()
        assert playing
        place = turn.outer.place if isinstance(turn, Turn) and turn.outer else None
        step = playing.answer(place)
        if isinstance(turn, Turn):
            turn.hosted = playing.hosted_by(step)
        return playing.as_answer(step, kwargs.get("response_model"))

    def synchronous(*args: Any, **kwargs: Any) -> Any:
        return recorded(args, kwargs) if player.get() else original(*args, **kwargs)

    async def asynchronous(*args: Any, **kwargs: Any) -> Any:
        return recorded(args, kwargs) if player.get() else await original(*args, **kwargs)

    return asynchronous if inspect.iscoroutinefunction(original) else synchronous


def _tracking(original: Function) -> Function:
    def track(llm: BaseLLM, usage_data: Any) -> Any:
        if isinstance(turn := here.get(), _Request):
            turn.tracked.append(usage_data)
        return original(llm, usage_data)

    return track


def _noting_hosted_calls(original: Function) -> Function:
    """CrewAI drops the calls that OpenAI ran itself. Each whole response passes through here first."""

    def usage(llm: BaseLLM, response: Any) -> Any:
        if isinstance(turn := here.get(), _Request):
            with turn.scope.observing():
                ran = (i for i in response.output if i.type.endswith("_call") and i.type != "function_call")
                turn.hosted += [item.model_dump(exclude_none=True) for item in ran]
        return original(llm, response)

    return usage


def _watch(kind: Any) -> bool:
    wraps = dict.fromkeys(("call", "acall"), _as_a_turn)
    if hasattr(kind, _RESPONSES_USAGE):
        wraps[_RESPONSES_USAGE] = _noting_hosted_calls
    wrapped = [patch(kind, name, wrap) for name, wrap in wraps.items()]
    return any([*wrapped, *map(_watch, kind.__subclasses__())])


def _as_a_turn(original: Function) -> Function:
    return falling_back(framed(_turn)(_answered_in_playback(original)))


def watch_models() -> bool:
    """Those that exist, and those to come: CrewAI imports a provider when it is first used."""
    _watch_new_models()
    return _watch(BaseLLM)


@cache
def _watch_new_models() -> None:
    original = vars(BaseLLM).get("__init_subclass__")  # Earlier releases have none of their own.

    def __init_subclass__(kind: type[BaseLLM], /, **keywords: Any) -> None:
        (original.__get__(None, kind) if original else super(BaseLLM, kind).__init_subclass__)(**keywords)
        _watch(kind)

    BaseLLM.__init_subclass__ = classmethod(__init_subclass__)  # type: ignore[assignment, method-assign]


_BASE = "crewai.llms.base_llm:BaseLLM"
SEAMS = [
    Seam(_BASE, "call", "messages"),
    Seam(_BASE, "acall", "messages"),
    Seam(_BASE, "_track_token_usage_internal", "usage_data", _tracking),
]
