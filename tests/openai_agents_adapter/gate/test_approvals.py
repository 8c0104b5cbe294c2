import json
import os
import subprocess
import sys
from dataclasses import dataclass, replace
from decimal import Decimal
from pathlib import Path

import pytest
from agents import (
    RunConfig,
    RunContextWrapper,
    SQLiteSession,
    ToolExecutionConfig,
    ToolGuardrailFunctionOutput,
    function_tool,
    tool_input_guardrail,
)
from pydantic import BaseModel

import auditcore
from auditcore_openai_agents import apply_reviews, guard, instrument
from conformance.test_rules import rule_file
from support.bank import Bank, payment, read_budget
from support.scripts import Script, asks, call, says
from support.sdk_agents import agent, every_way, only_run, restored, run, statuses

HELD = [("get_budget", "ok"), ("pay", "held")]


def waiting(bank, *, endings=1, run=run, tools=None, **settings):
    """An app that has paused before paying: its script, itself, and its result."""
    script = Script(asks(read_budget()), asks(payment()), *[says("Done.")] * endings)
    app = instrument(agent(script, tools or bank.functions))
    return script, app, run(app, **settings)


def only_review():
    (review,) = auditcore.reviews(closed=True)
    return review


@every_way
def test_a_native_approval_is_logged_and_the_run_goes_on_as_one(run):
    bank = Bank(review=True)
    _, app, result = waiting(bank, run=run)
    assert (only_run().status, only_review().state, bank.payments) == ("paused", "pending", [])

    state = result.to_state()
    state.approve(*result.interruptions)
    run(app, state)

    assert (only_run().status, statuses()) == ("ok", [*HELD, ("pay", "ok")])
    assert (only_review().state, len(bank.payments)) == ("executed", 1)


def test_a_native_rejection_is_logged_with_its_reason():
    script, app, result = waiting(Bank(review=True))

    state = restored(app, result)
    state.reject(*state.get_interruptions(), rejection_message="Unknown vendor")
    run(app, state)

    assert (only_review().state, only_review().note) == ("rejected", "Unknown vendor")
    assert (statuses()[-1], only_run().tool_calls[-1].error) == (("pay", "blocked"), "Unknown vendor")
    assert "Unknown vendor" in script.prompts[-1]


@pytest.mark.parametrize("key", ["{invoice}", None])
@pytest.mark.parametrize("native", [True, False])
def test_one_saved_state_that_is_resumed_twice_pays_once(key, native):
    bank = Bank(review=True, key=key)
    script, app, result = waiting(bank, endings=2)
    saved = result.to_state().to_string()
    if not native:
        auditcore.approve(only_review().id)

    for _ in range(2):
        state = restored(app, saved)
        state.approve(*state.get_interruptions()) if native else apply_reviews(state)
        run(app, state)

    assert (len(bank.payments), statuses()) == (1, [*HELD, ("pay", "ok"), ("pay", "duplicate")])
    assert "paid INV-1" in script.prompts[-1]


def test_the_tools_own_approval_is_kept_and_a_second_resume_pays_once(cli):
    bank = Bank(key=None)
    tools = [bank.get_budget, function_tool(bank.pay, needs_approval=True)]
    _, app, result = waiting(bank, endings=2, tools=tools)

    for _ in range(2):
        state = restored(app, result)
        assert apply_reviews(state) == []
        state.approve(*state.get_interruptions())
        run(app, state)

    assert (len(bank.payments), statuses()) == (1, [*HELD, ("pay", "ok"), ("pay", "duplicate")])
    assert only_run().tool_calls[2].node_attrs == {"approved": True}
    assert "own approval" in cli("report", "--format", "markdown").out


