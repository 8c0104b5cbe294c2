"""A rule file over the tools of middleware and of other people's multi-agent libraries."""

import asyncio
import gc
from typing import Annotated

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import AgentMiddleware, TodoListMiddleware
from langchain_core.messages import ToolMessage
from langchain_core.tools import BaseTool, InjectedToolCallId, tool
from langchain_mcp_adapters.client import MultiServerMCPClient
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import MessagesState, StateGraph
from langgraph.types import Command

import auditcore
from auditcore._gate.call import recall
from auditcore._gate.declare.tools import Unmarked, defined
from auditcore_langgraph import instrument
from conformance.test_rules import AFFORDABLE, pays, plain_bank, rule_file
from langgraph_adapter.test_other_peoples_apps import deep, of_the_payer, script_for, teams
from support.bank import Bank, payment, read_budget
from support.graphs import THREAD, calls, only_run, user
from support.langchain_models import ScriptedModel
from support.mcp_ledger import Ledger
from support.scripts import Script, asks, call, says

pytestmark = pytest.mark.filterwarnings("ignore:create_react_agent has been moved")


@teams
def test_a_teams_tools_and_its_handoffs_are_ruled(team, invoke):
    bank = Bank()
    books, bank.functions = plain_bank()
    work = asks(read_budget()), asks(payment("INV-2", 9000)), asks(payment())
    handoff = "task" if team is deep else "transfer_to_*"
    rules = rule_file(AFFORDABLE, f"name: few, tools: {handoff}, limit: {{max: 1, within: run}}")

    invoke(instrument(team(ScriptedModel(script_for(team, *work)), bank), rules=rules), user("Pay"), THREAD)

    assert of_the_payer(only_run()) == [("get_budget", "ok"), ("pay", "blocked"), ("pay", "ok")]
    assert books["paid"] == ["INV-1"]


def test_a_tool_that_middleware_adds_is_ruled(invoke):
    todo = {"content": "Pay", "status": "pending"}
    script = Script(
        asks(call("write_todos", todos=[todo] * 2)), asks(call("write_todos", todos=[todo])), says("Ok.")
    )
    app = create_agent(ScriptedModel(script), [], middleware=[TodoListMiddleware()])
    rules = rule_file("name: short, tools: write_todos, require: size(args.todos) < 2", tools="")

    state = invoke(instrument(app, rules=rules), user("Plan"), THREAD)

    assert (calls(only_run()), state["todos"]) == (
        [("write_todos", "blocked"), ("write_todos", "ok")],
        [todo],
    )


def desk(*steps):
    @tool
    def look_up(customer: str, call_id: Annotated[str, InjectedToolCallId]) -> ToolMessage:
        """Find a customer."""
        if customer == "ann":
            return ToolMessage('{"iban": "NL01", "open": true}', tool_call_id=call_id)
        return ToolMessage("No such customer.", tool_call_id=call_id, status="error")

    @tool
    def refund(customer: str, iban: str, call_id: Annotated[str, InjectedToolCallId]) -> str:
        """Refund a customer."""
        return "refunded"

    return create_agent(ScriptedModel(Script(*map(asks, steps), says("Ok."))), [look_up, refund])


LOOK_UP = 'tools:\n  look_up: {reads: "customer:{customer}"}\n'


@pytest.mark.parametrize("more", [[], ["name: few, tools: look_up, limit: {max: 9, within: run}"]])
def test_a_read_that_answers_with_an_error_message_has_not_succeeded(invoke, more):
    app = desk(call("look_up", customer="bo"), call("refund", customer="bo", iban="NL01"))
    rules = rule_file("name: first, tools: refund, after: {tool: look_up}", *more, tools=LOOK_UP)

    state = invoke(instrument(app, rules=rules), user("Refund"), THREAD)

    assert calls(only_run()) == [("look_up", "error"), ("refund", "blocked")]
    assert (state["messages"][2].status, state["messages"][2].text) == ("error", "No such customer.")


