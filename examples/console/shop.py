"""A shop's guarded tools, and a support agent whose model is a script."""

from pathlib import Path
from typing import Literal
from uuid import uuid4

import auditcore
from auditcore.adapter import ToolRequest, open_run

RULES = str(Path(__file__).with_name("auditcore.yaml"))
ORDERS: dict[str, dict] = {}
PROVIDER = {"answers": True}


@auditcore.reads("order:{order}")
def get_order(order: str) -> dict:
    return dict(ORDERS[order])


def take_back(action):
    ORDERS[action.arguments["order"]]["refunded"] -= action.arguments["amount"]


@auditcore.writes(
    "order:{order}", relies_on={"order": "order:{order}"}, key="{order}", cost="amount", undo=take_back
)
def issue_refund(order: str, amount: float, method: Literal["card", "store credit"]) -> str:
    ORDERS[order]["refunded"] += amount
    if not PROVIDER["answers"]:
        raise TimeoutError("the payment provider did not answer in 30 seconds")
    return f"A refund of {amount:.2f} is on its way."


@auditcore.writes("order:{order}", relies_on={"order": "order:{order}"})
def change_address(order: str, address: dict) -> str:
    ORDERS[order]["ships_to"] = address["city"]
    return "The address is changed."


@auditcore.writes("voucher:{order}", key="{order}")
def send_voucher(order: str, value: int) -> str:
    return f"A voucher for {value} is in your mailbox."


def serve_customer(customer, wish, tool, arguments, think=lambda: None):
    """One run: the model reads the order, calls `tool`, and answers. It calls `think` in each turn."""
    run = open_run("support", conversation=arguments["order"], labels={"subject": customer}, rules=RULES)
    run.message(wish)

    def model(text=None, calls=()):
        turn = run.begin("decision")
        think()
        turn.finish(text, calls=calls, model="gpt-4o", tokens_in=2400, tokens_out=90)

    def call(function, text, **given):
        model(text, [request := ToolRequest(uuid4().hex, function.__name__, given)])
        step = run.begin("tool_call", request.name, given, call_id=request.id, function=function)
        try:
            with step.active():
                result = function(**given)
        except (auditcore.Refusal, TimeoutError) as error:
            step.finish(error=error)
            waits = isinstance(error, auditcore.ReviewRequired)
            return "A colleague will look at this shortly." if waits else "I am sorry, that did not work."
        step.finish(result)
        return result

    with run.active():
        call(get_order, "I am sorry to hear that. Let me look at your order.", order=arguments["order"])
        model(answer := call(tool, None, **arguments))
    run.end(answer)
