"""A paused run that is resumed more than once, in each framework that can pause."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import auditcore
from support.bank import Bank, payment
from support.scripts import Script, asks, says


@pytest.fixture
def approved(driver):
    """Gives the bank, and a function that resumes the run. The write has no key to help it."""
    if not driver.pauses:
        pytest.skip("this framework has no pause of its own")

    def pause(*last_turns):
        bank = Bank(key=None, relies_on=None, policy=None, review=True)
        app = driver.adapter.instrument(driver.build(Script(asks(payment()), *last_turns), [bank.pay]))
        paused = driver.run(app, "Pay INV-1")
        auditcore.approve(auditcore.reviews()[0].id)
        return bank, lambda _=None: driver.resume(app, paused).output

    return pause


def test_two_resumes_at_once_pay_once_and_both_finish(approved):
    both = threading.Barrier(2, timeout=60)
    bank, resume = approved(*[says("Paid.", before=both.wait)] * 2)

    with ThreadPoolExecutor(2) as pool:
        outputs = list(pool.map(resume, range(2)))

    assert (bank.payments, outputs) == ([("INV-1", 4200)], ["Paid."] * 2)


def test_a_resume_that_is_sent_again_later_does_not_pay_again(approved):
    bank, resume = approved(*[says("Paid.")] * 2)

    assert ([resume(), resume()], bank.payments) == (["Paid."] * 2, [("INV-1", 4200)])
