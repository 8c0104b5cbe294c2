"""A rule file over MCP servers, handoffs and hosted tools."""

import asyncio
import subprocess
import sys
from pathlib import Path

import pytest
from agents import Handoff, ModelProvider, RunConfig, Runner, WebSearchTool, handoff
from agents.mcp import MCPServerStreamableHttp
from pydantic import BaseModel

import auditcore
from auditcore_openai_agents import apply_reviews, instrument, playback
from conformance.test_rules import AFFORDABLE, plain_bank, rule_file
from support.bank import payment, read_budget
from support.mcp_ledger import Ledger
from support.scripts import Script, asks, call, says
from support.sdk_agents import ScriptModel, agent, every_way, only_run, statuses


def test_the_tools_of_an_mcp_server_are_ruled(tmp_path):
    ledger = Ledger(tmp_path)
    tools = (
        'tools: {get_budget: {reads: budget}, pay: {writes: "a:{account}", relies_on: {budget: budget}}}\n'
    )
    rules = rule_file("name: funded, tools: pay, require: state.budget.left > 1000", tools=tools)
    late = asks(call("pay", account="2"), before=lambda: vars(ledger).update(budget=300))
    script = Script(asks(call("get_budget")), asks(call("pay", account="1")), late, says("Done."))

    async def main(url):
        async with MCPServerStreamableHttp({"url": url}, client_session_timeout_seconds=60) as server:
            await Runner.run(instrument(agent(script, mcp_servers=[server]), rules=rules), "Pay")

    with ledger.on_loopback() as url:
        asyncio.run(main(url))

    assert (statuses(only_run())[-1], ledger.paid) == (("pay", "blocked"), ["1"])


def test_the_rules_follow_a_handoff():
    books, functions = plain_bank(300.0)
    script = Script(asks(call("transfer_to_clerk")), asks(read_budget()), asks(payment()), says("No."))
    desk = agent(script, handoffs=[agent(script, functions, "clerk")])

    asyncio.run(Runner.run(instrument(desk, rules=rule_file(AFFORDABLE)), "Pay"))

    assert (statuses(only_run())[-1], books["paid"]) == (("pay", "blocked"), [])


def test_a_hosted_tool_that_a_rule_names_is_reported():
    app = agent(Script(says("Done.")))
    app.tools.append(WebSearchTool())
    instrument(app, rules=rule_file("name: offline, tools: web_search, forbid: true", tools=""))

    with pytest.warns(match="names web_search, which runs outside the gate"):
        asyncio.run(Runner.run(app, "Search"))


goes_on = pytest.mark.skipif(
    not hasattr(Handoff, "failure_error_function"), reason="in this release a refused handoff ends the run"
)


class Escalation(BaseModel):
    priority: int


def escalating(script, rule, began, **options):
    clerk = agent(script, name="clerk")
    way = handoff(clerk, on_handoff=lambda _, given: began.append(given.priority), input_type=Escalation)
    rules = rule_file(f"name: urgent, tools: transfer_to_clerk, {rule}", tools="")
    return instrument(agent(script, handoffs=[way]), rules=rules, **options)


@goes_on
@every_way
def test_a_rule_on_a_handoff_keeps_control_where_it_is(run):
    script, began = Script(*(asks(call("transfer_to_clerk", priority=n)) for n in (1, 9)), says("Hello.")), []
    app = escalating(script, "require: args.priority > 5", began)

    assert run(app).last_agent.name == "clerk"

    assert began == [9]
    assert "it breaks the rule 'urgent'" in script.prompts[1]
    trace = only_run()
    assert statuses(trace) == [("transfer_to_clerk", "blocked"), ("transfer_to_clerk", "ok")]
    assert [step.agent for step in trace.steps if step.kind == "decision"] == ["payer", "payer", "clerk"]
    assert not playback(app, trace).departure


