"""Rival resumes of one state, and states that were changed while they waited."""

import asyncio
import json
from pathlib import Path

import pytest
from agents import ModelBehaviorError, Runner, function_tool

import auditcore
from auditcore_openai_agents import apply_reviews, instrument
from support.bank import Bank, payment, read_budget
from support.processes import python
from support.scripts import Script, asks, call, says
from support.sdk_agents import agent, every_way, restored, run

HERE = Path(__file__).parent


def confirm() -> str:
    """Ask the customer."""
    return "confirmed"


def clerk(bank, *turns):
    return instrument(agent(Script(*turns), [*bank.functions, function_tool(confirm, needs_approval=True)]))


def approved(app, paused, count=None):
    state = restored(app, paused)
    for item in state.get_interruptions()[:count]:
        state.approve(item)
    return state


def paused_before_paying(bank):
    return run(clerk(bank, asks(read_budget()), asks(call("confirm")))).to_state().to_string()


@every_way
def test_a_write_that_the_model_asks_for_after_each_of_two_resumes_runs_once(run):
    bank = Bank(key=None)
    saved = paused_before_paying(bank)

    for _ in range(2):
        app = clerk(bank, asks(payment()), says("Paid."))
        assert run(app, approved(app, saved)).final_output == "Paid."

    assert len(bank.payments) == 1


def test_also_when_they_overlap_and_equal_writes_of_one_resume_all_run():
    bank = Bank(key=None)
    saved = paused_before_paying(bank)
    apps = [clerk(bank, asks(payment()), asks(payment()), says("Paid.")) for _ in range(2)]
    states = [approved(app, saved) for app in apps]

    async def both():
        await asyncio.gather(*map(Runner.run, apps, states))

    asyncio.run(both())

    assert len(bank.payments) == 2


def test_also_from_another_process():
    bank = Bank(key=None)
    saved = paused_before_paying(bank)
    printed = python(f"""
        import sys
        sys.path[:0] = [{str(HERE.parent)!r}, {str(HERE)!r}]
        from test_resumes import *
        app = clerk(bank := Bank(key=None), asks(call("pay", **payment().args)), says("Paid."))
        run(app, approved(app, {saved!r}))
        print(len(bank.payments))
    """)

    app = clerk(bank, asks(payment()), says("Paid."))
    run(app, approved(app, saved))

    assert (printed.strip(), bank.payments) == ("1", [])


def test_also_after_both_have_paused_again():
    bank = Bank(key=None)
    saved = paused_before_paying(bank)

    for _ in range(2):
        app = clerk(bank, asks(call("confirm")), asks(payment()), says("Paid."))
        run(app, approved(app, run(app, approved(app, saved))))

    assert len(bank.payments) == 1


def test_also_for_a_state_that_an_earlier_release_saved():
    bank = Bank(key=None)
    saved = paused_before_paying(bank)
    assert "auditcore_pause" in saved

    for _ in range(2):
        app = clerk(bank, asks(payment()), says("Paid."))
        run(app, approved(app, saved.replace("auditcore_pause", "unknown")))

    assert len(bank.payments) == 1


def test_equal_writes_that_are_approved_at_successive_pauses_both_run():
    bank = Bank(key=None)
    script = Script(asks(read_budget()), asks(payment(), payment()), says("Paid."))
    app = instrument(agent(script, [bank.get_budget, function_tool(bank.pay, needs_approval=True)]))

    again = run(app, approved(app, run(app), 1))
    run(app, approved(app, again))

    assert len(bank.payments) == 2


def under_review():
    bank = Bank(review=lambda action: action.arguments["amount"] > 500)
    app = clerk(bank, asks(read_budget()), asks(payment(amount=4321)), says("Done."))
    return bank, app, run(app)


@pytest.mark.parametrize("in_queue", [True, False])
@pytest.mark.parametrize("part", ["current_step", "last_processed_response", None])
def test_an_edited_call_is_refused_and_neither_amount_is_paid(part, in_queue):
    bank, app, result = under_review()
    saved = result.to_state().to_json()
    for name in [part] if part else saved:
        saved[name] = json.loads(json.dumps(saved[name]).replace(":4321", ":200").replace(": 4321", ": 200"))
    state = restored(app, json.dumps(saved))

    def resume():
        if in_queue:
            auditcore.approve(auditcore.reviews()[0].id)
            apply_reviews(state)
        else:
            state.approve(*state.get_interruptions())
        run(app, state)

    ours = in_queue and part != "last_processed_response"  # The SDK notices the others first.
    with pytest.raises(auditcore.InputError if ours else ModelBehaviorError):
        resume()
    assert bank.payments == []


def test_a_rejection_in_the_state_is_not_overruled_by_the_queue():
    bank, app, result = under_review()
    auditcore.approve(auditcore.reviews()[0].id)
    state = restored(app, result)
    state.reject(*state.get_interruptions())

    assert apply_reviews(state) == []
    run(app, state)

    assert (bank.payments, [review.state for review in auditcore.reviews(closed=True)]) == ([], ["rejected"])
