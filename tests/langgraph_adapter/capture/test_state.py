"""Edges from the writer of a state key to its readers, and a state that behaves as the plain one does."""

import copy
import dataclasses
import json
import operator
import pickle
from typing import Annotated, Literal, TypedDict

import orjson
import pytest
import yaml
from langchain_core.runnables import RunnableConfig, RunnableLambda
from langgraph.cache.memory import InMemoryCache
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.errors import InvalidUpdateError
from langgraph.graph import START, StateGraph
from langgraph.runtime import Runtime
from langgraph.store.memory import InMemoryStore
from langgraph.types import CachePolicy, Command, Overwrite, Send
from pydantic import BaseModel

from auditcore_langgraph import AuditCallbackHandler, audited, instrument
from support.graphs import THREAD, State, all_runs, build, edges, handoffs, named, nodes, only_run


@dataclasses.dataclass
class Data:
    a: int = 0
    b: int = 0
    c: int = 0


@dataclasses.dataclass(frozen=True, slots=True)
class Frozen:
    a: int = 0
    b: int = 0
    c: int = 0


class Model(BaseModel):
    a: int = 0
    b: int = 0
    c: int = 0


def record(builder, given=None, **options):
    """The run of the instrumented graph, which must return what the plain one does."""
    graph = builder.compile(**options)
    assert instrument(graph).invoke(copy.deepcopy(given or {})) == graph.invoke(copy.deepcopy(given or {}))
    return only_run()


def after_two_writers(reader, schema=State):
    return build(schema, wa=lambda _: {"a": 1}, wb=lambda _: {"b": 2}, reader=reader)


@pytest.mark.parametrize("schema", [State, Data, Frozen, Model])
def test_a_reader_depends_on_the_writer_of_the_key_that_it_read(schema, invoke):
    def reader(state):
        return {"c": (state["a"] if schema is State else state.a) + 10}

    output = invoke(instrument(after_two_writers(reader, schema).compile()), {"c": 0})

    run = only_run()
    assert (output["c"], edges(run), edges(run, "inferred")) == (11, ["wa>reader:a"], [])
    last = run.steps[-1]
    assert (last.reads, last.writes, last.result) == (["state.a"], ["state.c"], {"c": 11})
    assert handoffs(run) == ["wa>wb", "wb>reader"]


WHOLE_DICT = {
    "json": json.dumps,
    "yaml": yaml.safe_dump,
    "orjson": lambda state: orjson.dumps(state).decode(),
    "f-string": lambda state: f"{state}",
    "dict": lambda state: repr(dict(state)),
    "stars": lambda state: "{a}{b}".format(**state),
    "equal": lambda state: state == {"a": 1, "b": 2, "log": []},
    "copy": lambda state: type(state.copy()).__name__,
    "deepcopy": lambda state: type(copy.deepcopy(state)).__name__,
    "pickle": lambda state: type(pickle.loads(pickle.dumps(state))).__name__,
    "union": lambda state: repr(state | {"a": 3}),
    "items": lambda state: repr(sorted(state.items())),
}


@pytest.mark.parametrize("use", WHOLE_DICT.values(), ids=WHOLE_DICT)
def test_using_the_whole_state_works_and_gives_only_inferred_edges(use):
    run = record(after_two_writers(lambda state: {"log": [use(state)]}))

    assert (edges(run), edges(run, "inferred")) == ([], ["wa>reader:a", "wb>reader:b"])


@pytest.mark.parametrize(
    "use",
    [
        lambda state: state.get("a"),
        lambda state: "a" in state,
        lambda state: state.pop("a"),
        lambda state: state.setdefault("a", 5),
        lambda state: "{a}".format_map(state),
        lambda state: [dict(state), state["a"]][1],
    ],
)
def test_each_way_to_read_one_key_is_observed(use):
    assert edges(record(after_two_writers(lambda state: {"log": [use(state)]}))) == ["wa>reader:a"]


