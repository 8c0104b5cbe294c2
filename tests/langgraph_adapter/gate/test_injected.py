"""Fields of the state that a tool is given, and that the model does not see."""

from __future__ import annotations

from typing import Annotated

import pytest
from langchain.agents import AgentState
from langchain_core.tools import tool
from langgraph.prebuilt import InjectedState

from auditcore import writes
from auditcore_langgraph import guard
from support.graphs import agent, all_runs, calls, user
from support.scripts import Script, asks, call, says


class Shopping(AgentState):
    customer: str


def redeem(code: str, customer: Annotated[str, InjectedState("customer")]) -> str:
    """Redeem a coupon."""
    return f"credited {customer}"


@pytest.fixture(params=["decorated", "guarded"])
def shop(request, invoke):
    def redeem_for(gate, *customers):
        redeeming = tool(gate(redeem)) if request.param == "decorated" else guard(tool(redeem), gate)
        turns = [turn for _ in customers for turn in (asks(call("redeem", code="X")), says("Done."))]
        app = agent(Script(*turns), [redeeming], state_schema=Shopping)
        told = [invoke(app, {**user("Go"), "customer": name})["messages"][-2].text for name in customers]
        return told, [status for run in all_runs() for _, status in calls(run)]

    return redeem_for


def test_one_customer_is_not_given_the_result_of_another(shop):
    told, statuses = shop(writes("coupon:{code}", key="{code}"), "ann", "bob", "ann")

    assert (statuses, told[0], told[2]) == (["ok", "blocked", "duplicate"], "credited ann", "credited ann")
    assert "credited" not in told[1]


def test_templates_name_an_injected_field(shop):
    told, statuses = shop(writes("wallet:{customer}", key="{customer}/{code}"), "ann", "bob", "bob")

    assert (told, statuses) == (["credited ann", "credited bob", "credited bob"], ["ok", "ok", "duplicate"])
    assert [list(run.tool_calls[0].writes) for run in all_runs()[:2]] == [["wallet:ann"], ["wallet:bob"]]
