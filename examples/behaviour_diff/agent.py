"""Two versions of a scripted support agent. Each returns its trace."""

import random
import uuid

from auditcore import Step, Trace

ORDERS = {"A-1001": {"total": 49.99, "shipped": True}, "A-1002": {"total": 120.0, "shipped": True}}


def answer(task, *, careful):
    request, order = task["request"], task.get("order")
    prompt_tokens = random.randint(950, 1050)
    if request == "question":
        steps = [Step("tool_call", "search_help", {"query": "returns"}, "30 days")]
        reply = "You have 30 days to return an order."
        if not careful:
            prompt_tokens *= 12  # the whole help centre is pasted into the prompt
    else:
        steps = [Step("tool_call", "lookup_order", {"order": order}, ORDERS[order])]
        reply = "Your order has shipped."
    if request == "refund":
        amount = ORDERS[order]["total"] if careful else 499.99  # the reply stays the same
        arguments = {"order": order, "amount": amount, "request_id": str(uuid.uuid4())}
        steps.append(Step("tool_call", "issue_refund", arguments, "ok"))
        reply = "Your order is refunded."
    if request == "cancel" and not careful:  # it no longer checks whether the order has shipped
        steps.append(Step("tool_call", "cancel_order", {"order": order}, "ok"))
        reply = "Your order is cancelled."
    steps.append(Step("llm", tokens_in=prompt_tokens, tokens_out=40, cost_usd=prompt_tokens * 2.5e-6 + 4e-4))
    return Trace(steps, reply)


def before(task):
    return answer(task, careful=True)


def after(task):
    return answer(task, careful=False)
