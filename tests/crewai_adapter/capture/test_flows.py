import asyncio
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Literal

import numpy
import pytest
from crewai.flow.async_feedback import HumanFeedbackPending
from crewai.flow.flow import Flow, and_, listen, or_, router, start
from crewai.flow.human_feedback import human_feedback
from crewai.flow.persistence import SQLiteFlowPersistence
from pydantic import BaseModel

import auditcore
from auditcore_crewai import _invoke, instrument, playback
from support.bank import Bank, payment, read_budget
from support.crews import ScriptedLLM, agent, node, only_run, solo, statuses, steps
from support.processes import python
from support.scripts import Script, asks, says

TESTS = Path(__file__).parents[2]


def follows(run, name):
    return sorted(run.steps[idx].name or "" for idx in node(run, name).exec_preds)


def rests_on(run, name):
    return {(run.steps[e.src_idx].name, e.resource) for e in node(run, name).deps if e.grade != "matched"}


class Order(BaseModel):
    sku: str = ""
    price: int = 0
    stock: int = 0
    notes: list[str] = []


def test_forks_joins_routes_and_state():
    both = threading.Barrier(2, timeout=60)

    class Buy(Flow[Order]):
        @start()
        def begin(self):
            self.state.notes.append("begun")

        @listen(begin)
        def quote(self):
            self.state.price = 7
            both.wait()
            both.wait()

        @listen(begin)
        def count(self):
            both.wait()
            self.state.stock = 3
            both.wait()

        @router(and_(quote, count))
        def decide(self) -> Literal["yes", "no"]:
            self.state.notes.append("decided")
            return "yes" if self.state.price < 10 else "no"

        @listen(or_("yes", "no"))
        def close(self, answer):
            return f"{answer} to {self.state.sku}"

    assert instrument(Buy()).kickoff(inputs={"sku": "A1"}) == "yes to A1"

    run = only_run()
    assert (run.name, run.input, run.final_output) == ("Buy", {"sku": "A1"}, "yes to A1")
    assert [follows(run, name) for name in ("count", "decide", "close")] == [
        ["begin"],
        ["count", "quote"],
        ["decide"],
    ]
    assert [node(run, name).writes for name in ("quote", "count")] == [["state.price"], ["state.stock"]]
    assert node(run, "decide").node_attrs["state"] == {"notes": {"appended": ["decided"]}}
    assert rests_on(run, "decide") == {("quote", "state.price"), ("begin", "state.notes")}
    assert rests_on(run, "close") == {("decide", "result")}
    report = auditcore.analyze_plan(Buy, runs=[run])
    assert (list(report.findings), list(report.unplanned)) == ([], [])


def payables(bank, script):
    crew, llm = solo(script, bank.functions), ScriptedLLM(script)

    class Payables(Flow):
        @start()
        def settle(self):
            return crew.kickoff()

        @listen(settle)
        def summarise(self, outcome):
            return llm.call(f"Summarise: {outcome.raw}")

    return Payables


def test_crews_agents_and_models_inside_a_flow_are_one_run():
    bank = Bank()
    flow = payables(bank, Script(asks(read_budget()), asks(payment()), says("Paid."), says("All good.")))

    instrument(flow)().kickoff()

    run = only_run()
    assert [step.name for step in steps(run, "node")] == ["settle", "crew", "job", "summarise"]
    assert (node(run, "settle").result, run.usage.input_tokens) == ("Paid.", 400)
    assert statuses(run) == [("get_budget", "ok"), ("pay", "ok")]
    assert steps(run, "decision")[-1].parent == node(run, "summarise").idx
    report = auditcore.analyze_plan(flow, runs=[run])
    assert (list(report.findings), list(report.unplanned)) == ([], [])


def test_a_flow_plays_back():
    bank, silent = Bank(), Script()
    script = Script(asks(read_budget()), asks(payment()), says("Paid."), says("All good."))
    instrument(payables(bank, script))().kickoff()

    played = playback(payables(bank, silent), only_run())

    assert (played.departure, played.output, silent.prompts, len(bank.payments)) == (None, "All good.", [], 1)


def test_an_agent_in_an_async_method():
    worker = agent(Script(says("Hello.")))

    class Greet(Flow):
        @start()
        async def greet(self):
            return (await worker.kickoff_async("Say hello")).raw

    asyncio.run(instrument(Greet()).kickoff_async())

    run = only_run()
    assert (node(run, "Payer").parent, node(run, "Payer").result) == (node(run, "greet").idx, "Hello.")


def test_a_refusal_in_the_flows_own_code_is_raised():
    bank = Bank()

    class Pay(Flow):
        @start()
        def look(self):
            bank.get_budget("ops")
            bank.drops_to(300)()

        @listen(look)
        def settle(self):
            bank.pay("ops", "INV-1", 4200)

    with pytest.raises(auditcore.ActionBlocked, match=r"is now 300\.0"):
        instrument(Pay()).kickoff()

    run = only_run()
    assert (run.status, node(run, "settle").status, bank.payments) == ("error", "blocked", [])


def test_each_lap_of_a_loop_is_a_new_call():
    bank = Bank(key=None, relies_on=None, policy=None)

    class Instalments(Flow):
        @start("again")
        def instalment(self):
            bank.pay("ops", "INV-1", 10)

        @router(instalment)
        def more(self):
            return "again" if len(bank.payments) < 3 else "done"

    instrument(Instalments()).kickoff()

    assert statuses(only_run()) == [("pay", "ok")] * 3


