"""A slice of the fault simulation, and proof that it can fail. `make faults` runs all of it."""

import pytest

from auditcore._log.stores.batch import Batch
from support.link import Fault
from support.simulation import SCENARIOS, simulation


@pytest.fixture
def simulated(link):
    with simulation(link) as running:
        yield running


def test_no_fault_repeats_an_effect_loses_an_outcome_or_doubles_an_event(simulated):
    for number, name in enumerate(SCENARIOS):
        kind = Fault.KINDS[number % len(Fault.KINDS)]
        assert not list(simulated.every_round_trip(name, kind, outage=True, every=4))
    assert simulated.trials > 2 * len(SCENARIOS)


def caught(simulated, expected, kind, *, outage):
    """The background writer's round trips shift the others, so one pass can miss the one that matters."""
    passes = (simulated.every_round_trip("pay", kind, outage=outage) for _ in range(4))
    return any(expected in problem for problems in passes for problem in problems)


def test_it_catches_a_missing_fence(simulated, monkeypatch):
    monkeypatch.setattr(Batch, "fence", {})
    assert caught(simulated, "an effect repeated", "stall", outage=True)


def test_it_catches_an_append_that_does_not_know_its_earlier_try(simulated, monkeypatch):
    monkeypatch.setattr("auditcore._log.stores.postgres.appending.tried_after", lambda drafts: None)
    assert caught(simulated, "events were doubled", "lose_reply", outage=False)


def test_it_catches_an_outcome_that_is_given_up(simulated, monkeypatch):
    monkeypatch.setattr("auditcore._log.outbox.Outbox.insist", lambda outbox, duty: None)
    monkeypatch.setattr("auditcore._gate.call.effects._PATIENCE_SECONDS", 0)
    assert caught(simulated, "an outcome was lost", "lose_request", outage=True)
