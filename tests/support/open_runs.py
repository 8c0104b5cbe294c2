"""Runs that are recorded a step at a time, so that a test can look in between."""

from auditcore import Step, Trace
from auditcore.adapter import ToolRequest, open_run


def recording(trace):
    """Yields the open run after each step of the trace, as an adapter would record it. The caller ends it."""
    run = open_run("replay", input=trace.input, nest=False)
    run.system(trace.system or "")
    asked, opened, around = {}, {}, []
    for step in trace.tool_calls:
        asked.setdefault(step.turn, []).append(ToolRequest(f"c{step.idx}", step.name, step.args))
    containers = {step.parent for step in trace.steps}

    def finish(step):
        outcome = {"error": step.error, "status": step.status, "calls": asked.get(step.idx, ())}
        opened[step.idx].finish(step.result, reads=step.reads, writes=step.writes, **outcome)

    for step in trace.steps:
        while around and around[-1].idx != step.parent:
            finish(around.pop())
        within = opened[around[-1].idx] if around else run
        opened[step.idx] = within.begin(
            step.kind, step.name, step.args, agent=step.agent, turn=opened.get(step.turn)
        )
        around.append(step) if step.idx in containers else finish(step)
        yield run
    while around:
        finish(around.pop())
    yield run


def random_run(random, turns):
    """A shop's agent that makes every kind of mistake, with few enough ids for them to collide."""
    steps = [Step("message", result="I am mia_li_3668, about order W1000001.", agent="user")]
    order, card = (lambda: f"W100000{random.randrange(4)}"), (lambda: f"card_733{random.randrange(4)}")
    calls = [
        lambda: ("get_order", {"order_id": order()}, {"card": card(), "next": order()}),
        lambda: ("get_status", {}, "waiting"),
        lambda: ("update_order", {"order_id": order(), "card_id": card()}, "ok"),
        lambda: ("refund_order", {"order_id": order(), "card_id": card()}, "ok"),
        lambda: ("send_receipt", {"order_id": "W1000001"}, "sent"),
    ]
    replies = [
        lambda: f"Order {order()} has been cancelled.",
        lambda: f"Your reference is RF-55120{random.randrange(3)}.",
        lambda: "Unfortunately that failed.",
        lambda: "All set.",
    ]
    for _ in range(turns):
        chance, turn = random.random(), len(steps)
        if chance < 0.1:
            steps.append(Step("message", result=f"Now {order()}, please.", agent="user"))
        elif chance < 0.35:
            steps.append(Step("decision", result=random.choice(replies)()))
        else:
            steps.append(Step("decision"))
            for name, args, result in [random.choice(calls)()] * random.choice([1, 1, 1, 2, 4]):
                failure = {"status": "error", "error": "it is locked"} if random.random() < 0.15 else {}
                steps.append(Step("tool_call", name, args, None if failure else result, turn=turn, **failure))
    return Trace(steps, system="You serve a shop.")
