"""What the user asked for, and what is known of one call of an app before it starts."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal

from langchain_core.runnables import RunnableConfig
from langgraph.pregel import Pregel

from auditcore import Trace, adapter
from auditcore.adapter import Run, latest_run, signature_of

Graph = Pregel[Any, Any, Any, Any]
Labels = Mapping[str, object] | Callable[..., Mapping[str, object] | None]
Undeclared = Literal["allow", "block"]
ReviewMode = Literal["pause", "queue"]
Refusals = Literal["raise", "return"]


@dataclass(frozen=True)
class Options(adapter.Options):
    refusals: Refusals = "raise"

    choices: ClassVar = {**adapter.Options.choices, "refusals": ("raise", "return")}

    def ask(self, function: Callable[..., Any], subject: "Call") -> Any:
        parameters = signature_of(function).parameters.values()
        takes_context = sum(p.default is p.empty or p.name == "context" for p in parameters) > 1
        return function(subject.config, subject.context) if takes_context else function(subject.config)


@dataclass
class Call:
    options: Options
    config: RunnableConfig
    context: Any = None
    graph: Graph | None = None
    resumes: bool = False
    """It goes on from where its thread stopped."""
    origin: str | None = None
    """Names the input that it goes back to. None if it keeps no checkpoints of its own."""
    edited: bool = False
    """`update_state` has been used since then, so earlier steps may not be the writers of the state."""
    answers: dict[int, Any] = field(default_factory=dict)
    """Resume values for the app's own interrupts, by their place among those that wait."""
    approvals: list[Any] = field(default_factory=list)
    """What those answers approved of the calls that a `HumanInTheLoopMiddleware` holds."""
    run: Run | None = None
    """Once it has started."""
    afterwards: list[Callable[[], None]] | None = None
    """On an event loop: work that reads the log, which the caller does in a thread once the run has ended."""
    _paused: list[Trace | None] = field(default_factory=list)

    @property
    def thread(self) -> Any:
        return self.config.get("configurable", {}).get("thread_id")

    def paused_run(self) -> Trace | None:
        """The run that it goes on with. Only the first call reads the log."""
        if not self._paused:
            latest = latest_run(self.thread) if self.resumes else None
            self._paused.append(latest if latest and latest.status == "paused" else None)
        return self._paused[0]
