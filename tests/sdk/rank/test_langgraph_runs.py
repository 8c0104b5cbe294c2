"""A real agent's nodes carry its messages and calls along, and must not count as their source."""

import pytest

import auditcore

auditcore_langgraph = pytest.importorskip("auditcore_langgraph")

from langchain.agents import create_agent  # noqa: E402
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel  # noqa: E402
from langchain_core.messages import AIMessage  # noqa: E402


class Scripted(GenericFakeChatModel):
    def bind_tools(self, *tools, **options):
        return self


def get_user(user_id: str):
    """A user's order."""
    return {"order": "AB12345"}


def refund(order_id: str, card_id: str):
    """Refund an order."""
    return "ok"


def test_a_made_up_id_and_a_second_refund_are_found_through_the_nodes():
    refunding = ("refund", {"order_id": "AB12345", "card_id": "card_7334"})
    turns = [
        AIMessage("", tool_calls=[{"name": name, "args": args, "id": f"c{n}"}])
        for n, (name, args) in enumerate([("get_user", {"user_id": "mia_li_3668"}), refunding, refunding])
    ]
    agent = create_agent(Scripted(messages=iter([*turns, AIMessage("Refunded.")])), [get_user, refund])
    auditcore_langgraph.instrument(agent).invoke({"messages": [("user", "I am mia_li_3668.")]})

    report = auditcore.analyze_run(auditcore.runs()[0])
    read, first, second = report.trace.tool_calls
    assert report.scored
    assert [edge.src_idx for edge in first.deps if edge.grade == "matched"] == [read.idx]
    assert [(finding.rule, finding.step, finding.argument) for finding in report.findings] == [
        ("unsourced_argument", first.idx, "card_id"),
        ("unsourced_argument", second.idx, "card_id"),
        ("repeated_write", second.idx, None),
    ]
