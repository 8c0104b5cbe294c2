"""One call of a tool that the rule file names, through the core's gate."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple

from mcp_types import METHOD_NOT_FOUND, JSONRPCResponse

from auditcore import ActionBlocked, Refusal
from auditcore.adapter import Gating, NotBegun, OpenStep, Unanswered, Verbatim, warn
from auditcore_mcp._proxy.gate.advice import advise
from auditcore_mcp._proxy.gate.functions import sending_with
from auditcore_mcp._proxy.gate.outcomes import MCPToolError, rebuilt, value_of
from auditcore_mcp._proxy.gate.tools import Tool
from auditcore_mcp._proxy.wire import messages
from auditcore_mcp._proxy.wire.exchange import (
    CONVERSATION_HEADER,
    CONVERSATION_KEY,
    Exchange,
    without_tasks,
)
from auditcore_mcp._proxy.wire.messages import CALL, Json, Reply, part

_TAKEN_FOR_A_RETRY = (
    "An equal call was still running when this one came, so this one was not sent. "
    "The result is that call's. If you meant to do it a second time, call it again."
)


class RuledTool(NamedTuple):
    tool: Tool
    function: Callable[..., Awaitable[Any]]
    gating: Gating


class RuledCall:
    def __init__(
        self,
        exchange: Exchange,
        step: OpenStep,
        find: Callable[[str], RuledTool],
        timeout: float,
        *,
        overlaps: bool,
    ) -> None:
        """`overlaps`: it is taken for a retry, since an equal call had not been answered when it came."""
        self._overlaps = overlaps
        self._exchange, self._step, self._find, self._timeout = exchange, step, find, timeout
        self._request, self._params = exchange.request, part(exchange.request.params)
        self._arguments = part(self._params, "arguments")
        self._tool, self._function, self._gating = find(self._params["name"])
        self._reply: Reply | None = None
        """The server's, to this very call."""

    @property
    def can_skip_the_gate(self) -> bool:
        """A call that the gate cannot take, but would not have stopped."""
        unfit = self._params.get("task") is not None or set(self._tool.required) - self._arguments.keys()
        return bool(unfit) and not self._gating.enforced

    async def reply(self) -> Reply:
        name, step = self._tool.name, self._step
        if self._params.get("task") is not None:
            refusal = ActionBlocked(f"{name} did not run: a guarded tool cannot run as a task.")
            step.finish(error=refusal)
            return messages.error(self._request.id, METHOD_NOT_FOUND, str(refusal))
        try:
            answer = await self._through_the_gate()
        except Refusal as refusal:
            step.finish(error=refusal)
            advise(name, self._gating, self._exchange, refusal)
            return messages.tool_error(self._request, str(refusal))
        except (MCPToolError, NotBegun, Unanswered) as failure:
            step.finish(error=failure)
            advise(name, self._gating, self._exchange, failure)
            return self._with_notice(self._reply or messages.tool_error(self._request, self._lost(failure)))
        if self._reply:
            step.finish(error="the server answered with an error" if _is_error(self._reply) else None)
            return self._with_notice(self._reply)
        step.finish()
        guess = _TAKEN_FOR_A_RETRY if self._overlaps else ""
        if isinstance(answer, Verbatim):
            return self._with_notice(messages.result(self._request, answer.message), guess)
        return self._with_notice(rebuilt(self._request, self._tool, answer), guess)

    def _with_notice(self, reply: Reply, otherwise: str = "") -> Reply:
        """If the call did not run as it was made, the model must not report what it had asked for."""
        if (text := self._step.notice or otherwise) and isinstance(reply, JSONRPCResponse):
            content = reply.result.get("content")
            if isinstance(content, list):
                notice = {"type": "text", "text": text}
                return messages.result(self._request, {**reply.result, "content": [notice, *content]})
        return reply

    async def _through_the_gate(self) -> Any:
        if self._gating.enforced and (why := self._unjudgeable()):
            raise ActionBlocked(f"{self._tool.name} did not run: {why}.")
        self._step.runs_when_asked_again()  # Nothing else has this connection.
        # A client that never gets the reply will send the call again, and that one is a repeat.
        self._exchange.on_abandoned = self._step.rewind
        try:
            with self._step.active(), sending_with(self._send):
                return await self._function(**self._arguments)
        finally:
            self._exchange.on_abandoned = None
            if self._exchange.abandoned:
                self._step.rewind()

    def _unjudgeable(self) -> str | None:
        if why := self._gating.unjudgeable:
            warn(f"{self._tool.name} is refused until the rule file is mended: {why}")
            return f"{why}. A person must change the rule file"
        if self._gating.needs_conversation and self._exchange.conversation is None:
            return (
                "it is judged by the calls before it, and this request belongs to no conversation. "
                f"The client must name one in the header {CONVERSATION_HEADER}, "
                f"or in _meta as {CONVERSATION_KEY!r}"
            )
        return self._tool.misfit(self._arguments)

    async def _send(self, name: str, arguments: Json) -> Any:
        """The body of every tool: of this call, and of the reads that the gate makes for it."""
        is_own = name == self._tool.name
        tool, _, gating = self._find(name)
        reply = await (self._send_own(arguments) if is_own else self._read_again(tool, arguments))
        try:
            value = value_of(reply, tool.output_schema)
        except MCPToolError as error:
            if gating.reads and gating.had_no_effect(error):
                return None  # Nothing is there, which a write that creates it can rely on.
            raise
        return value if gating.reads else Verbatim(value, getattr(reply, "result", None))

    async def _send_own(self, arguments: Json) -> Reply:
        params = self._params
        if _chosen(self._tool, arguments) != _chosen(self._tool, self._arguments):  # A reviewer's edit.
            params = {**params, "arguments": _chosen(self._tool, arguments)}
        if self._gating.enforced or self._gating.reads:
            params = without_tasks(params)
        request, schema = self._request.model_copy(update={"params": params}), self._tool.schema
        try:
            async with asyncio.timeout(self._timeout if self._gating.enforced else None):
                self._reply = await self._exchange.ask(request, schema)
        except TimeoutError:
            raise Unanswered(f"the server gave no answer within {self._timeout:g} s") from None
        return self._reply

    async def _read_again(self, tool: Tool, arguments: Json) -> Reply:
        params = {"name": tool.name, "arguments": _chosen(tool, arguments)}
        return await self._exchange.ask(self._exchange.own_request(CALL, params), tool.schema)

    def _lost(self, failure: Exception) -> str:
        if isinstance(failure, NotBegun) or self._gating.reads:
            return f"{self._tool.name} did not run: {failure}."
        return (
            f"{self._tool.name} may or may not have taken effect: {failure}. "
            "Do not try again: a person must settle it first."
        )


def _chosen(tool: Tool, arguments: Json) -> Json:
    """Without the defaults that the gate fills in."""

    def is_filled_in(name: str, value: Any) -> bool:
        spec = tool.properties.get(name, {})
        return name not in tool.required and "default" in spec and spec["default"] == value

    return {name: value for name, value in arguments.items() if not is_filled_in(name, value)}


def _is_error(reply: Reply) -> bool:
    return bool(getattr(reply, "result", {"isError": True}).get("isError"))