@pytest.mark.parametrize("nested", [False, True])
@pytest.mark.parametrize(("needs", "always"), [("role: finance", False), ("people: 2", True)])
def test_a_native_approval_pauses_again_while_the_review_needs_named_people(needs, always, nested):
    bank, script = Bank(relies_on=None, policy=None), Script(asks(payment()), says("Done."))
    app = agent(script, [bank.pay])
    if nested:
        outer = Script(asks(call("clerk", input="Pay")), says("Done."))
        app = agent(outer, [app.as_tool("clerk", "Pays")], "desk")
    app = instrument(app, rules=rule_file(f"name: named, tools: pay, review: {{{needs}}}", tools=""))
    state = restored(app, run(app))
    state.approve(*state.get_interruptions(), always_approve=always)

    again = run(app, state)

    assert (len(again.interruptions), only_run().status, only_review().approvers) == (1, "paused", ())
    for name in ("bo", "cy")[: only_review().needs[0].people]:
        auditcore.approve(only_review().id, by=name, role="finance")
    state = restored(app, again)
    assert apply_reviews(state) == []
    assert (run(app, state).final_output, len(bank.payments)) == ("Done.", 1)


@pytest.mark.parametrize("guarded", [False, True])
def test_the_sdk_still_pauses_on_arguments_that_its_approval_function_would_misread(guarded):
    async def large(_context, arguments, _call_id):
        return arguments["amount"] == 9999

    @function_tool(needs_approval=large)
    def send(amount: int) -> str:
        return "sent"

    tool = guard(send, auditcore.writes("account")) if guarded else send

    assert run(instrument(agent(Script(asks(call("send", amount="9999"))), [tool]))).interruptions


def test_a_worker_whose_key_cannot_approve_does_not_pay_on_a_native_approval(cli):
    assert cli("fleet", "init", "keys").code == 0
    auditcore.configure(key="keys/worker.pem", trust="keys/trust.toml", secret="keys/secret")
    bank = Bank(review=True)
    _, app, result = waiting(bank)
    state = result.to_state()
    state.approve(*result.interruptions)

    with pytest.warns(auditcore.AuditWarning, match="could not be recorded"):
        run(app, state)

    assert (bank.payments, only_review().state) == ([], "pending")


@pytest.mark.parametrize(("limit", "pauses"), [(100, True), (9999, False)])
def test_the_tools_own_approval_function_is_still_asked(limit, pauses):
    async def large(_context, arguments, _call_id):
        return arguments["amount"] > limit

    bank = Bank()
    script = Script(asks(read_budget()), asks(payment(amount=4200.0)), says("Paid."))

    result = run(instrument(agent(script, [bank.get_budget, function_tool(bank.pay, needs_approval=large)])))

    assert (bool(result.interruptions), bool(bank.payments)) == (pauses, not pauses)


RESUME = """
import sys
from auditcore_openai_agents import apply_reviews, instrument
from support.bank import Bank
from support.scripts import Script, says
from support.sdk_agents import agent, restored, run

bank = Bank(review=True, key=None)
app = instrument(agent(Script(says("Done.")), bank.functions))
state = restored(app, sys.stdin.read())
apply_reviews(state)
run(app, state)
print(bank.payments)
"""


def test_a_resume_in_another_process_is_the_same_run_and_conversation():
    _, _, result = waiting(Bank(review=True, key=None), session=SQLiteSession("chat"))
    auditcore.approve(only_review().id)

    resumed = subprocess.run(
        [sys.executable, "-c", RESUME],
        input=result.to_state().to_string(),
        env={**os.environ, "PYTHONPATH": str(Path(__file__).parents[2])},
        capture_output=True,
        text=True,
    )

    trace = only_run()
    held, paid = trace.tool_calls[1:]
    assert resumed.stdout == "[('INV-1', 4200.0)]\n", resumed.stderr
    assert (trace.status, trace.conversation, statuses()) == ("ok", "chat", [*HELD, ("pay", "ok")])
    assert paid.turn == held.turn
    assert [edge.src_idx for edge in paid.deps if edge.grade == "observed"] == [trace.tool_calls[0].idx]


def test_a_run_that_paused_inside_one_capture_resumes_inside_another():
    bank = Bank(review=True)
    with auditcore.capture("first request"):
        _, app, result = waiting(bank)
    state = restored(app, result)
    state.approve(*state.get_interruptions())

    with auditcore.capture("second request"):
        run(app, state)

    assert len(bank.payments) == 1