def test_a_decorated_read_that_answers_with_an_error_message_has_not_succeeded(invoke):
    @tool
    @auditcore.reads("customer:{customer}")
    def look_up(customer: str, call_id: Annotated[str, InjectedToolCallId]) -> ToolMessage:
        """Find a customer."""
        return ToolMessage("No such customer.", tool_call_id=call_id, status="error")

    @tool
    def refund(customer: str) -> str:
        """Refund a customer."""
        return "refunded"

    script = Script(asks(call("look_up", customer="bo")), asks(call("refund", customer="bo")), says("Ok."))
    rules = rule_file("name: first, tools: refund, after: {tool: look_up}", tools=LOOK_UP)

    invoke(
        instrument(create_agent(ScriptedModel(script), [look_up, refund]), rules=rules), user("Go"), THREAD
    )

    assert calls(only_run()) == [("look_up", "ok"), ("refund", "blocked")]


def test_rules_see_the_content_of_a_message_that_a_tool_returns(invoke):
    app = desk(call("look_up", customer="ann"), call("refund", customer="ann", iban="NL01"))
    rules = rule_file(
        "name: open, tools: refund, require: state.account.open",
        "name: known, tools: refund, sourced: [iban]",
        tools=LOOK_UP + '  refund: {writes: refunds, relies_on: {account: "customer:{customer}"}}\n',
    )

    invoke(instrument(app, rules=rules), user("Refund"), THREAD)

    assert calls(only_run()) == [("look_up", "ok"), ("refund", "ok")]


def test_a_ruled_tool_keeps_its_own_state(invoke):
    class Counter(BaseTool):
        name: str = "count"
        description: str = "Count."
        total: int = 0

        def _run(self, by: int) -> int:
            self.total += by
            return self.total

    counter, script = Counter(), Script(asks(call("count", by=2)), says("Ok."))
    rules = rule_file("name: up, tools: count, require: args.by > 0", tools="")

    invoke(instrument(create_agent(ScriptedModel(script), [counter]), rules=rules), user("Count"), THREAD)

    assert counter.total == 2


def test_the_graph_pauses_again_until_enough_people_have_approved(invoke):
    books, functions = plain_bank()
    rules = rule_file("name: two, tools: pay, review: {role: finance, people: 2}")
    agent = create_agent(ScriptedModel(pays()), list(map(tool, functions)), checkpointer=InMemorySaver())
    app = instrument(agent, rules=rules)
    state = invoke(app, user("Pay"), THREAD)

    for person in ("first", "second"):
        assert books["paid"] == []
        answer = {"review": state["__interrupt__"][0].value["review"], "approve": True, "role": "finance"}
        state = invoke(app, Command(resume={**answer, "by": person}), THREAD)

    assert books["paid"] == ["INV-1"]


def test_a_fallback_takes_over_from_a_model_that_middleware_chose(invoke):
    chosen = ScriptedModel(Script(asks(payment())))

    class Routing(AgentMiddleware):
        def wrap_model_call(self, request, handler):
            return handler(request.override(model=chosen))

        async def awrap_model_call(self, request, handler):
            return await handler(request.override(model=chosen))

    app = create_agent(ScriptedModel(Script()), list(map(tool, plain_bank()[1])), middleware=[Routing()])
    rules = rule_file("name: never, tools: pay, forbid: true, else: fallback", tools="")
    app = instrument(app, rules=rules, fallback=ScriptedModel(Script(says("No."))))

    assert invoke(app, user("Pay"))["messages"][-1].text == "No."


def test_a_fallback_is_refused_for_a_graph_that_chooses_its_own_models():
    graph = StateGraph(MessagesState).add_node("model", lambda state: {}).set_entry_point("model").compile()

    with pytest.raises(auditcore.InputError, match="fallback is for an agent that langchain's create_agent"):
        instrument(graph, fallback=ScriptedModel(Script()))