@pytest.mark.parametrize("schema", [Data, Frozen, Model])
def test_an_object_state_compares_prints_copies_and_pickles_as_itself(schema):
    kept = []

    def reader(state):
        plain = schema(a=1, b=2)
        assert isinstance(state, schema)
        assert state == plain == copy.copy(state) == copy.deepcopy(state)
        assert plain == state
        assert (repr(state), type(pickle.loads(pickle.dumps(state)))) == (repr(plain), schema)
        assert (state.model_dump() if schema is Model else dataclasses.asdict(state)) == {
            "a": 1,
            "b": 2,
            "c": 0,
        }
        kept.append(state)

    instrument(after_two_writers(reader, schema).compile()).invoke({"c": 0})

    assert type(kept[0]) is schema


@pytest.mark.parametrize("schema", [State, Data, Model])
def test_a_node_that_assigns_and_returns_its_state_writes_what_it_changed(schema):
    def assign(state):
        operator.setitem(state, "b", 7) if schema is State else setattr(state, "b", 7)
        return state

    def reader(state):
        return {"c": state["a"] + state["b"] if schema is State else state.a + state.b}

    run = record(build(schema, wa=lambda _: {"a": 1}, assign=assign, reader=reader), {"c": 0})

    assert [edge for edge in edges(run) if ">reader" in edge] == ["assign>reader:b", "wa>reader:a"]


def test_parallel_branches_do_not_depend_on_each_other(invoke):
    builder = build(
        edges="START>seed seed>left seed>right left>further further+right>join",
        seed=lambda _: {"a": 1, "b": 1},
        left=lambda state: {"a": state["b"] + 1},
        right=lambda state: {"b": state["a"] + 1},
        further=lambda _: None,
        join=lambda state: {"c": state["a"] + state["b"]},
    )

    invoke(instrument(builder.compile()), {})

    assert edges(only_run()) == ["left>join:a", "right>join:b", "seed>left:b", "seed>right:a"]
    assert handoffs(only_run()) == ["further>join", "left>further", "right>join", "seed>left", "seed>right"]


def test_a_reducer_keeps_every_writer_until_an_overwrite():
    run = record(
        build(
            one=lambda _: {"log": [1]},
            two=lambda _: {"log": [2]},
            first=lambda state: {"a": len(state["log"])},
            reset=lambda _: {"log": Overwrite([3])},
            second=lambda state: {"b": len(state["log"])},
        )
    )

    assert edges(run) == ["one>first:log", "reset>second:log", "two>first:log"]


@pytest.mark.parametrize("payload", [lambda n: n, lambda n: {"a": n}], ids=["scalar", "dict"])
def test_a_send_payload_is_not_the_state(payload, invoke):
    builder = build(
        edges="START>wa wa>fan work>total",
        wa=lambda _: {"a": 1},
        fan=lambda _: None,
        work=lambda given: {"log": [given["a"] if isinstance(given, dict) else given]},
        total=lambda state: {"c": sum(state["log"])},
    )
    builder.add_conditional_edges("fan", lambda _: [Send("work", payload(n)) for n in (5, 6)], ["work"])

    assert invoke(instrument(builder.compile()), {})["c"] == 11

    run = only_run()
    assert edges(run) == ["work>total:log"] * 2
    assert handoffs(run) == ["fan>work", "fan>work", "wa>fan", "work>total", "work>total"]
    assert sorted(value for step in named(run, "work") for value in step.args.values()) == [5, 6]


def test_commands_write_and_route():
    def decide(_) -> Command[Literal["yes", "no"]]:
        return [Command(update={"a": 1}), Command(update=[("b", 2)], goto="yes")]

    run = record(
        build(edges="START>decide", decide=decide, yes=lambda s: {"c": s["a"] + s["b"]}, no=lambda _: None)
    )

    assert (edges(run), handoffs(run)) == (["decide>yes:a", "decide>yes:b"], ["decide>yes"])


def test_a_router_is_no_step_and_an_unknown_key_is_no_write():
    builder = build(edges="", yes=lambda _: {"a": 1, "typo": 2}, no=lambda _: None)
    builder.add_conditional_edges(START, lambda _: "go", {"go": "yes", "stop": "no"})

    assert [(step.name, step.writes) for step in record(builder).steps] == [("yes", ["state.a"])]