def test_an_undecided_review_pauses_the_run_again_with_no_second_review():
    bank = Bank(review=True)
    _, app, result = waiting(bank)

    state = restored(app, result)
    assert apply_reviews(state) == [only_review()]
    again = run(app, state)
    assert (len(again.interruptions), only_run().status, statuses()) == (1, "paused", HELD)

    auditcore.approve(only_review().id)
    state = restored(app, again)
    apply_reviews(state)
    assert run(app, state).final_output == "Done."
    assert len(bank.payments) == 1


def test_one_approval_lets_one_of_two_calls_run_and_their_finished_sibling_is_not_repeated():
    bank = Bank(review=lambda action: action.arguments["amount"] > 100, key=None)
    calls = payment("small", 1), payment("first", 500), payment("second", 500)
    app = instrument(agent(Script(asks(read_budget()), asks(*calls), says("Done.")), bank.functions))
    state = restored(app, run(app))
    reviews = {review.arguments["invoice"]: review.id for review in auditcore.reviews()}

    auditcore.approve(reviews["first"])
    assert [review.id for review in apply_reviews(state)] == [reviews["second"]]
    state = restored(app, run(app, state))
    auditcore.withdraw(reviews["second"])
    apply_reviews(state)
    run(app, state)

    assert (bank.payments, only_run().status) == ([("small", 1), ("first", 500)], "ok")


def test_always_approve_does_not_approve_a_later_review():
    bank = Bank(review=True)
    script = Script(asks(read_budget()), asks(payment()), asks(payment("INV-2", 5)), says("Done."))
    app = instrument(agent(script, bank.functions))
    state = run(app).to_state()

    state.approve(*state.get_interruptions(), always_approve=True)
    run(app, state)

    assert (bank.payments, statuses()[-1]) == ([("INV-1", 4200)], ("pay", "held"))


def test_a_native_approval_cannot_overrule_a_rejection_in_the_queue():
    bank = Bank(review=True)
    _, app, result = waiting(bank)
    auditcore.reject(only_review().id)

    state = result.to_state()
    state.approve(*result.interruptions)
    run(app, state)

    assert (bank.payments, statuses()[-1]) == ([], ("pay", "blocked"))


@pytest.mark.parametrize("native", [True, False])
@pytest.mark.parametrize("approved", [True, False])
def test_a_review_inside_an_agent_tool_pauses_the_whole_run(native, approved):
    bank = Bank(review=True, key=None)
    script = Script(
        asks(call("helper", input="Pay")), asks(read_budget()), asks(payment()), *[says("Ok.")] * 2
    )
    app = instrument(agent(script, [agent(script, bank.functions, "helper").as_tool("helper", "")], "boss"))

    state = restored(app, run(app))
    assert (only_run().status, statuses()) == ("paused", [("helper", "held"), *HELD])
    if native:
        (state.approve if approved else state.reject)(*state.get_interruptions())
    else:
        (auditcore.approve if approved else auditcore.reject)(only_review().id)
        apply_reviews(state)
    run(app, state)

    assert (len(bank.payments), only_review().state) == ((1, "executed") if approved else (0, "rejected"))
    assert statuses()[3:] == [("helper", "ok"), ("pay", "ok" if approved else "blocked")]
    assert only_run().status == "ok"


class Payee(BaseModel):
    name: str


@pytest.mark.parametrize("review", [False, True])
def test_arguments_are_judged_as_the_body_gets_them(review):
    """The SDK would pause on these whatever a `needs_approval` function said."""
    paid = []

    @auditcore.writes("account:{count}", review=review)
    def transfer(context: RunContextWrapper, to: Payee, amount: Decimal, count: int, memo: str = "-") -> str:
        paid.append((context.context, to, amount, count, memo))
        return "sent"

    script = Script(asks(call("transfer", to={"name": "Ada"}, amount="1.10", count="7")), says("Sent."))
    app = instrument(agent(script, [function_tool(transfer, strict_mode=False)]))

    result = run(app, context={"user": "u"})
    assert len(result.interruptions) == review
    if review:
        auditcore.approve(only_review().id)
        state = restored(app, result)
        apply_reviews(state)
        run(app, state)

    assert paid == [({"user": "u"}, Payee(name="Ada"), Decimal("1.10"), 7, "-")]


