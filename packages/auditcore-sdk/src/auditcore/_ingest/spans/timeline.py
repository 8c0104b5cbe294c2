"""Activities, taken in order of time, become steps."""

import heapq
import re
from collections import Counter, defaultdict
from itertools import takewhile

from auditcore._ingest.calls import Call, Pending, Result, arguments, fingerprint
from auditcore._ingest.documents import embedded
from auditcore._ingest.messages.message import Message
from auditcore._ingest.spans.activity import Activity
from auditcore._model.display import display
from auditcore._model.trace import Step, Trace

_Request = tuple[int | None, str, str | None, bytes]
# Collectors cut long attributes, and what is left of a reply can then only be shown as text.
_MESSAGE_JSON = re.compile(r'[\s\[]*\{\s*"(?:role|parts|content|choices|generations|id)"')


class Timeline:
    def __init__(self) -> None:
        self._steps: list[Step] = []
        self._context: dict[str, None] = {}
        self._notes: list[str] = []
        self._flat_prompt = ""
        self._said: Counter[str] = Counter()
        self._tools: dict[Activity | None, Step] = {}
        self._last_turn: dict[tuple[int | None, str | None], Step] = {}
        self._requested: dict[_Request, list[Step]] = defaultdict(list)
        self._ran: set[int] = set()
        self._pending = Pending()

    def add(self, activity: Activity, inside: Activity | None) -> None:
        caller = self._tools.get(inside)
        if activity.role == "model":
            self._add_prompt(activity, caller)
            step = self._add_turn(activity, caller)
        elif activity.role == "tool":
            step = self._tools[activity] = self._add_call(activity, caller)
        else:
            args = arguments(activity.call and activity.call.args)
            node = Step("node", activity.name, args, agent=activity.agent or "assistant")
            node.result = activity.result and activity.result.value
            step = self._append(node, caller)
        step.started_at, step.ended_at = activity.start, activity.end
        if activity.error:
            step.status, step.error = "error", activity.error
        elif activity.paused:
            step.status = "held"

    def _add_prompt(self, activity: Activity, caller: Step | None) -> None:
        """Each prompt repeats the ones before it, so only what is new is taken."""
        prompt = self._without_repeated_text(activity.prompt)
        fresh = list(takewhile(lambda message: message.role != "assistant", reversed(prompt)))[::-1]
        self._context |= {
            message.text: None for message in prompt if message.role == "system" and message.text
        }
        if not self._steps:
            self._add_history(prompt[: len(prompt) - len(fresh)], fresh)
        for message in fresh:
            self._answer(message.results)
        occurrences: Counter[str] = Counter()
        for message in prompt:
            if message.role == "user" and message.text:
                occurrences[message.text] += 1
                if occurrences[message.text] > self._said[message.text]:
                    self._said[message.text] += 1
                    step = Step("message", result=message.text, agent=caller.agent if caller else "user")
                    self._append(step, caller).started_at = activity.start

    def _without_repeated_text(self, prompt: list[Message]) -> list[Message]:
        """A prompt that is one growing text adds its tail, unless that only retells a tool call."""
        if len(prompt) != 1 or prompt[0].role != "user" or not (text := prompt[0].text):
            return prompt
        earlier, self._flat_prompt = self._flat_prompt, text
        if not earlier or not text.startswith(earlier):
            return prompt
        return [] if self._steps[-1].kind == "tool_call" else [Message("user", text[len(earlier) :].strip())]

    def _add_history(self, earlier: list[Message], fresh: list[Message]) -> None:
        """What came before this run is context, like the system prompt, and not counted as its steps."""
        self._said.update(message.text for message in earlier if message.role == "user" and message.text)
        lines = [
            f"{message.role}: {message.text}"
            for message in earlier
            if message.text and message.role != "system"
        ]
        lines += [
            f"tool: {display(result.value)}" for message in (*earlier, *fresh) for result in message.results
        ]
        if lines:
            self._context["\n".join(["Earlier in the conversation:", *lines])] = None

    def _add_turn(self, activity: Activity, caller: Step | None) -> Step:
        reply = activity.reply or Message("assistant")
        turn = Step("decision", result=reply.text, agent=activity.agent or reply.name or "assistant")
        turn.model = activity.model or reply.model
        (activity.tokens if activity.tokens.known else reply.tokens).put_on(
            turn, activity.provider or reply.provider
        )
        self._append(turn, caller)
        if reply.text and _MESSAGE_JSON.match(reply.text) and isinstance(embedded(reply.text), str):
            self._notes.append(
                f"The reply in step {turn.idx} is cut or damaged JSON, so calls may be missing."
            )
        self._last_turn[turn.parent, activity.agent] = self._last_turn[turn.parent, None] = turn
        steps = [self._append(call.as_step(turn.agent), caller) for call in reply.calls]
        for step in steps:
            step.turn = turn.idx
            self._pending.add(step)
        # Taken from the end: the latest turn first, and within it the first call.
        for step in reversed(steps):
            for key in _requests(step):
                self._requested[key].append(step)
        self._answer(reply.results)
        return turn

    def _add_call(self, activity: Activity, caller: Step | None) -> Step:
        """A call shows twice, in the model's reply and in a span of its own. That is one step."""
        call = activity.call or Call(activity.name, None)
        call.id = call.id or (activity.result.call_id if activity.result else None)
        step = call.as_step(activity.agent or "assistant")
        step.parent = caller.idx if caller else None
        if requested := self._take_request(step):
            requested.args = requested.args or step.args
            step = requested
        else:
            turn = self._last_turn.get((step.parent, activity.agent)) or self._last_turn.get(
                (step.parent, None)
            )
            step.turn = turn.idx if turn else None
            self._pending.add(self._append(step, caller))
        self._ran.add(step.idx)
        if activity.result:
            activity.result.put_on(step)
        return step

    def _take_request(self, ran: Step) -> Step | None:
        for key in _requests(ran):
            waiting = self._requested.get(key, [])
            while waiting and waiting[-1].idx in self._ran:
                waiting.pop()
            if waiting and (None in (ran.call_id, waiting[-1].call_id) or ran.call_id == waiting[-1].call_id):
                return waiting.pop()
        return None

    def _answer(self, results: list[Result]) -> None:
        for result in results:
            if step := self._pending.take(result):
                result.put_on(step)

    def _append(self, step: Step, caller: Step | None) -> Step:
        step.idx, step.parent = len(self._steps), caller.idx if caller else None
        self._steps.append(step)
        return step

    def trace(self) -> Trace:
        for idx in self._ran:
            self._steps[idx].node_attrs.pop("no_result", None)
        _link(self._steps)
        return Trace(self._steps, system="\n\n".join(self._context) or None, notes=self._notes)


