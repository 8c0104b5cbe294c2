"""From Python 3.14 an annotation may name what is imported only for type checking, without quotes."""

import re
import sys

import pytest

import auditcore

TOOLS = """
from typing import TYPE_CHECKING, Annotated
import auditcore

if TYPE_CHECKING:
    from decimal import Decimal
    from auditcore import ToolCall
    from langchain.tools import InjectedToolCallId, ToolRuntime

def invoice_of(call: <ToolCall>) -> str:
    return "invoice"

def within(state: <Decimal>, call: <ToolCall>):
    return True, "fine"

@auditcore.reads("budget")
def budget(runtime: <ToolRuntime | None> = None) -> <Decimal>:
    return 5

@auditcore.writes(invoice_of, policy=within, key=lambda call: repr(sorted(call.arguments.items())))
def pay(
    amount: <Decimal>,
    notes: list[<Decimal>],
    host: <ToolRuntime[Decimal]>,
    call: <Annotated[str, InjectedToolCallId]>,
) -> <Decimal>:
    paid.append(amount)
"""
deferred = pytest.mark.skipif(sys.version_info < (3, 14), reason="annotations are deferred from Python 3.14")


@pytest.mark.parametrize("spelling", [r"'\1'", pytest.param(r"\1", marks=deferred)], ids=["quoted", "bare"])
def test_a_call_is_a_repeat_of_one_whose_annotations_were_quoted(spelling):
    paid = []
    for number, names in enumerate([r"'\1'", spelling]):
        tools = {"__name__": "tools", "paid": paid}
        exec(re.sub(r"<(.+?)>", names, TOOLS), tools)
        with auditcore.capture("payer"):
            assert tools["budget"]() == 5
            tools["pay"](3, [1], object(), f"call_{number}")
    assert paid == [3]
    assert [run.tool_calls[-1].args for run in auditcore.runs()] == [{"amount": 3, "notes": [1]}] * 2
