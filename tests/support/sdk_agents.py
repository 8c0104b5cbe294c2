"""The OpenAI Agents SDK on a `Script`."""

import asyncio
import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from agents import Agent, ModelResponse, Runner, RunState, Usage, function_tool
from agents.testing import ModelStep, ScriptedModel, assistant_message, function_call
from openai.types.responses import ResponseFunctionShellToolCall, ResponseFunctionWebSearch
from openai.types.responses.response_usage import InputTokensDetails

import auditcore
from support.scripts import MODEL, Call


class ScriptModel(ScriptedModel):
    """A turn's calls may also be output items, as a provider gives them for hosted and shell tools."""

    model = MODEL

    def __init__(self, script):
        self._script = script
        super().__init__([ModelStep.respond(self._respond)] * 50)

    async def _respond(self, asked):
        shown = json.dumps([asked.system_instructions, asked.input], ensure_ascii=False, default=str)
        turn = await asyncio.to_thread(self._script.answer, shown)
        output = [assistant_message(turn.text)] if turn.text else []
        output += [
            function_call(c.name, c.args, call_id=c.id) if isinstance(c, Call) else c for c in turn.calls
        ]
        usage = Usage(requests=1)
        if turn.tokens_in is not None:
            cached = InputTokensDetails(cached_tokens=turn.tokens_cached, cache_write_tokens=0)
            usage = Usage(
                1, turn.tokens_in, cached, turn.tokens_out, total_tokens=turn.tokens_in + turn.tokens_out
            )
        return ModelResponse(output, usage, None)


def agent(script, functions=(), name="payer", **fields):
    """Plain functions go under `function_tool`."""
    tools = [function_tool(tool) if callable(tool) else tool for tool in functions]
    return Agent(name, tools=tools, **{"model": ScriptModel(script), **fields})


def run(app, given="Go", **settings):
    return asyncio.run(Runner.run(app, given, **settings))


def run_sync(app, given="Go", **settings):
    """In a thread, since it leaves a loop open."""
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(Runner.run_sync, app, given, **settings).result()


def run_streamed(app, given="Go", **settings):
    async def read():
        result = Runner.run_streamed(app, given, **settings)
        async for _ in result.stream_events():
            pass
        return result

    return asyncio.run(read())


every_way = pytest.mark.parametrize("run", [run, run_sync, run_streamed])


def restored(app, result):
    """A paused run's state, after a trip through storage."""
    saved = result if isinstance(result, str) else result.to_state().to_string()
    return asyncio.run(RunState.from_string(app, saved))


def only_run():
    (found,) = auditcore.runs()
    return found


def statuses(trace=None):
    return [(step.name, step.status) for step in (trace or only_run()).tool_calls]


SEARCH = ResponseFunctionWebSearch(
    id="ws_1", type="web_search_call", status="completed", action={"type": "search", "query": "rates"}
)


def shell_call(command):
    return ResponseFunctionShellToolCall(
        id="sh_1", call_id="sh_1", type="shell_call", status="completed", action={"commands": [command]}
    )
