"""One attempt for each pass through the gate, whatever retries a guarded write has built in.

A failed attempt may have had its effect. Only the gate may decide that it can be made again.
"""

from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from types import CellType, FunctionType
from typing import Any

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.tools import BaseTool

_attempt: ContextVar["Attempt | None"] = ContextVar("auditcore_langgraph_attempt", default=None)
_RETRY_TAG = "retry:attempt:"


class Attempt(BaseCallbackHandler):
    """As a callback, it stops `with_retry`, which tags each attempt after the first."""

    raise_error = run_inline = True

    def __init__(self) -> None:
        self._last_error: BaseException | None = None
        self.sent: list[tuple[tuple[str, Any], Any]] = []
        """The MCP requests that were answered, with their results."""
        self.failure: Any = None
        """The exception or the error result of one that failed."""

    @contextmanager
    def making(self) -> Iterator[None]:
        token = _attempt.set(self)
        try:
            yield
        finally:
            _attempt.reset(token)

    def on_chain_start(self, *_: Any, tags: list[str] | None = None, **event: Any) -> None:
        if self._last_error and any(tag.startswith(_RETRY_TAG) for tag in tags or ()):
            raise self._last_error

    def on_chain_error(self, error: BaseException, **event: Any) -> None:
        self._last_error = error

    on_tool_start, on_tool_error = on_chain_start, on_chain_error


async def _send_once(request: Any, handler: Callable[[Any], Awaitable[Any]]) -> Any:
    """The innermost interceptor. A second try gets the outcome of the first."""
    if (attempt := _attempt.get()) is None:
        return await handler(request)
    if attempt.failure is not None:
        return _outcome(attempt.failure)
    call = request.name, dict(request.args)
    for earlier, result in attempt.sent:
        if earlier == call:
            return result
    attempt.failure = TimeoutError(f"{request.name} was sent, and no answer was awaited")
    try:
        result = await handler(request)
    except Exception as error:
        attempt.failure = error
        raise
    attempt.failure = result if result.isError else None
    attempt.sent.append((call, result))
    return result


async def _keep_failure(request: Any, handler: Callable[[Any], Awaitable[Any]]) -> Any:
    """The outermost interceptor. A fallback answer must not turn a failed write into one that is done."""
    result, attempt = await handler(request), _attempt.get()
    failed = getattr(result, "isError", False) or getattr(result, "status", None) == "error"
    return result if failed or attempt is None or attempt.failure is None else _outcome(attempt.failure)


def _outcome(failure: Any) -> Any:
    if isinstance(failure, Exception):
        raise failure
    return failure


def sending_once(tool: BaseTool) -> BaseTool:
    """A tool of langchain-mcp-adapters with its interceptors between two of ours. Any other as it is.

    Interceptors are that library's way to retry. It keeps them in the closure of the tool's body.
    """
    body = getattr(tool, "coroutine", None)
    if not (isinstance(body, FunctionType) and body.__module__ == "langchain_mcp_adapters.tools"):
        return tool
    cells = dict(zip(body.__code__.co_freevars, body.__closure__ or (), strict=True))
    if not (interceptors := cells.get("tool_interceptors", CellType(None)).cell_contents):
        return tool
    cells["tool_interceptors"] = CellType([_keep_failure, *interceptors, _send_once])
    twin = FunctionType(body.__code__, body.__globals__, None, body.__defaults__, tuple(cells.values()))
    twin.__annotations__ = body.__annotations__
    return tool.model_copy(update={"coroutine": twin})
