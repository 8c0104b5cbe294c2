"""A run as the turns of a conversation: what the user said, and what the agent did about it."""

from dataclasses import dataclass, field

from auditcore._model.trace import Step, Trace, is_users_call


@dataclass(slots=True)
class Exchange:
    """The user's messages in a row, and the agent's steps until the user speaks again."""

    said: list[Step] = field(default_factory=list)
    steps: list[Step] = field(default_factory=list)

    @property
    def reply(self) -> str:
        """The agent's last words."""
        spoken = (step.result for step in reversed(self.steps) if step.kind in ("message", "decision"))
        return next((text for text in spoken if text and isinstance(text, str)), "")


def is_from_user(step: Step) -> bool:
    return step.kind == "message" and step.agent == "user"


def exchanges(trace: Trace) -> list[Exchange]:
    """At least one. What comes before the user's first message belongs to the first."""
    found = [Exchange()]
    for step in trace.steps:
        if is_users_call(step):
            continue
        if not is_from_user(step):
            found[-1].steps.append(step)
        elif found[-1].said and found[-1].steps:
            found.append(Exchange([step]))
        else:
            found[-1].said.append(step)
    return found
