"""`else: fallback` hands the rest of a run to another model, in every framework."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import auditcore
from conformance.test_rules import plain_bank, rule_file
from support.bank import payment, read_budget
from support.scripts import Script, asks, call, says

SMALL = "name: small, tools: pay, require: args.amount <= 100, else: fallback"
TOO_MUCH = asks(payment())


def pays_a_little():
    return asks(call("pay", team="ops", invoice="INV-2", amount=50))


def build(driver, first, second, *more, helper=False):
    books, functions = plain_bank()
    app = driver.build(first, functions, helper=functions if helper else None)
    rules = rule_file(SMALL, *more, tools="")
    return books, driver.adapter.instrument(app, rules=rules, fallback=driver.model(second))


def test_the_fallback_takes_the_rest_of_the_run_and_the_log_says_so(driver, cli):
    first = Script(asks(read_budget()), TOO_MUCH, says("The next run."))
    second = Script(asks(payment()), pays_a_little(), says("Paid a part."))
    books, app = build(driver, first, second)

    assert driver.run(app, "Pay").output == "Paid a part."
    assert driver.run(app, "Hello").output == "The next run."

    assert books["paid"] == ["INV-2"]
    assert "small" in second.prompts[0]
    fell_back, later = auditcore.runs()
    assert fell_back.attrs["fallback"]["rule"] == "small"
    assert sum("later turns went to" in note for note in fell_back.notes) == 1
    assert sum(step.kind == "decision" for step in fell_back.steps) == 5
    assert "fallback" not in later.attrs
    checked = cli("check", "--rules", "rules.yaml", "--format", "json").json
    assert {violation["outcome"] for violation in checked["violations"]} == {"block"}
    assert not driver.adapter.playback(app, fell_back).departure


def test_a_concurrent_run_of_the_same_agent_keeps_its_model(driver):
    has_fallen_back, other_has_ended = threading.Event(), threading.Event()
    first = Script(
        alpha=[TOO_MUCH],
        beta=[asks(read_budget(), before=lambda: has_fallen_back.wait(60)), says("First model.")],
    )
    waits = says("Second model.", before=lambda: (has_fallen_back.set(), other_has_ended.wait(60)))
    _, app = build(driver, first, Script(waits))

    with ThreadPoolExecutor(1) as pool:
        refused = pool.submit(driver.run, app, "alpha")
        assert driver.run(app, "beta").output == "First model."
        other_has_ended.set()
        assert refused.result().output == "Second model."


def test_a_nested_agent_and_its_caller_both_change(driver):
    first = Script(asks(driver.delegate("Pay it")), TOO_MUCH)
    _, app = build(driver, first, Script(says("I may not."), says("It may not.")), helper=True)

    assert driver.run(app, "Pay").output == "It may not."


def test_it_outlasts_a_pause(driver):
    if not driver.pauses:
        pytest.skip("the framework has no pause")
    second = Script(pays_a_little(), says("Second model."))
    books, app = build(driver, Script(TOO_MUCH), second, "name: seen, tools: pay, review: true")

    paused = driver.run(app, "Pay")
    auditcore.approve(auditcore.reviews()[0].id, by="reviewer")

    assert driver.resume(app, paused).output == "Second model."
    assert books["paid"] == ["INV-2"]


@pytest.mark.parametrize(
    "rule", [f"{SMALL}, shadow: true", "name: small, tools: pay, require: args.amount <= 100"]
)
def test_a_rule_in_shadow_or_a_plain_block_changes_no_model(driver, rule, recwarn):
    app = driver.build(Script(TOO_MUCH, says("First model.")), plain_bank()[1])
    app = driver.adapter.instrument(app, rules=rule_file(rule, tools=""), fallback=driver.model(Script()))

    assert driver.run(app, "Pay").output == "First model."


def test_with_no_fallback_it_says_so_and_blocks(driver):
    books, functions = plain_bank()
    app = driver.build(Script(TOO_MUCH, says("First model.")), functions)

    with pytest.warns(match="`else: fallback` for 'small', but no fallback model was given"):
        app = driver.adapter.instrument(app, rules=rule_file(SMALL, tools=""))
    with pytest.warns(match="no fallback model was given"):
        assert driver.run(app, "Pay").output == "First model."

    assert books["paid"] == []
    assert "fallback" not in auditcore.runs()[0].attrs


def test_what_is_no_model_is_refused(driver):
    with pytest.raises(auditcore.InputError, match="fallback is"):
        driver.adapter.instrument(driver.build(Script(), []), fallback=print)
