"""The tools behind tests/formats/v2/ruled."""

import auditcore

RULES = """\
rules:
  - {name: customer first, tools: desk_refund, after: {tool: desk_look_up}}
  - {name: known accounts, tools: desk_refund, sourced: to}
  - {name: cap, tools: desk_refund, limit: {sum: args.amount, max: 150, per: labels.subject, within: 36500d}}
  - {name: finance, tools: desk_refund, when: args.amount > 100, review: {role: finance, people: 2}}
"""


def chat(customer):
    return auditcore.capture("desk", f"chat-{customer}", labels={"subject": customer}, rules="rules.yaml")


@auditcore.reads("customer:{customer}", name="desk_look_up")
def look_up(customer: str) -> dict:
    return {"account": f"ACC-{customer}"}


@auditcore.writes("order:{order}", key="{order}", name="desk_refund")
def refund(order: str, amount: int, to: str) -> str:
    return f"refunded {amount}"


@auditcore.writes("voucher", name="desk_voucher")
def send_voucher() -> str:
    return "sent"
