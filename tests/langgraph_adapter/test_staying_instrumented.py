"""Copies of an app, and other tracers that change the same functions."""

import asyncio
import copy
import inspect
from functools import wraps

import pytest
import wrapt
from langchain_core.language_models import BaseChatModel
from langchain_core.tools import BaseTool
from langgraph.graph.state import CompiledStateGraph
from langgraph.store.memory import InMemoryStore

import auditcore
from auditcore_langgraph import instrument, playback
from support.bank import Bank, payment
from support.graphs import agent, build, calls, edges, only_run, user
from support.scripts import Script, asks, call, says


def remember(state, *, store):
    store.put(("notes",), "tea", {"at": 4})
    return {"a": 1}


def recall(state, *, store):
    return {"b": state["a"] + store.get(("notes",), "tea").value["at"]}


@pytest.mark.parametrize(
    "duplicate",
    [
        copy.copy,
        lambda app: app.copy(),
        lambda app: app.with_config(tags=["copy"]).with_config(recursion_limit=9),
        lambda app: app.with_retry(),
        lambda app: app.copy(update={"checkpointer": None, "store": InMemoryStore(), "name": "served"}),
        lambda app: app.builder.compile(store=InMemoryStore()),
    ],
    ids=["copy", "its_own_copy", "with_config", "with_retry", "a_servers", "compiled_again"],
)
def test_a_copy_records_as_the_app_does(duplicate, invoke):
    builder = build(remember=remember, recall=recall)
    app = instrument(builder.compile(store=InMemoryStore()), labels={"tenant": "north"})

    assert invoke(duplicate(app), {})["b"] == 5

    builder.compile(store=InMemoryStore()).invoke({})  # The user's own builder is as it was.
    assert only_run().labels == {"tenant": "north"}
    assert edges(only_run()) == ["remember>recall:a", "remember>recall:store:notes/tea"]


def test_an_app_that_is_rebuilt_from_the_parts_says_that_it_is_not_instrumented(invoke):
    app = instrument(build(first=lambda _: {"a": 1}).compile())
    rebuilt = CompiledStateGraph(**{k: v for k, v in vars(app).items() if not k.startswith("_")})

    with pytest.warns(auditcore.AuditWarning, match="has lost its instrumentation"):
        assert invoke(rebuilt, {})["a"] == 1

    invoke(instrument(rebuilt), {})
    assert only_run().status == "ok"


def removed(method):
    return inspect.unwrap(method)


def hidden(method):
    return lambda *args, **kwargs: method(*args, **kwargs)


def wrapped(method):
    return wraps(method)(hidden(method))


def proxied(method):
    return wrapt.FunctionWrapper(method, lambda inner, _, args, kwargs: inner(*args, **kwargs))


def wipe() -> str:
    """Delete everything."""
    raise AssertionError("an undeclared tool ran")


@pytest.mark.parametrize("tracer", [removed, hidden, wrapped, proxied])
def test_tools_are_answered_for_after_another_tracer_has_been_at_them(tracer, invoke, monkeypatch):
    script = Script(*[asks(call("wipe"), payment()), says("Done.")] * 2)
    app = agent(script, [wipe, Bank().pay], options={"undeclared": "block"})
    invoke(app, user("Go"))
    for name in ("run", "arun"):
        monkeypatch.setattr(BaseTool, name, tracer(vars(BaseTool)[name]))

    state = invoke(app, user("Go"))

    assert [message.status for message in state["messages"] if message.type == "tool"] == ["error"] * 2
    assert [sorted(calls(run)) for run in auditcore.runs()] == [[("pay", "blocked"), ("wipe", "blocked")]] * 2
    in_place = vars(BaseTool)["run"]
    instrument(build(idle=lambda _: {}).compile()).invoke({})
    assert vars(BaseTool)["run"] is in_place


def test_a_wrapper_that_is_taken_off_during_a_run_is_reported(monkeypatch):
    def look() -> str:
        """Look."""
        return "seen"

    turn = asks(call("look"), before=lambda: monkeypatch.setattr(BaseTool, "run", removed(BaseTool.run)))

    with pytest.warns(auditcore.AuditWarning, match="could not check look"):
        agent(Script(turn, says("Done.")), [look], options={"undeclared": "block"}).invoke(user("Go"))


def test_playback_calls_no_model_after_another_tracer_has_unwrapped_them(monkeypatch):
    script = Script(says("Hello."))
    app = agent(script, [])
    asyncio.run(app.ainvoke(user("Hi")))
    assert playback(app, only_run()).matches
    monkeypatch.setattr(BaseChatModel, "generate", removed(BaseChatModel.generate))

    assert (playback(app, only_run()).matches, len(script.prompts)) == (True, 1)