def test_a_write_with_no_runtime_can_rely_on_a_deep_agents_file(invoke):
    from deepagents import create_deep_agent

    published = []

    def publish(path: str) -> str:
        """Publish a file."""
        published.append(path)
        return "published"

    tools = """tools:
      read_file: {reads: "file:{file_path}"}
      publish: {writes: site, relies_on: {file: "file:{path}"}}\n"""
    rules = rule_file("name: seen, tools: publish, when: args.path == '/b', review: true", tools=tools)
    script = Script(
        asks(*(call("write_file", file_path=path, content="draft") for path in ("/a", "/b"))),
        asks(*(call("read_file", file_path=path) for path in ("/a", "/b"))),
        asks(call("publish", path="/a")),
        asks(call("edit_file", file_path="/a", old_string="draft", new_string="secret")),
        asks(call("publish", path="/a")),
        asks(call("publish", path="/b")),
        says("Done."),
    )
    app = instrument(create_deep_agent(ScriptedModel(script), [publish]), rules=rules, review="queue")

    invoke(app, user("Publish"))

    assert [step.status for step in only_run().tool_calls if step.name == "publish"] == [
        "ok",
        "blocked",
        "held",
    ]
    assert published == ["/a"]
    (review,) = auditcore.reviews()
    auditcore.approve(review.id, by="editor")
    with pytest.raises(auditcore.Refusal, match="it needs the injected argument 'runtime'"):
        auditcore.execute(review.id)


def test_a_review_of_a_file_tool_says_why_the_queue_cannot_run_it_and_runs_on_resume(monkeypatch):
    script = Script(asks(call("write_file", file_path="/a.txt", content="one")), says("Done."))
    rules = rule_file("name: asked, tools: write_file, review: true", tools="")
    app = instrument(deep(ScriptedModel(script), Bank()), rules=rules)
    app.invoke(user("Write"), THREAD)
    review = auditcore.approve(auditcore.reviews()[0].id, arguments={"content": "two"})

    with pytest.raises(auditcore.InputError, match=r"injected argument 'runtime'.*paused run is resumed"):
        auditcore.execute(review.id)
    with monkeypatch.context() as patch:
        patch.setattr(recall.calls, "get", lambda _: None)  # As in another process.
        with pytest.raises(auditcore.InputError, match=r"each subagent.*paused run is resumed"):
            auditcore.execute(review.id)

    assert "two" in str(app.invoke(None, THREAD)["files"]["/a.txt"])


def test_the_queue_runs_a_review_of_an_mcp_tool_that_was_loaded_before_the_run(tmp_path, monkeypatch):
    ledger, rules = Ledger(tmp_path), rule_file("name: asked, tools: pay, review: true", tools="")
    script = Script(asks(call("pay", account="1")), says("It waits."))
    with ledger.on_loopback() as url:
        client = MultiServerMCPClient({"ledger": {"transport": "streamable_http", "url": url}})
        app = instrument(create_agent(ScriptedModel(script), asyncio.run(client.get_tools())), rules=rules)
        asyncio.run(app.ainvoke(user("Pay")))
        gc.collect()
        monkeypatch.setattr(recall.calls, "get", lambda _: None)  # As in another process.

        auditcore.execute(auditcore.approve(auditcore.reviews()[0].id, arguments={"account": "2"}).id)

    assert ledger.paid == ["2"]


def test_a_tool_that_no_rule_names_is_copied_only_when_a_review_asks_for_it(monkeypatch):
    def wire(amount: int) -> str:
        """Send money."""
        return f"sent {amount}"

    def build():
        script = Script(asks(call("wire", amount=5)), says("It waits."))
        return instrument(create_agent(ScriptedModel(script), [tool(wire)]), rules="rules.yaml")

    def copies():
        return sum(found.name == "wire" for found in defined(Unmarked))

    rule_file("name: other, tools: refund, forbid: true", tools="")
    with pytest.warns(auditcore.AuditWarning, match="refund"):
        _workers_app = build()
    assert copies() == 0

    rule_file("name: asked, tools: wire, review: true", tools="")
    (_agents_app := build()).invoke(user("Pay"))
    of_the_agent = copies()
    monkeypatch.setattr(recall.calls, "get", lambda _: None)  # As in another process.

    assert auditcore.execute(auditcore.approve(auditcore.reviews()[0].id).id) == "sent 5"
    assert copies() > of_the_agent
