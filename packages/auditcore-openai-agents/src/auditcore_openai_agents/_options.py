"""What `instrument` was told, kept on the agent's class so that `clone()` keeps it too."""

from collections.abc import Callable, Mapping
from typing import Any

from agents import RunContextWrapper

from auditcore import adapter
from auditcore.adapter import Run

Labels = Mapping[str, object] | Callable[[Any], Mapping[str, object] | None] | None
Conversation = str | Callable[[Any], object] | None
ATTRIBUTE = "_auditcore_options"


class Options(adapter.Options):
    def ask(self, function: Callable[..., Any], subject: Any) -> Any:
        return function(subject.context if isinstance(subject, RunContextWrapper) else subject)

    def open_run(self, name: str, subject: Any, **given: Any) -> Run:
        return super().open_run(name, subject, framework="openai-agents", **given)


def options_of(agent: object) -> Options | None:
    return getattr(agent, ATTRIBUTE, None)
