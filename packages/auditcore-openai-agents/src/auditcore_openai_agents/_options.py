"""What `instrument` was told, kept on the agent's class so that `clone()` keeps it too."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

from agents import Agent, RunContextWrapper

from auditcore import InputError
from auditcore.adapter import Run, open_run

Labels = Mapping[str, object] | Callable[[Any], Mapping[str, object] | None] | None
Conversation = str | Callable[[Any], object] | None
ATTRIBUTE = "_auditcore_options"


@dataclass(frozen=True)
class Options:
    labels: Labels = None
    conversation: Conversation = None
    undeclared: Literal["allow", "block"] = "allow"
    review: Literal["pause", "queue"] = "pause"
    name: str | None = None

    def __post_init__(self) -> None:
        for name, choices in (("undeclared", ("allow", "block")), ("review", ("pause", "queue"))):
            if (value := getattr(self, name)) not in choices:
                raise InputError(f"{name} is {choices[0]!r} or {choices[1]!r}, not {value!r}")
        if not (self.labels is None or callable(self.labels) or isinstance(self.labels, Mapping)):
            raise InputError(f"labels is a mapping or a function of the run's context, not {self.labels!r}")

    def __deepcopy__(self, memo: object) -> "Options":
        """A copy of an agent asks the same functions, and not copies of their owners."""
        return self

    def open_run(self, agent: Agent[Any], context: Any, **fields: Any) -> Run:
        """`fields` are those of the kit's `open_run`. A function of the user's that fails gives no value."""
        context = context.context if isinstance(context, RunContextWrapper) else context
        failures = []
        for name, given in (("labels", self.labels), ("conversation", self.conversation)):
            try:
                if (value := given(context) if callable(given) else given) is not None:
                    fields[name] = value
            except Exception as error:
                failures.append(error)
        run = open_run(self.name or agent.name, framework="openai-agents", **fields)
        if fields.get("resume") and run.labels:  # It has kept them. A saved context comes back as a dict.
            return run
        for failure in failures:
            with run.observing():
                raise failure
        return run


def options_of(agent: object) -> Options | None:
    return getattr(agent, ATTRIBUTE, None)
