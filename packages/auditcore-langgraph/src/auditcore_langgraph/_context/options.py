"""What the user asked for, and what is known of one call of an app before it starts."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from langchain_core.runnables import RunnableConfig
from langgraph.pregel import Pregel

from auditcore import InputError, Trace
from auditcore.adapter import Run, latest_run, signature_of

Graph = Pregel[Any, Any, Any, Any]
Labels = Mapping[str, object] | Callable[..., Mapping[str, object] | None]
Undeclared = Literal["allow", "block"]
ReviewMode = Literal["pause", "queue"]
Refusals = Literal["raise", "return"]


@dataclass(frozen=True)
class Options:
    labels: Labels | None = None
    undeclared: Undeclared = "allow"
    review: ReviewMode = "pause"
    name: str | None = None
    refusals: Refusals = "raise"

    def __post_init__(self) -> None:
        if self.undeclared not in ("allow", "block"):
            raise InputError(f'undeclared is "allow" or "block", not {self.undeclared!r}')
        if self.review not in ("pause", "queue"):
            raise InputError(f'review is "pause" or "queue", not {self.review!r}')
        if self.refusals not in ("raise", "return"):
            raise InputError(f'refusals is "raise" or "return", not {self.refusals!r}')
        if not (self.labels is None or callable(self.labels) or isinstance(self.labels, Mapping)):
            raise InputError(f"labels is a mapping or a function of the config, not {self.labels!r}")

    def over(self, earlier: "Options") -> "Options":
        """What is left at its default keeps its earlier value."""
        defaults = vars(Options())
        return replace(
            earlier, **{name: value for name, value in vars(self).items() if value != defaults[name]}
        )

    def labels_for(self, config: RunnableConfig, context: Any) -> dict[str, object]:
        if not callable(self.labels):
            return dict(self.labels or {})
        parameters = signature_of(self.labels).parameters.values()
        takes_context = sum(p.default is p.empty or p.name == "context" for p in parameters) > 1
        return dict((self.labels(config, context) if takes_context else self.labels(config)) or {})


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
