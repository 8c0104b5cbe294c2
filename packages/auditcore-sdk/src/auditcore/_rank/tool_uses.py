"""A run's tool calls, with what the rules ask about each."""

import re
from dataclasses import dataclass
from functools import cached_property

from auditcore._graph.field_values import WITHHELD, Field, fields
from auditcore._model.effects import READ_VERBS, WRITE_VERBS, Effects, name_words
from auditcore._model.sameness import fingerprint
from auditcore._model.trace import Effect, Step, Trace, is_users_call
from auditcore._model.values import encode, find_withheld

_VERBS = READ_VERBS | WRITE_VERBS
_ID_NAMES = frozenset({"id", "ids", "uuid", "guid", "sku", "skus"})
_NUMBER_NAMES = frozenset({"number", "numbers", "ref", "reference"})
_ID_SHAPE = re.compile(
    r"#?(?:(?=(?:\D*\d){3})(?=.*[A-Za-z])[A-Za-z\d][\w-]{4,}|[A-Z]{2,}-\d+)|[^@]+@[\w-]+\.[\w.-]+", re.ASCII
)
# Dates, quantities, sizes and standards.
_NOT_AN_ID = re.compile(r"\d{4}-\d\d-\d\d.*|\d+-?[A-Z]{1,2}|\d+[a-z_-]+|\d+x\d+|(?i:utf|iso|sha|aes)-?[\d-]+")
_LONGEST_ID = 128
OVERWRITES = frozenset(
    ["assign", "edit", "modify", "move", "put", "save", "set", "update", "upsert", "write"]
)
REVERSES = frozenset(["cancel", "close", "delete", "drop", "refund", "remove", "return"])
ONE_TIME = frozenset({"idempotency", "nonce", "correlation"})
"""Words in the name of an argument that is new at each call, and no part of what the call does."""


@dataclass
class ToolUse:
    step: Step
    effect: Effect | None

    @property
    def took_effect(self) -> bool:
        return self.effect == "write" and self.step.status == "ok" and self.answered

    @property
    def answered(self) -> bool:
        return "no_result" not in self.step.node_attrs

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
        return list(
            dict.fromkeys("a withheld id" if f.text.startswith(WITHHELD) else f.text for f in self.ids)
        )

    @cached_property
    def returned(self) -> frozenset[str]:
        """The whole fields of the result."""
        return frozenset(field.text.lower().lstrip("#") for field in fields(self.step.result))

    @cached_property
    def returns_record(self) -> bool:
        """Whether the result says more than a receipt for the arguments would."""
        return self.effect == "read" or len(self.returned) > sum(1 for _ in fields(self.step.args)) + 1

    @cached_property
    def passed(self) -> frozenset[str]:
        """The whole fields of the arguments."""
        return frozenset(field.text.lower().lstrip("#") for field in fields(self.step.args))

    @cached_property
    def ids(self) -> list[Field]:
        return list(filter(_is_id, fields(self.step.args)))

    @cached_property
    def noun(self) -> str:
        """The tool's name without its verbs: `get_balance` and `update_balance` are about one thing."""
        return " ".join(word for word in name_words(self.step.name or "") if word not in _VERBS)

    @cached_property
    def subject(self) -> frozenset[str]:
        """The ids that the call names."""
        return frozenset(field.text.lower().lstrip("#") for field in self.ids)

    @cached_property
    def identity(self) -> bytes | int:
        """Equal for calls of one tool with the same arguments."""
        args = self.step.args
        if isinstance(args, dict):
            args = {key: value for key, value in args.items() if ONE_TIME.isdisjoint(name_words(str(key)))}
        return identity_of([self.step.name, args], self.step)


def identity_of(content: object, step: Step) -> bytes | int:
    """A digest of the content. What was withheld without a digest equals nothing but itself."""
    withheld = find_withheld(content)
    return step.idx if withheld and not withheld.digest else fingerprint(encode(content))


class ToolUses:
    """Tells the agent's calls from other steps."""

    def __init__(self) -> None:
        self._effects = Effects()
        self._by_name: dict[tuple[str | None, Effect | None], Effect | None] = {}

    def of(self, step: Step) -> ToolUse | None:
        if not (step.kind == "tool_call" or step.effect) or is_users_call(step):
            return None
        if "handoff" in step.node_attrs:  # Under a rule it passes the gate as a write does, but it is none.
            return ToolUse(step, None)
        if (tool := (step.name, step.effect)) not in self._by_name:
            self._by_name[tool] = self._effects.of(step)
        return ToolUse(step, self._by_name[tool])


def calls_of(trace: Trace) -> dict[int, ToolUse]:
    return {call.step.idx: call for call in map(ToolUses().of, trace.steps) if call}


def argument_words(path: str) -> tuple[str, ...]:
    return name_words(path.rpartition(".")[2].partition("[")[0])


def _is_id(field: Field) -> bool:
    """An argument is an id by its name (`order_id`, `itemIds`) or by its shape (`HAT136`, an address)."""
    text = field.text
    if field.is_key or len(text) > _LONGEST_ID or len(text.split()) != 1:
        return False
    name = argument_words(field.path)[-1:]
    if _ID_NAMES.intersection(name) or (_NUMBER_NAMES.intersection(name) and len(text) >= 5):
        return True
    return has_id_shape(text)


def has_id_shape(text: str) -> bool:
    return len(text) <= _LONGEST_ID and bool(_ID_SHAPE.fullmatch(text)) and not _NOT_AN_ID.fullmatch(text)
