"""A copy of an instrumented app is instrumented, and playback tests today's guard, in every framework."""

import copy

import auditcore
from support.bank import Bank, payment, read_budget
from support.scripts import Script, asks, says


def payer(driver, bank, **options):
    script = Script(asks(read_budget()), asks(payment()), says("Paid."))
    return driver.adapter.instrument(driver.build(script, bank.functions), **options)


def test_a_copy_keeps_its_options(driver):
    bank = Bank()

    driver.run(copy.copy(payer(driver, bank, labels={"tenant": "north"})), "Pay")

    (run,) = auditcore.runs()
    assert (len(bank.payments), run.labels) == (1, {"tenant": "north"})


def test_instrument_does_not_fix_the_folder_of_the_store(driver, tmp_path, monkeypatch):
    app = payer(driver, Bank())
    (tmp_path / "later").mkdir()
    monkeypatch.chdir(tmp_path / "later")

    driver.run(app, "Pay")

    assert (tmp_path / "later/.auditcore/log.db").exists()


def test_a_tighter_policy_departs_from_the_recording(driver):
    driver.run(payer(driver, Bank()), "Pay")
    (run,) = auditcore.runs()
    frozen = Bank(policy=lambda state, action: (False, "payments are frozen"))

    played = driver.adapter.playback(payer(driver, frozen), run)

    assert ("today's guard on pay" in played.departure.reason, frozen.payments) == (True, [])
