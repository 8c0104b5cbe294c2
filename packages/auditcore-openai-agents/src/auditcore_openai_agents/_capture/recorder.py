"""One run's model turns and tool calls, as steps. Nothing here raises into the agent."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import wraps
from typing import Any, Concatenate, ParamSpec

from agents import Agent, ModelResponse, RunContextWrapper
from agents.models import get_default_model

import auditcore
from auditcore.adapter import OpenStep, Scope, ToolRequest, pricing_fields, report_ungated
from auditcore_openai_agents import _items, _sdk

P = ParamSpec("P")


@dataclass(eq=False)
class Call:
    """A call that a model has asked for, and that has no result yet."""

    item: Any
    request: ToolRequest
    agent: str
    turn: OpenStep | None = None
    """None after a resume, when the turn is found in the log."""
    step: OpenStep | None = None
    review: str | None = None
    held: bool = False
    approved: bool | None = None
    """What a person said through the SDK."""


def _observed(
    method: Callable[Concatenate["Recorder", P], None],
) -> Callable[Concatenate["Recorder", P], None]:
    @wraps(method)
    def observed(self: "Recorder", /, *args: P.args, **kwargs: P.kwargs) -> None:
        with self.scope.observing():
            method(self, *args, **kwargs)

    return observed


class Recorder:
    def __init__(self, scope: Scope, model: object = None) -> None:
        """`model` is the one that the run's config puts in place of the agents' own."""
        self.scope = scope
        self.calls: dict[str, Call] = {}
        self.moved = False
        """A model has answered, or a call has ended."""
        self.model = model
        self._turns: dict[int, OpenStep] = {}
        self._answered: set[str] = set()

    @_observed
    def messages(self, given: str | list[Any]) -> None:
        for message in _items.new_messages(given):
            if _items.field(message, "role") == "user":
                self.scope.message(_items.content(message))
            else:
                self.scope.system(str(_items.content(message)))

    @_observed
    def model_starts(
        self, context: RunContextWrapper[Any], agent: Agent[Any], system: str | None, shown: list[Any]
    ) -> None:
        for call in self.calls.values():
            if call.approved is None:  # A shell tool's `on_approval` decides with no pause.
                call.approved = context.is_tool_approved(call.request.name, call.request.id)
        self.settle(shown)
        self.scope.system(system or "")
        self._turns[id(agent)] = self.scope.begin("decision", agent.name, agent=agent.name)

    @_observed
    def model_ends(self, agent: Agent[Any], response: ModelResponse) -> None:
        self.moved = True
        turn = self._turns.pop(id(agent), None) or self.scope.begin("decision", agent.name, agent=agent.name)
        asked = [Call(i, _items.request(i), agent.name, turn) for i in response.output if _items.is_call(i)]
        answers = _items.outputs(response.output)
        hosted = [c for c in asked if c.request.id in answers or not _items.runs_locally(c.item)]
        self.calls.update({call.request.id: call for call in asked if call not in hosted})
        usage, model = response.usage, self.model or agent.model or get_default_model()
        reported = usage.input_tokens or usage.output_tokens  # The SDK says zero when it was told nothing.
        name = getattr(model, "model", model)
        turn.finish(
            _items.text(response.output),
            model=name if isinstance(name, str) else None,
            tokens_in=usage.input_tokens if reported else None,
            tokens_out=usage.output_tokens if reported else None,
            tokens_cached=usage.input_tokens_details.cached_tokens if reported else None,
            calls=[call.request for call in asked],
            attrs=pricing_fields({"input_tokens_details": usage.input_tokens_details})["attrs"],
        )
        for call in hosted:
            self._record_hosted(call, answers.get(call.request.id, call.item))

    def _record_hosted(self, call: Call, answer: Any) -> None:
        report_ungated(self.scope, call.request.name)
        waits = _items.field(answer, "type") == "mcp_approval_request"
        self.begin(call).finish(
            _items.result(answer),
            error=_items.failure(answer),
            status="held" if waits else None,
            attrs={"hosted": True, "gated": False},
        )

    def call(self, item: Any, agent: str) -> Call:
        """The call of this item. After a resume, no turn of this recorder has asked for it."""
        call_id = _items.call_id(item)
        if call_id not in self.calls:
            self.calls[call_id] = Call(item, _items.request(item), agent)
        return self.calls[call_id]

    def begin(self, call: Call, function: object = None) -> OpenStep:
        """The call's step. The check before a pause and the tool's body share one."""
        if call.step is None:
            call_id, name, args = call.request
            call.step = self.scope.begin(
                "tool_call", name, args, agent=call.agent, call_id=call_id, turn=call.turn, function=function
            )
        return call.step

    def finish(self, call: Call, result: Any = None, **outcome: Any) -> None:
        if call.approved is not None:
            outcome["attrs"] = {**(outcome.get("attrs") or {}), "approved": call.approved}
        self.begin(call).finish(result, **outcome)
        self.calls.pop(call.request.id, None)
        self._answered.add(call.request.id)
        self.moved = True

    def hold(self, call: Call) -> None:
        """The call goes on waiting, and what becomes of it is another step."""
        self.begin(call).finish(status="held")
        call.held, call.step = True, None

    @_observed
    def handoff(self, source: Agent[Any], target: Agent[Any]) -> None:
        """The hook names no call. Of a turn's handoffs, the SDK follows the first."""
        names = set(map(_sdk.handoff_name, source.handoffs))
        asked = [call for call in self.calls.values() if call.request.name in names]
        for call in asked[:1]:
            self.finish(call, {"assistant": target.name}, attrs={"handoff": target.name})
        for call in asked[1:]:
            self._did_not_run(call, f"the turn had already handed off to {target.name}")

    @_observed
    def settle(self, items: Iterable[Any]) -> None:
        """Record the calls that have a result although no body of ours was entered."""
        answers: Mapping[str, Any] = _items.outputs(items) if self.calls else {}
        for call in [call for call_id, call in self.calls.items() if call_id in answers]:
            answer = answers[call.request.id]
            if call.request.id in self._answered:
                self.finish(call, _items.result(answer), status="duplicate", attrs={"ran": False})
            elif _items.is_function_call(call.item) or call.approved is False:
                self._did_not_run(call, str(_items.result(answer)))
            else:
                error = _items.failure(answer)
                self.finish(call, _items.result(answer), error=error, attrs={"gated": False})

    def _did_not_run(self, call: Call, reason: str) -> None:
        self.finish(call, error=reason, status="blocked", attrs={"ran": False})
        if call.review and auditcore.review(call.review).state in ("pending", "approved"):
            auditcore.withdraw(call.review, by="openai-agents", reason=reason)

    @_observed
    def pause(self) -> None:
        for call in self.calls.values():
            if not call.held:
                self.hold(call)

    @_observed
    def abort(self, error: BaseException | str) -> None:
        """Close what is open. No hook tells of a model's error, a tripwire or a cancellation."""
        for turn in self._turns.values():
            turn.finish(error=error)
        for call in list(self.calls.values()):
            if call.step:
                self.finish(call, error=error)
            elif not call.held:
                ours = _items.is_function_call(call.item)  # Whether a shell command began is not known.
                attrs = {"ran": False} if ours else {"gated": False}
                self.finish(call, error=error, status="blocked" if ours else "error", attrs=attrs)