def test_state_that_cannot_be_compared_is_still_recorded():
    class Fit(Flow):
        @start()
        def load(self):
            self.state["rows"] = numpy.arange(3)

        @listen(load)
        def total(self):
            return int(self.state["rows"].sum())

    instrument(Fit()).kickoff()

    run = only_run()
    assert (run.status, [list(step.writes) for step in run.steps]) == ("ok", [["state.rows"], []])


def test_a_streaming_flow_is_one_run():
    class Echo(Flow):
        @start()
        def echo(self):
            return "echo"

    list(instrument(Echo(stream=True)).kickoff())

    assert only_run().final_output == "echo"


def test_a_suites_repeats_do_not_share_state():
    class Count(Flow[Order]):
        @start()
        def add(self):
            self.state.stock += 1
            return self.state.stock

    flow = instrument(Count())

    assert [_invoke(flow, {"sku": "A1"}), _invoke(flow, {"sku": "A1"})] == [1, 1]


class Later:
    def request_feedback(self, context, flow):
        raise HumanFeedbackPending(context=context)


def approval_flow(bank):
    class Approve(Flow):
        @start()
        @human_feedback(message="Pay it?", provider=Later())
        def look(self):
            return bank.get_budget("ops")

        @listen(look)
        def settle(self, answer):
            return f"{answer.feedback}: {bank.pay('ops', 'INV-1', 4200)}"

    return instrument(Approve, labels=lambda inputs: {"tenant": inputs["tenant"]})


def paused(bank):
    store, flow = SQLiteFlowPersistence("flows.db"), approval_flow(bank)
    pending = flow(persistence=store).kickoff(inputs={"tenant": "north"})
    return flow, pending.context.flow_id, store


def test_a_pause_and_a_resume_in_another_process_are_one_run():
    _, flow_id, _ = paused(Bank())
    assert (only_run().status, node(only_run(), "look").status) == ("paused", "held")

    printed = python(f"""
        import json, sys
        sys.path[:0] = [{str(TESTS)!r}, {str(TESTS / "crewai_adapter/capture")!r}]
        from test_flows import Bank, SQLiteFlowPersistence, approval_flow
        bank = Bank(key="{{labels.tenant}}/{{invoice}}")
        bank.budget = 4900.0
        approval_flow(bank).from_pending({flow_id!r}, SQLiteFlowPersistence("flows.db")).resume("yes")
        print(json.dumps(bank.payments))
    """)

    run = only_run()
    (evidence,) = run.tool_calls[-1].guard.evidence
    assert json.loads(printed.splitlines()[-1]) == [["INV-1", 4200]]
    assert (run.status, run.final_output, run.labels) == ("ok", "yes: paid INV-1", {"tenant": "north"})
    assert (evidence.seen, evidence.live) == (5000.0, 4900.0)
    assert "error" not in {step.status for step in run.steps}
    assert follows(run, "settle") == ["look"]


def test_a_pause_that_is_resumed_twice_pays_once():
    bank = Bank(key=None)
    flow, flow_id, store = paused(bank)

    for restored in [flow.from_pending(flow_id, store) for _ in range(2)]:
        restored.resume("yes")

    assert len(bank.payments) == 1
    assert statuses(only_run())[1:] == [("pay", "ok"), ("pay", "duplicate")]


def test_playback_gives_the_recorded_feedback():
    bank = Bank()
    flow, flow_id, store = paused(bank)
    flow.from_pending(flow_id, store).resume("yes")

    played = playback(flow, only_run())

    assert (played.departure, played.output, len(bank.payments)) == (None, "yes: paid INV-1", 1)


def test_overlapping_resumes_in_two_requests_pay_once():
    bank, together = Bank(key=None), threading.Barrier(2)

    class Approve(Flow):
        @start()
        @human_feedback(message="Pay it?", provider=Later())
        def look(self):
            return bank.get_budget("ops")

        @listen(look)
        def settle(self, answer):
            together.wait(60)
            return bank.pay("ops", "INV-1", 4200)

    def request(flow):
        with auditcore.capture("request"):
            return flow.resume("yes")

    store = SQLiteFlowPersistence("flows.db")
    with auditcore.capture("request"):
        flow_id = instrument(Approve(persistence=store)).kickoff().context.flow_id
    with ThreadPoolExecutor(2) as pool:
        told = list(pool.map(request, [Approve.from_pending(flow_id, store) for _ in range(2)]))

    assert (told, len(bank.payments)) == (["paid INV-1"] * 2, 1)


def test_a_pause_that_two_processes_resume_pays_once():
    bank = Bank(key=None)
    flow, flow_id, store = paused(bank)
    here = flow.from_pending(flow_id, store)

    python(f"""
        import sys
        sys.path[:0] = [{str(TESTS)!r}, {str(TESTS / "crewai_adapter/capture")!r}]
        from test_flows import Bank, SQLiteFlowPersistence, approval_flow
        store = SQLiteFlowPersistence("flows.db")
        approval_flow(Bank(key=None)).from_pending({flow_id!r}, store).resume("yes")
    """)
    here.resume("yes please")

    assert (bank.payments, statuses(only_run())[1:]) == ([], [("pay", "ok"), ("pay", "duplicate")])
