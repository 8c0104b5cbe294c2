"""What a run holds is freed when it ends, however it ends."""

import asyncio
import gc
import weakref
from contextlib import suppress
from typing import Any, TypedDict

import pytest
from langchain.agents import AgentState
from langgraph.prebuilt import ToolRuntime

import auditcore
from auditcore_langgraph import instrument
from support.graphs import agent, build, user
from support.scripts import ModelDown, Script, asks, call, fails


class Upload:
    pass


class Holding(TypedDict):
    upload: Any


class Chat(AgentState):
    upload: Any


def fail(state):
    raise ModelDown


def broken(runtime: ToolRuntime) -> str:
    """Fail."""
    raise ModelDown


@auditcore.writes("printer", no_effect=ModelDown)
def broken_write(runtime: ToolRuntime) -> str:
    """Fail."""
    raise ModelDown


def inner():
    return build(Holding, fail=fail).compile()


FAILING = {
    "node": lambda: instrument(inner()),
    "router": lambda: instrument(build(Holding, ok=lambda _: {}).add_conditional_edges("ok", fail).compile()),
    "subgraph": lambda: instrument(build(Holding, sub=inner()).compile()),
    "nested_app": lambda: instrument(build(Holding, sub=instrument(inner(), name="inner")).compile()),
    "model": lambda: agent(Script(fails()), [], state_schema=Chat),
    "tool": lambda: agent(Script(asks(call("broken"))), [broken], state_schema=Chat),
    "write": lambda: agent(Script(asks(call("broken_write"))), [broken_write], state_schema=Chat),
}


@pytest.mark.parametrize("where", FAILING)
def test_a_failed_run_frees_its_state(where, invoke):
    app, given = FAILING[where](), {**user("Go"), "upload": Upload()}
    upload = weakref.ref(given["upload"])

    with pytest.raises(ModelDown):
        invoke(app, given)

    del given
    gc.collect()
    assert upload() is None


def test_a_cancelled_run_frees_its_state():
    uploads = weakref.WeakSet()

    async def main():
        async def wait(state):
            uploads.add(state["upload"])
            task.cancel()
            await asyncio.Event().wait()

        app = instrument(build(Holding, wait=wait).compile())
        task = asyncio.create_task(app.ainvoke({"upload": Upload()}))
        with suppress(asyncio.CancelledError):
            await task
        return len(uploads)

    assert asyncio.run(main()) == 1
    gc.collect()
    assert not uploads
