"""What the scenarios need from a framework. Each NAME_driver.py beside this has a subclass named `Driver`."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from types import ModuleType
from typing import Any

from support.scripts import Call, Script


@dataclass
class Result:
    output: str | None
    """The final text. None when the run is paused."""
    pause: Any = None
    """Whatever `resume` needs."""


class BaseDriver(ABC):
    adapter: ModuleType
    """The package with `instrument`, `guard`, `lower` and `playback`."""
    pauses: bool
    """Whether the framework has a pause of its own. Without one, a review is queued."""

    @abstractmethod
    def build(self, script: Script, functions: list, *, helper: list | None = None, url: str | None = None):
        """One agent in a tool loop, not instrumented, with each function under the framework's decorator.

        Its model gives `script.answer(all the text that it was shown)`, lets that call's exceptions through,
        and reports the turn's usage under the name `scripts.MODEL`. With `url` it is the framework's real
        OpenAI client for that address instead. With `helper`, the agent can hand work to a nested agent
        that has those functions and shares the model object. The app must serve several runs at once.
        """

    @abstractmethod
    def model(self, script: Script):
        """Such a model by itself."""

    @abstractmethod
    def delegate(self, request: str) -> Call:
        """The call with which the model hands `request` to the helper."""

    @abstractmethod
    def run(self, app, text: str) -> Result:
        """Run in the framework's ordinary way, in a new conversation. The model must be shown `text`."""

    def resume(self, app, paused: Result) -> Result:
        """Go on, once the review has been decided with `auditcore.approve` or `auditcore.reject`."""
        raise NotImplementedError