def test_subgraph_steps_link_to_their_parent_graph_and_echoed_keys_are_not_writes(invoke):
    inner = build(leaf=lambda state: {"b": state["a"] + 1}).compile()
    middle = build(inner=inner).compile()
    outer = build(wa=lambda _: {"a": 1}, middle=middle, reader=lambda s: {"c": s["a"] + s["b"]}).compile()

    assert invoke(instrument(outer), {})["c"] == 3

    run = only_run()
    assert [name for name, _ in nodes(run)] == ["wa", "middle", "middle/inner", "middle/inner/leaf", "reader"]
    assert edges(run) == ["middle/inner/leaf>reader:b", "wa>middle/inner/leaf:a", "wa>reader:a"]
    assert ([step.parent for step in run.steps], run.steps[1].writes) == (
        [None, None, 1, 2, None],
        ["state.b"],
    )


def test_a_jump_to_the_parent_graph_is_no_error(invoke):
    inner = build(jump=lambda _: Command(graph=Command.PARENT, goto="landing", update={"a": 4})).compile()
    outer = build(edges="START>inner", inner=inner, landing=lambda state: {"b": state["a"]})

    assert invoke(instrument(outer.compile()), {})["b"] == 4

    run = only_run()
    assert (run.status, nodes(run)) == ("ok", [("inner", "ok"), ("inner/jump", "ok"), ("landing", "ok")])
    assert (edges(run), handoffs(run)) == (["inner>landing:a"], ["inner>inner/jump", "inner>landing"])


def test_a_graph_that_only_a_dict_holds_is_recorded_with_inferred_edges():
    held = {"x": build(wa=lambda _: {"a": 1}, reader=lambda state: {"b": state["a"]}).compile()}

    run = record(build(caller=lambda _: held["x"].invoke({})))

    assert (edges(run), edges(run, "inferred")) == ([], ["caller/wa>caller/reader:a"])


def test_conflicting_parallel_writes_fail_the_run_after_both_nodes_ended():
    builder = build(edges="START>one START>two", one=lambda _: {"a": 1}, two=lambda _: {"a": 2})

    with pytest.raises(InvalidUpdateError):
        instrument(builder.compile()).invoke({})

    assert (only_run().status, sorted(nodes(only_run()))) == ("error", [("one", "ok"), ("two", "ok")])


def test_a_list_changed_in_place_counts_as_written_and_earlier_records_keep_their_value():
    class Basket(TypedDict):
        items: list
        count: int

    run = record(
        build(
            Basket,
            fill=lambda _: {"items": ["x"]},
            sneak=lambda state: state["items"].append("y"),
            reader=lambda state: {"count": len(state["items"])},
        )
    )

    assert edges(run) == ["fill>sneak:items", "sneak>reader:items"]
    assert (run.steps[0].result, run.steps[1].node_attrs["mutated"]) == ({"items": ["x"]}, ["items"])


def test_a_cached_node_is_no_step_and_no_edge_is_invented_past_it():
    builder = build(
        wa=lambda _: {"a": 1},
        cached=(lambda _: {"a": 2}, {"cache_policy": CachePolicy()}),
        reader=lambda state: {"b": state["a"]},
    )
    app = instrument(builder.compile(cache=InMemoryCache()))

    assert app.invoke({}) == app.invoke({})

    first, second = all_runs()
    assert (edges(first), edges(second)) == (["cached>reader:a"], [])
    assert nodes(second) == [("wa", "ok"), ("reader", "ok")]


@pytest.mark.parametrize(("edit", "expected"), [(False, ["wa>reader:a"]), (True, [])])
def test_edges_cross_a_pause_unless_a_person_edited_the_state(edit, expected):
    builder = after_two_writers(lambda state: {"c": state["a"]})
    app = instrument(builder.compile(InMemorySaver(), interrupt_before=["reader"]))

    app.invoke({}, THREAD)
    assert only_run().status == "paused"
    app.invoke(None, app.update_state(THREAD, {"a": 9}) if edit else THREAD)

    assert (only_run().status, edges(only_run())) == ("ok", expected)
    assert handoffs(only_run()) == ["wa>wb", "wb>reader"]