def _requests(step: Step) -> list[_Request]:
    """The ways to recognise a call, surest first."""
    by_id: list[_Request] = [(None, "id", step.call_id, b"")] if step.call_id else []
    args = fingerprint(step.args)
    return [*by_id, (step.parent, "args", step.name, args), (step.parent, "name", step.name, b"")]


def _link(steps: list[Step]) -> None:
    """A call follows its turn. Any other step follows the steps beside it that ended before it began."""
    running: dict[int | None, list[tuple[float, int]]] = defaultdict(list)
    latest: dict[int | None, tuple[int, ...]] = {}
    turns = {step.turn for step in steps}
    for step in steps:
        beside = running[step.parent]
        if step.turn is not None:
            step.exec_preds = (step.turn,)
        else:
            ended = []
            while beside and (step.started_at is None or beside[0][0] <= step.started_at):
                idx = heapq.heappop(beside)[1]
                ended += [idx, *(inner for _, inner in running.pop(idx, ()))]
            start = () if step.parent is None else (step.parent,)
            step.exec_preds = latest[step.parent] = tuple(sorted(ended)) or latest.get(step.parent, start)
        if step.idx not in turns:
            asked = step if step.turn is None else steps[step.turn]
            heapq.heappush(beside, (step.ended_at or asked.ended_at or step.started_at or 0, step.idx))
