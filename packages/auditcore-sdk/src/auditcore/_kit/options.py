"""What `instrument` was told."""

from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass, fields, replace
from typing import Any, ClassVar, Literal, Self

from auditcore._capture.call_site import no_fallback
from auditcore._capture.run import Run, open_run
from auditcore._gate.declare.ruled import usable_rules
from auditcore._kit.watching import OnFinding, require_callback, watch
from auditcore._model.errors import InputError, warn
from auditcore._model.settings import names_a_rule_file


@dataclass(frozen=True)
class Options:
    """The options that all adapters take, checked. An adapter adds its own in a subclass."""

    labels: Mapping[str, object] | Callable[..., Mapping[str, object] | None] | None = None
    conversation: str | Callable[..., object] | None = None
    undeclared: Literal["allow", "block"] = "allow"
    review: Literal["pause", "queue"] = "pause"
    name: str | None = None
    rules: str | None = None
    """What `rule_file` gave."""
    _: KW_ONLY
    on_finding: OnFinding | None = None
    fallback: Any = None
    """A model of the framework's own."""

    choices: ClassVar[Mapping[str, tuple[str, str]]] = {
        "undeclared": ("allow", "block"),
        "review": ("pause", "queue"),
    }

    def __post_init__(self) -> None:
        for name, (one, other) in self.choices.items():
            if (value := getattr(self, name)) not in (one, other):
                raise InputError(f"{name} is {one!r} or {other!r}, not {value!r}")
        if not (self.labels is None or callable(self.labels) or isinstance(self.labels, Mapping)):
            raise InputError(f"labels is a mapping or a function that gives one, not {self.labels!r}")
        require_callback(self.on_finding)

    def __deepcopy__(self, memo: object) -> Self:
        """A copy of an app asks the same functions, and not copies of their owners."""
        return self

    def over(self, earlier: Self | None) -> Self:
        """For a second `instrument`: what is left at its default keeps its earlier value."""
        given = {f.name: value for f in fields(self) if (value := getattr(self, f.name)) != f.default}
        return replace(earlier, **given) if earlier else self

    @property
    def has_rules(self) -> bool:
        """Its own, or those of the `rules` setting."""
        return self.rules is not None or names_a_rule_file()

    def report_missing_fallback(self) -> None:
        """Warn if a rule says `else: fallback`, and there is none. It never raises."""
        if (
            self.fallback is None
            and self.has_rules
            and (rules := usable_rules(self.rules))
            and rules.falling_back
        ):
            warn(no_fallback(rules.falling_back))

    def ask(self, function: Callable[..., Any], subject: Any) -> Any:
        """Call a `labels` or `conversation` function."""
        return function(subject)

    def open_run(self, name: str, subject: Any, **given: Any) -> Run:
        """The kit's `open_run`, with the labels and the conversation of `subject` in place of those given.

        A function that raises gives no value and marks the run incomplete, unless a resumed run has kept its
        labels: whoever resumes a run seldom has its context.
        """
        failures = []
        for option, source in (("labels", self.labels), ("conversation", self.conversation)):
            try:
                if (value := self.ask(source, subject) if callable(source) else source) is not None:
                    given[option] = value
            except Exception as error:
                failures.append(error)
        run = open_run(self.name or name, rules=self.rules, fallback=_name_of(self.fallback), **given)
        watch(run, self.on_finding)
        for failure in () if given.get("resume") and run.labels else failures:
            with run.observing():
                raise failure
        return run


def _name_of(model: object) -> str | None:
    names = (model, getattr(model, "model_name", None), getattr(model, "model", None), type(model).__name__)
    return None if model is None else next(name for name in names if name and isinstance(name, str))