def test_the_store_links_its_writers_and_readers(invoke):
    def remember(_, runtime: Runtime):
        runtime.store.put(("users", "ann"), "likes", {"tea": True})

    def recall(_, runtime: Runtime):
        return {"a": len(runtime.store.get(("users", "ann"), "likes").value)}

    def search(_, runtime: Runtime):
        return {"b": len(runtime.store.search(("users",)))}

    def forget(_, runtime: Runtime):
        runtime.store.delete(("users", "ann"), "likes")

    store = InMemoryStore()
    builder = build(remember=remember, recall=recall, search=search, forget=forget)

    assert invoke(instrument(builder.compile(store=store)), {}) == {"a": 1, "b": 1, "log": []}

    run = only_run()
    assert edges(run) == ["remember>recall:store:users/ann/likes", "remember>search:store:users/ann/likes"]
    assert (run.steps[-1].writes, store.search(("users",))) == (["store:users/ann/likes"], [])


def test_injection_input_schemas_sequences_and_the_original_graph_survive():
    class OnlyA(TypedDict):
        a: int

    def first(_):
        return {"a": 1, "b": 2}

    def narrow(state: OnlyA, config: RunnableConfig, runtime: Runtime):
        return {"log": [sorted(state), config["configurable"]["colour"], runtime.context]}

    builder = StateGraph(State).add_sequence([first, narrow]).add_edge(START, "first")
    builder.add_node("chain", RunnableLambda(lambda state: state["a"]) | (lambda a: {"c": a}))
    graph = builder.add_edge("narrow", "chain").compile()
    app = instrument(graph).with_config(configurable={"colour": "red"})

    assert app.invoke({}, context="ctx") == {"a": 1, "b": 2, "c": 1, "log": [["a"], "red", "ctx"]}
    graph.invoke({}, {"configurable": {"colour": "red"}})

    assert [name for name, _ in nodes(only_run())] == ["first", "narrow", "chain"]
    assert app.get_graph().draw_mermaid() == graph.get_graph().draw_mermaid()
    assert isinstance(app, type(graph))


def test_a_state_that_is_one_list_is_recorded():
    run = record(build(Annotated[list, operator.add], one=lambda _: [1], two=lambda seen: [len(seen)]), [0])

    assert (run.final_output, edges(run, "inferred")) == ([0, 1, 2], ["one>two:__root__"])


@pytest.mark.parametrize("form", ["instrument", "handler"])
def test_audited_declares_outside_resources_and_watches_the_state(form, invoke):
    @audited(writes="ledger")
    def book(_):
        return {"a": 1, "b": 2}

    @audited(reads=["ledger"])
    def report(state, config: RunnableConfig):
        return {"c": state["a"]}

    graph = build(book=book, report=report).compile()
    if form == "instrument":
        invoke(instrument(graph), {})
    else:
        invoke(graph, {}, {"callbacks": [AuditCallbackHandler()]})

    assert graph.invoke({})["c"] == 1
    run = only_run()
    assert (edges(run), edges(run, "declared")) == (["book>report:a"], ["book>report:ledger"])
    assert edges(run, "inferred") == []


def test_edges_grow_in_step_with_a_long_loop():
    builder = build(add=lambda _: {"log": [0]}, count=lambda state: {"a": len(state["log"])})
    builder.add_conditional_edges("count", lambda state: "add" if state["a"] < 200 else "__end__")

    instrument(builder.compile()).invoke({}, {"recursion_limit": 500})

    last = only_run().steps[-1]
    assert [(last.idx - edge.src_idx, edge.grade) for edge in last.deps] == [(2, "inferred"), (1, "observed")]


def test_a_state_that_a_node_keeps_as_a_value_is_a_plain_dict():
    class Kept(TypedDict):
        a: int
        before: dict

    app = instrument(build(Kept, keep=lambda state: {"before": state}).compile(InMemorySaver()))

    before = app.invoke({"a": 1}, THREAD)["before"]

    assert (type(before), before) == (dict, {"a": 1})


def test_a_copy_of_a_pydantic_state_can_be_returned_and_sent():
    builder = build(
        Model,
        edges="START>one one>two",
        one=lambda state: state.model_copy(update={"a": 1}),
        two=lambda state: Command(goto=Send("three", state)),
        three=lambda sent: {"b": sent.a, "c": int(type(sent) is Model)},
    )

    assert instrument(builder.compile(InMemorySaver())).invoke({"c": 0}, THREAD) == {"a": 1, "b": 1, "c": 1}