@goes_on
def test_a_limit_counts_handoffs_to_a_bare_agent_which_are_no_repeated_write():
    there, back = (lambda: asks(call("transfer_to_clerk"))), (lambda: asks(call("transfer_to_payer")))
    script = Script(there(), back(), there(), back(), there(), says("I will see to it."))
    desk = agent(script)
    desk.handoffs = [agent(script, name="clerk", handoffs=[desk])]
    rules = rule_file("name: twice, tools: transfer_to_clerk, limit: {max: 2, within: run}", tools="")

    assert asyncio.run(Runner.run(instrument(desk, rules=rules), "Pay")).last_agent is desk

    assert [status for _, status in statuses()] == ["ok"] * 4 + ["blocked"]
    assert "repeated_write" not in {finding.rule for finding in auditcore.analyze_run(only_run()).findings}


@goes_on
def test_a_held_handoff_goes_through_when_it_is_asked_for_after_its_approval():
    def approve():
        (review,) = auditcore.reviews()
        with pytest.raises(auditcore.DecisionRefused, match="priority: it cannot be changed"):
            auditcore.approve(review.id, arguments={"priority": 2})
        auditcore.approve(review.id, by="reviewer")
        with pytest.raises(auditcore.InputError, match="The approval stays"):
            auditcore.execute(review.id)

    again = asks(call("transfer_to_clerk", priority=1), before=approve)
    script, began = Script(asks(call("transfer_to_clerk", priority=1)), again, says("Hello.")), []

    asyncio.run(Runner.run(escalating(script, "review: true", began), "Pay"))

    assert ([status for _, status in statuses()], began) == (["held", "ok"], [1])
    held = auditcore.runs()[0].tool_calls[0]
    assert held.error.endswith("Once it is approved, call it again with the same arguments.")


def test_a_name_that_no_tool_of_a_server_matches_is_reported_after_the_first_run(tmp_path):
    rules = rule_file("name: none, tools: [get_budget, pays], forbid: true", tools="")

    async def main(url):
        async with MCPServerStreamableHttp({"url": url}, client_session_timeout_seconds=60) as server:
            app = instrument(agent(Script(says("One."), says("Two.")), mcp_servers=[server]), rules=rules)
            with pytest.warns(match="names 'pays', which no tool .* matches; did you mean 'pay'"):
                await Runner.run(app, "Hello")
            await Runner.run(app, "Hello")

    with Ledger(tmp_path).on_loopback() as url:
        asyncio.run(main(url))


@every_way
def test_a_fallback_by_name_comes_from_the_provider_and_overrides_the_config(run):
    class Provider(ModelProvider):
        def get_model(self, name):
            return ScriptModel(scripts[name])

    scripts = {"quick": Script(asks(payment())), "careful": Script(says("No."))}
    rules = rule_file("name: never, tools: pay, forbid: true, else: fallback", tools="")
    app = instrument(agent(Script(), plain_bank()[1]), rules=rules, fallback="careful")
    config = RunConfig(model="quick", model_provider=Provider())

    assert run(app, run_config=config).final_output == "No."

    assert [step.model for step in only_run().steps if step.kind == "decision"] == ["quick", "careful"]
    assert (only_run().attrs["fallback"]["model"], config.model) == ("careful", "quick")


def test_a_worker_in_the_app_s_process_runs_a_review_of_a_server_s_tool_and_app_says_why_it_cannot(tmp_path):
    ledger, rules = Ledger(tmp_path), rule_file("name: asked, tools: pay, review: true", tools="")
    script = Script(asks(call("pay", account="1")), says("Done."))

    async def main(url):
        async with MCPServerStreamableHttp({"url": url}, client_session_timeout_seconds=60) as server:
            app = instrument(agent(script, mcp_servers=[server]), rules=rules)
            state = (await Runner.run(app, "Pay")).to_state()
            review = auditcore.approve(auditcore.reviews()[0].id, arguments={"account": "2"})
            command = [
                Path(sys.executable).with_name("auditcore"),
                "review",
                "approve",
                review.id,
                "--execute",
            ]
            outside = await asyncio.to_thread(
                subprocess.run, [*command, "--app", "json"], capture_output=True
            )
            await asyncio.to_thread(auditcore.execute, review.id)
            apply_reviews(state)
            await Runner.run(app, state)
            return outside.stderr.decode()

    with ledger.on_loopback() as url:
        said = asyncio.run(main(url))

    assert (ledger.paid, "A reviewer changed this call" in script.prompts[-1]) == (["2"], True)
    assert "connects to an MCP server" in said and "when the paused run is resumed" in said