def test_a_policy_that_cannot_decide_pauses_the_run():
    _, _, result = waiting(Bank(policy=lambda state, action: 1 / 0))

    assert (len(result.interruptions), statuses()) == (1, HELD)
    assert "ZeroDivisionError" in only_review().reason


def test_a_call_that_a_guardrail_rejects_before_the_pause_leaves_no_open_review():
    bank = Bank(review=True)
    rejects = tool_input_guardrail(lambda _: ToolGuardrailFunctionOutput.reject_content("Not on Sundays"))
    config = RunConfig(tool_execution=ToolExecutionConfig(pre_approval_tool_input_guardrails=True))
    tools = [bank.get_budget, function_tool(bank.pay, tool_input_guardrails=[rejects])]

    waiting(bank, tools=tools, run_config=config)

    assert (only_review().state, statuses()[-1]) == ("withdrawn", ("pay", "blocked"))


def test_a_queued_review_outlives_the_chat_and_runs_once():
    bank, session, notified = Bank(review=True), SQLiteSession("chat"), []
    auditcore.configure(on_review=notified.append)
    script = Script(asks(read_budget()), asks(payment()), says("It awaits approval."), says("Not yet."))
    app = instrument(agent(script, bank.functions), review="queue")

    assert run(app, "Pay INV-1", session=session).interruptions == []
    run(app, "Any news?", session=session)
    (review,) = notified
    auditcore.approve(review.id)

    assert [auditcore.execute(review.id) for _ in range(2)] == ["paid INV-1"] * 2
    assert (review.conversation, len(bank.payments)) == ("chat", 1)


def test_a_state_from_a_newer_adapter_is_refused_by_name():
    _, app, result = waiting(Bank(review=True))
    saved = result.to_state().to_json()
    saved["trace"]["auditcore"]["version"] = 2

    with pytest.raises(auditcore.InputError, match="format 2"):
        run(app, restored(app, json.dumps(saved)))
    with pytest.raises(auditcore.InputError, match="to_state"):
        apply_reviews(result)


def test_a_state_whose_context_comes_back_as_a_dict_keeps_its_labels_and_pays():
    tenants = []

    @dataclass
    class Customer:
        tenant: str

    @auditcore.writes("invoice:{labels.tenant}:{invoice}", review=True)
    def pay(invoice: str) -> str:
        """Pay an invoice."""
        tenants.append(auditcore.current_action().labels["tenant"])
        return "paid"

    script = Script(asks(call("pay", invoice="INV-1")), says("Done."))
    app = instrument(agent(script, [pay]), labels=lambda customer: {"tenant": customer.tenant})
    state = restored(app, run(app, context=Customer("north")))
    state.approve(*state.get_interruptions())

    run(app, state)

    assert (tenants, only_run().status) == (["north"], "ok")


def test_a_state_saved_in_the_first_format_resumes():
    bank = Bank(review=True)
    turns = asks(replace(read_budget(), id="call_1")), asks(replace(payment(), id="call_2")), says("Done.")
    app = instrument(agent(Script(*turns), bank.functions))
    saved = run(app).to_state().to_json()
    first_format = (Path(__file__).parents[2] / "formats/v1/run-state-field.json").read_text()
    filled = first_format.replace("RUN", only_run().id).replace("REVIEW", only_review().id)
    saved["trace"]["auditcore"] = json.loads(filled)

    state = restored(app, json.dumps(saved))
    state.approve(*state.get_interruptions())
    run(app, state)

    assert (only_run().status, only_review().state, len(bank.payments)) == ("ok", "executed", 1)
