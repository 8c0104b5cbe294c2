"""What every front hands its requests to. All but tool calls and tool lists pass untouched."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from mcp_types import (
    CONNECTION_CLOSED,
    INTERNAL_ERROR,
    INVALID_PARAMS,
    SERVER_INFO_META_KEY,
    JSONRPCMessage,
    JSONRPCNotification,
    JSONRPCResponse,
)

from auditcore import ActionBlocked
from auditcore.adapter import GatewayRules, NotBegun, OpenStep, Unanswered, report_unmatched, warn
from auditcore_mcp._proxy.gate.changes import record_definitions
from auditcore_mcp._proxy.gate.conversations import Conversations
from auditcore_mcp._proxy.gate.functions import gated_function
from auditcore_mcp._proxy.gate.outcomes import MCPToolError, value_of
from auditcore_mcp._proxy.gate.retries import Attempt, OpenCalls
from auditcore_mcp._proxy.gate.ruled_call import RuledCall, RuledTool
from auditcore_mcp._proxy.gate.tools import Catalog, Tool
from auditcore_mcp._proxy.wire import messages
from auditcore_mcp._proxy.wire.exchange import Exchange
from auditcore_mcp._proxy.wire.messages import CALL, LIST, Json, Reply, part
from auditcore_mcp._proxy.wire.servers import Server


class Proxy:
    def __init__(
        self,
        server: Server,
        rules: GatewayRules,
        *,
        name: str | None,
        labels: Mapping[str, str],
        timeout: float,
    ) -> None:
        self.server, self._rules, self._name, self._timeout = server, rules, name, timeout
        self.conversations = Conversations(rules.file, labels)
        self.catalog = Catalog(self._on_listed)
        self._functions: dict[str, Callable[..., Awaitable[Any]]] = {}
        self._open_calls = OpenCalls(self._may_run_twice)
        self._comparing = ThreadPoolExecutor(1)
        self._has_matched_names = False

    @property
    def name(self) -> str:
        """The user's for the server, or else the first that it gave itself. Never its command line."""
        return self._name or self.server.name

    async def reply(self, exchange: Exchange) -> Reply:
        request = exchange.request
        try:
            reply = await (self._call(exchange) if request.method == CALL else exchange.forward())
        except (NotBegun, Unanswered) as failure:
            return messages.error(request.id, CONNECTION_CLOSED, str(failure))
        except Exception as error:
            warn(f"the proxy failed on {request.method}: {error!r}")
            return messages.error(request.id, INTERNAL_ERROR, "the auditcore proxy failed on this request")
        if isinstance(reply, JSONRPCResponse):
            self._learn_name(reply.result)
            if request.method == LIST:
                self.catalog.note(reply.result)
        return reply

    def overhear(self, message: JSONRPCMessage) -> None:
        """Take note of something that the server tells a client."""
        if isinstance(message, JSONRPCNotification) and message.method == "notifications/tools/list_changed":
            self.catalog.outdate()

    async def close(self) -> None:
        await self.conversations.close()
        await asyncio.to_thread(self._comparing.shutdown)
        await self.server.close()

    def _learn_name(self, result: Json) -> None:
        if self._name is None:
            name = (part(result, "serverInfo") or part(result, "_meta", SERVER_INFO_META_KEY)).get("name")
            self._name = name if name and isinstance(name, str) else None

    def _on_listed(self, page: Json, tools: list[Tool]) -> None:
        self._learn_name(page)
        self._comparing.submit(record_definitions, self.name, tools)
        if file := self._rules.file:
            # Also for those that are not called: the gate may have to repeat an earlier process's read.
            self._functions.update((tool.name, gated_function(tool, file)) for tool in tools)

    async def _call(self, exchange: Exchange) -> Reply:
        params = part(exchange.request.params)
        name, arguments = params.get("name"), params.get("arguments")
        if not (isinstance(name, str) and isinstance(arguments, dict | None)):
            if not self._rules.file:
                return await exchange.forward()
            problem = "a tool call needs a name, and an object as its arguments"
            return messages.error(exchange.request.id, INVALID_PARAMS, problem)
        with (
            self.conversations.run_of(exchange, self.name) as run,
            self._open_calls.attempt(exchange, name, arguments or {}) as attempt,
        ):
            step = run.begin("tool_call", name, attempt.arguments, shared_site=attempt.identity)
            try:
                if self._rules.file and (reply := await self._gated(exchange, step, name, attempt)):
                    return reply
                return await self._recorded(exchange, step, name)
            except BaseException as error:
                step.finish(error=error)
                raise

    async def _gated(self, exchange: Exchange, step: OpenStep, name: str, attempt: Attempt) -> Reply | None:
        """None for a call that is only to be recorded."""
        if is_ruled := step.is_ruled(name):
            step.decided_now()
        if is_ruled or name not in self.catalog.tools:
            await self._list_tools(exchange)
        if name not in self.catalog.tools and (meant := self._enforced_lookalike(step, name)):
            refusal = ActionBlocked(f"{name} did not run: the server calls that tool {meant}.")
            step.finish(error=refusal)
            return messages.tool_error(exchange.request, str(refusal))
        if not is_ruled:
            return None
        if attempt.retries:
            await attempt.retries.wait()
        call = RuledCall(exchange, step, self._ruled, self._timeout, overlaps=attempt.retries is not None)
        return None if call.can_skip_the_gate else await call.reply()

    async def _list_tools(self, exchange: Exchange) -> None:
        await self.catalog.complete(exchange)
        if self.catalog.tools and not self._has_matched_names:
            self._has_matched_names = True
            report_unmatched(list(self.catalog.tools), self._rules.file)

    def _enforced_lookalike(self, step: OpenStep, name: str) -> str | None:
        """A lenient server would take `Write-File` for `write_file`, and the rule file would not."""

        def letters(text: str) -> str:
            return "".join(filter(str.isalnum, text.casefold()))

        alike = (other for other in self.catalog.tools if letters(other) == letters(name))
        return next((other for other in alike if self._ruled(other).gating.enforced), None)

    def _may_run_twice(self, name: str) -> bool:
        gating = self._rules.file and self._ruled(name).gating
        return bool(gating and gating.enforced and not (gating.reads or gating.has_key))

    def _ruled(self, name: str) -> RuledTool:
        """A tool that the server does not list is gated too, with no schema."""
        assert self._rules.file
        tool = self.catalog.tools.get(name) or Tool({"name": name})
        function = self._functions.get(name) or gated_function(tool, self._rules.file)
        return RuledTool(tool, function, self._rules.of(function))

    async def _recorded(self, exchange: Exchange, step: OpenStep, name: str) -> Reply:
        if self.server.is_remote and messages.stateless_revision(exchange.request):
            await self.catalog.complete(exchange)  # Its schema says which arguments go in headers.
        tool = self.catalog.tools.get(name)
        reply = await exchange.forward(tool.schema if tool else None)
        with step.observing():
            try:
                step.finish(value_of(reply, tool.output_schema if tool else None))
            except (MCPToolError, NotBegun, Unanswered) as failure:
                step.finish(error=failure)
        return reply
