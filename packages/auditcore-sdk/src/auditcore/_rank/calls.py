"""A run's tool calls, with what the rules ask about each."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from auditcore._graph.contents import WITHHELD, Field, fields
from auditcore._model.effects import Effects, name_words
from auditcore._model.trace import Effect, Step, Trace
from auditcore._model.values import encode, find_withheld, fingerprint

_ID_NAMES = frozenset({"id", "ids", "uuid", "guid", "sku", "skus"})
_ID_SHAPE = re.compile(r"#?(?=.*\d.*\d)(?=.*[A-Za-z])[A-Za-z\d][\w-]{4,}", re.ASCII)
_NOT_AN_ID = re.compile(r"\d{4}-\d\d-\d\d.*|\d+[-_]?[A-Za-z]{1,2}|\d+(?:[-_]?[a-z]+)+|\d+x\d+")
_LONGEST_ID = 128


@dataclass
class Call:
    step: Step
    effect: Effect | None

    @property
    def took_effect(self) -> bool:
        return self.effect == "write" and self.step.status == "ok" and "no_result" not in self.step.node_attrs

    @property
    def failed(self) -> bool:
        return self.step.status in ("error", "blocked", "in_doubt")

    @property
    def ran(self) -> bool:
        return self.step.status not in ("blocked", "held", "duplicate")

    @property
    def place(self) -> str:
        return f"{self.step.name} at step {self.step.idx}"

    @property
    def spelt_ids(self) -> list[str]:
        return list(dict.fromkeys(field.text for field in self.ids))

    @cached_property
    def returned(self) -> frozenset[str]:
        """The whole fields of the result."""
        return frozenset(field.text.lower().lstrip("#") for field in fields(self.step.result))

    @cached_property
    def returns_record(self) -> bool:
        """Whether the result says more than a receipt for the arguments would."""
        return self.effect == "read" or len(self.returned) > sum(1 for _ in fields(self.step.args)) + 1

    @cached_property
    def ids(self) -> list[Field]:
        return list(_ids(self.step))

    @cached_property
    def subject(self) -> frozenset[str]:
        """The ids that the call names."""
        return frozenset(field.text.lower().lstrip("#") for field in self.ids)

    @cached_property
    def identity(self) -> bytes | int:
        """Equal for calls of one tool with the same arguments."""
        return identity_of([self.step.name, self.step.args], self.step)


def identity_of(content: object, step: Step) -> bytes | int:
    """A digest of the content. What was withheld without a digest equals nothing but itself."""
    withheld = find_withheld(content)
    return step.idx if withheld and not withheld.digest else fingerprint(encode(content))


def calls_of(trace: Trace) -> dict[int, Call]:
    effects = Effects()
    by_name: dict[tuple[str | None, Effect | None], Effect | None] = {}
    calls = {}
    for step in trace.steps:
        if step.kind == "tool_call" or step.effect:
            if (tool := (step.name, step.effect)) not in by_name:
                by_name[tool] = effects.of(step)
            calls[step.idx] = Call(step, by_name[tool])
    return calls


def argument_words(path: str) -> tuple[str, ...]:
    return name_words(path.rpartition(".")[2].partition("[")[0])


def _ids(step: Step) -> Iterator[Field]:
    """The arguments that are ids by their name (`order_id`, `itemIds`) or by their shape (`HAT136`)."""
    for field in fields(step.args):
        text = field.text
        if field.is_key or len(text) > _LONGEST_ID or len(text.split()) != 1:
            continue
        words = argument_words(field.path)
        if (words and words[-1] in _ID_NAMES) or (
            not text.startswith(WITHHELD) and _ID_SHAPE.fullmatch(text) and not _NOT_AN_ID.fullmatch(text)
        ):
            yield field
