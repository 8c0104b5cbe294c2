"""What the checks know of a run as a whole. To report an absence, one must have seen all before it."""

from collections.abc import Iterable
from typing import Any

from auditcore._model.trace import Step, Trace, is_turn
from auditcore._model.values import find_withheld
from auditcore._rank.tool_uses import ToolUse, ToolUses


class Sight:
    """It meets every step of a finished run before any check does. Of an open run, it knows those so far."""

    def __init__(self, trace: Trace, steps: Iterable[Step] = ()) -> None:
        self.calls: dict[int, ToolUse] = {}
        self.asking: set[int | None] = set()
        """The turns that asked for a call."""
        self.carriers: set[int | None] = set()
        """The steps around a call or its turn. Their results only carry along what happened inside."""
        self.opening: list[Any] = []
        """The system prompts, the input and the labels."""
        self._is_own_log = trace.format == "auditcore"
        self._uses = ToolUses()
        self._parents: dict[int | None, int | None] = {}
        self._with_turns: set[int | None] = set()
        self._speakers: set[str] = set()
        self._was_told = self._is_part = False
        self.open_with(trace, trace.system)
        for step in steps:
            self.meet(step)

    def open_with(self, trace: Trace, prompt: str | None) -> None:
        """Take in what a run was told outside its steps. An open run may be given further prompts."""
        told = [prompt, trace.input]
        self.opening.append([*told, dict(trace.labels)])
        self._was_told |= any(told)
        self._is_part |= bool(trace.attrs.get("continues") or trace.attrs.get("abridged") or _hides(told))

    def meet(self, step: Step) -> None:
        self._parents[step.idx] = step.parent
        if call := self._uses.of(step):
            self.calls[step.idx] = call
            self.asking.add(step.turn)
            self._carry(self._parents.get(step.turn))
        if step.kind == "message":
            self._was_told |= bool(step.result)
        elif is_turn(step):
            self._with_turns.add(step.parent)
            self._speakers.add(step.agent)
            if step.node_attrs.get("calls"):
                self.asking.add(step.idx)
        if call or step.idx in self.asking or step.idx in self.carriers:
            self._carry(step.parent)

    def _carry(self, idx: int | None) -> None:
        while idx is not None and idx not in self.carriers:
            self.carriers.add(idx)
            idx = self._parents.get(idx)

    @property
    def shows_its_start(self) -> bool:
        """Whether we see what the run was told. A program's own variables, for one, are not in its trace."""
        return self._was_told and not self._is_part

    def is_hidden(self, step: Step) -> bool:
        """In our own log, None is what the tool returned. Elsewhere it means that the result was not kept."""
        is_empty = step.kind == "tool_call" and step.status == "ok" and step.result is None
        return _hides(step.result) or (is_empty and not self._is_own_log)

    def is_reply(self, step: Step) -> bool:
        """A turn that only speaks."""
        return is_turn(step) and isinstance(step.result, str) and step.idx not in self.asking

    @property
    def is_discussion(self) -> bool:
        """Among agents with no call on record, a speaker may itself be a tool."""
        return not self.calls and len(self._speakers) > 1

    def is_by_a_model(self, call: ToolUse) -> bool:
        """In our own log, a call with no model turn beside it got its arguments from the program."""
        return not self._is_own_log or call.step.turn is not None or call.step.parent in self._with_turns


def _hides(content: Any) -> bool:
    withheld = find_withheld(content)
    return withheld is not None and withheld.reason != "redacted"
