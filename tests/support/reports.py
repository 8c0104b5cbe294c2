"""Runs, plans and diffs to report on."""

import json
from contextlib import suppress

import auditcore
from auditcore import Step, Trace
from support.shop import Shop, affordable

HOSTILE = (
    "</script></title></svg></pre><img src=x onerror=alert(1)><script>alert(2)</script>\"'><b id=hostile>"
    "[link](javascript:alert(3)) ![i](data:,x) **bold** `code` | # @everyone [red]rich[/red] {{7*7}}"
    "\x1b[31m\x1b]0;title\x07\r\n\u202e\x00 &amp;"
)


def pay(shop=None, *, amount=4200, falls_to=None, invoice="INV-1", reads=True, **options):
    """One run that reads a budget of 10,000 and pays. Returns its id."""
    shop = shop or Shop(**options)
    with auditcore.capture("payables") as run:
        if reads:
            shop.get_budget()
        shop.budget = shop.budget if falls_to is None else falls_to
        with suppress(auditcore.Refusal, TimeoutError):
            shop.pay(invoice, amount)
    return run.id


def decide(amount=2083.20, saw=10_000, live=1500, sink=None, **arguments):
    """An `audit` record, its action, and `replay`'s verdict on it."""
    action = auditcore.Action("wire", {"amount": amount, **arguments}, cost=amount)
    snapshot = auditcore.DependencySnapshot({"budget": saw}, captured_at=1_700_000_000)
    with auditcore.audit("approve", snapshot=snapshot, sink=sink) as decision:
        decision.model("gpt-4o", "the budget covers it").act(action)
    verdict = auditcore.replay(decision.record, live_state={"budget": live}, policy=affordable)
    return decision.record, action, verdict


def long_chat(steps, invented_at=None, order="ORD"):
    """Each call uses the order that the call before it returned, but one uses an id from nowhere."""
    messages = [{"role": "user", "content": f"Start from order {order}-000000."}]
    for n in range((steps - 1) // 2):
        used = "GHOST-777777" if 2 * n + 2 == invented_at else f"{order}-{n:06}"
        name = "update_order" if n % 2 or used.startswith("GHOST") else "get_order"
        function = {"name": name, "arguments": json.dumps({"order_id": used})}
        result = json.dumps({"next": f"{order}-{n + 1:06}", "total": 10.25 + n})
        messages += [
            {"role": "assistant", "tool_calls": [{"id": f"c{n}", "type": "function", "function": function}]},
            {"role": "tool", "tool_call_id": f"c{n}", "name": name, "content": result},
        ]
    return [*messages, {"role": "assistant", "content": "All done."}]


def report_on(trace):
    return auditcore.AuditReport.from_run(post=auditcore.analyze_run(trace))


def forked_run():
    """Step 3 rests on 1, which rests on 0; 4 rests on 3; and 2, on another branch, has no part in that."""

    def step(kind, name, at, rests_on=(), **fields):
        deps = [auditcore.DependencyEdge(*edge) for edge in rests_on]
        return Step(kind, name, deps=deps, started_at=1000 + at, ended_at=1001 + at, **fields)

    return Trace(
        [
            step("message", None, 0, result="Refund me."),
            step("tool_call", "get_order", 1, [(0, "matched")], result={"total": 49.99}),
            step("tool_call", "get_weather", 1, exec_preds=[0], result="rain"),
            step(
                "tool_call",
                "refund",
                2,
                [(1, "observed", "order")],
                exec_preds=[1, 2],
                args={"sum": 7},
                result="sent",
            ),
            step("decision", None, 3, [(3, "inferred")], tokens_in=1200, tokens_out=30, cost_usd=0.0123),
        ],
        id="forked",
    )


def hostile_store(text=HOSTILE):
    """Two runs with `text` in every place that a user or a model can put it."""

    @auditcore.reads("budget:{team}", name=text)
    def read(team):
        return {text: text + str(len(seen))}

    def policy(state, action):
        return state["budget"][text].endswith("0"), text

    @auditcore.writes(
        "invoice:{team}", name=f"pay {text}", relies_on={"budget": "budget:{team}"}, policy=policy
    )
    def write(team):
        return text

    @auditcore.writes("letter:{to}", review=True)
    def send(to):
        return text

    seen = []
    with auditcore.capture(text, text, labels={text: text}, task=text) as run:
        read(text)
        seen.append(1)
        for call in (write, send):
            with suppress(auditcore.Refusal):
                call(text)
    auditcore.reject(auditcore.reviews()[0].id, by=text, reason=text)
    with suppress(RuntimeError), auditcore.capture(text):
        with auditcore.audit(text, snapshot=auditcore.DependencySnapshot({text: text})) as decision:
            decision.model(text, text, text).act(auditcore.Action(text, {text: text}, cost=text))
            decision.attach(auditcore.Report("data", text, 1.0, text, text))
        raise RuntimeError(text)
    return run.id


def hostile_plan(text=HOSTILE):
    read = {"id": text, "volatile": True}
    return {
        "plan_id": text,
        "nodes": [
            {"idx": 0, "agent": text, "kind": "tool_call", "reads": [read], "scope": [text, f"{text}2"]},
            {
                "idx": 1,
                "agent": text,
                "kind": "decision",
                "reads": [read | {"producer": 0}],
                "writes": [f"{text}3"],
            },
        ],
    }
