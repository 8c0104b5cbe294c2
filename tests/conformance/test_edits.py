"""A reviewer's changes and rejections reach the model, in every framework."""

from typing import Annotated

import pytest
from pydantic import Field

import auditcore
from conformance.test_rules import REVIEWED, rule_file
from support.bank import payment
from support.scripts import Script, asks, says

TOOLS = 'tools: {pay: {writes: "invoice:{invoice}"}}\n'


def app_for(driver, script, *, decorated=True, **options):
    paid = []

    def pay(team: str, invoice: str, amount: Annotated[float, Field(gt=0)]) -> str:
        """Pay an invoice."""
        paid.append(amount)
        return f"paid {invoice}"

    if decorated:
        pay = auditcore.writes("invoice:{invoice}", review=True)(pay)
    else:
        options["rules"] = rule_file(REVIEWED, tools=TOOLS)
    if not driver.pauses:
        options.pop("review", None)
    return driver.adapter.instrument(driver.build(script, [pay]), **options), paid


def lower_the_amount():
    (review,) = auditcore.reviews()
    with pytest.raises(auditcore.DecisionRefused, match="amount"):
        auditcore.approve(review.id, arguments={"amount": -1})
    return auditcore.approve(review.id, arguments={"amount": 77}).id


def was_told(script):
    told = script.prompts[-1].rpartition("A reviewer changed this call of pay")[2]
    return told != script.prompts[-1] and "77" in told and "paid INV-1" in told


@pytest.mark.parametrize("decorated", [True, False])
def test_a_resumed_call_runs_as_it_was_edited(driver, decorated):
    if not driver.pauses:
        pytest.skip("this framework has no pause of its own")
    script = Script(asks(payment()), says("Done."))
    app, paid = app_for(driver, script, decorated=decorated)
    paused = driver.run(app, "Pay")
    lower_the_amount()

    assert (driver.resume(app, paused).output, paid, was_told(script)) == ("Done.", [77], True)


@pytest.mark.parametrize("decorated", [True, False])
@pytest.mark.parametrize("by_worker", [True, False])
def test_a_model_that_asks_again_is_told_what_ran_in_its_place(driver, decorated, by_worker):
    def decide():
        review = lower_the_amount()
        if by_worker:
            auditcore.execute(review)

    script = Script(asks(payment()), asks(payment(), before=decide), says("Done."))
    app, paid = app_for(driver, script, decorated=decorated, review="queue")

    assert (driver.run(app, "Pay").output, paid, was_told(script)) == ("Done.", [77], True)


def test_a_model_that_asks_again_gets_the_rejection(driver):
    def decide():
        auditcore.reject(auditcore.reviews()[0].id, reason="not our vendor")

    script = Script(asks(payment()), asks(payment(), before=decide), says("Sorry."))
    app, paid = app_for(driver, script, review="queue")
    driver.run(app, "Pay")

    assert "rejected: not our vendor" in script.prompts[-1]
    assert (paid, len(auditcore.reviews(closed=True))) == ([], 1)
