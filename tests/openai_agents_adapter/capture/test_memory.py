import gc
import weakref
from contextlib import suppress

import pytest

import auditcore
from auditcore_openai_agents import AuditHooks, instrument
from support.scripts import ModelDown, Script, asks, call, fails
from support.sdk_agents import agent, every_way


class Upload:
    pass


def tool_for(upload):
    @auditcore.writes("upload", policy=lambda *_: (False, "no"))  # One that ran would be kept for its undo.
    def store() -> str:
        return type(upload).__name__

    return store


@every_way
@pytest.mark.parametrize("hooks", [None, AuditHooks()])
def test_failed_runs_free_their_context_and_their_tools(run, hooks):
    alive = weakref.WeakSet()
    for _ in range(5):
        alive.add(upload := Upload())
        app = agent(Script(asks(call("store")), fails()), [tool_for(upload)])
        with suppress(ModelDown):
            run(app if hooks else instrument(app), context=upload, hooks=hooks)
    del upload, app
    gc.collect()
    gc.collect()  # The first frees what a finalizer was holding.

    assert len(alive) <= 1
