"""Messages become steps: one for each user message, each model turn and each tool call."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from auditcore._ingest.calls import Call, Pending, Result
from auditcore._ingest.documents import check_steps
from auditcore._ingest.messages.message import Message
from auditcore._model.settings import settings
from auditcore._model.trace import Step, Trace


def read_conversation(messages: Iterable[Message]) -> Trace:
    conversation = _Conversation()
    limit = settings().max_steps
    for message in messages:
        conversation.add(message)
        if len(conversation.steps) > limit:
            check_steps(len(conversation.steps))
    return conversation.trace()


@dataclass
class _Thread:
    """The main agent's messages, or those of one sub-agent."""

    parent: int | None = None
    frontier: list[int] = field(default_factory=list)
    """The steps that the next one follows."""
    open_turn: Step | None = None
    """The model turn that the last message belonged to."""
    awaits_text: bool = False


class _Conversation:
    def __init__(self) -> None:
        self.steps: list[Step] = []
        self._system: list[str] = []
        self._pending = Pending()
        self._threads: dict[str | None, _Thread] = {}
        self._turns: dict[str, Step] = {}
        self._calls: dict[str | None, Step] = {}

    def add(self, message: Message) -> None:
        if message.role == "system":
            self._system += [message.text] if message.text else []
            return
        thread = self._thread(message.inside)
        if message.role == "assistant":
            self._add_turn(message, thread)
        else:
            thread.open_turn = None
        for result in message.results:
            self._answer(result, message, thread)
        if message.role == "user":
            self._add_user(message, thread)

    def _add_user(self, message: Message, thread: _Thread) -> None:
        """A user may call tools too, as in tau2-bench. Those calls have no model turn."""
        if message.text or not (message.results or message.calls):
            step = Step("message", result=message.text, agent=message.name or "user")
            thread.frontier = [self._append(step, message, thread, thread.frontier)]
        for call in message.calls:
            step = call.as_step("user")
            thread.frontier = [self._append(step, message, thread, thread.frontier)]
            self._pending.add(step)

    def _thread(self, inside: str | None) -> _Thread:
        if inside not in self._threads:
            caller = self._calls.get(inside) if inside else None
            self._threads[inside] = _Thread(caller.idx, [caller.idx]) if caller else _Thread()
        return self._threads[inside]

    def _add_turn(self, message: Message, thread: _Thread) -> None:
        turn = self._turns.get(message.turn_id or "")
        if turn is None and (message.is_fragment or thread.awaits_text):
            turn = thread.open_turn
        if turn is None:
            turn = Step("decision", agent=message.name or "assistant")
            thread.frontier = [self._append(turn, message, thread, thread.frontier)]
        if message.turn_id:
            self._turns[message.turn_id] = turn
        if message.text:
            turn.result = f"{turn.result}\n{message.text}" if turn.result else message.text
        if message.tokens.known:
            message.tokens.put_on(turn, message.provider)
        turn.model = message.model or turn.model
        thread.open_turn, thread.awaits_text = turn, message.is_fragment
        for call in message.calls:
            step = call.as_step(turn.agent)
            step.turn = turn.idx
            if thread.frontier == [turn.idx]:
                thread.frontier = []
            thread.frontier.append(self._append(step, message, thread, [turn.idx]))
            self._pending.add(step)
            self._calls[call.id] = step

    def _answer(self, result: Result, message: Message, thread: _Thread) -> None:
        step = self._pending.take(result)
        if step is None:
            step = Call(result.name, None, result.call_id).as_step("assistant")
            step.node_attrs["no_call"] = True
            thread.frontier = [self._append(step, message, thread, thread.frontier)]
        result.put_on(step)
        step.ended_at = message.at
        if message.position is not None:
            step.node_attrs["message"] = message.position
        if step.call_id and (inner := self._threads.pop(step.call_id, None)):
            thread.frontier += inner.frontier

    def _append(self, step: Step, message: Message, thread: _Thread, after: list[int]) -> int:
        step.idx, step.parent, step.started_at = len(self.steps), thread.parent, message.at
        step.exec_preds = tuple(after)
        if message.position is not None:
            step.node_attrs["message"] = message.position
        self.steps.append(step)
        return step.idx

    def trace(self) -> Trace:
        return Trace(self.steps, system="\n\n".join(self._system) or None)
