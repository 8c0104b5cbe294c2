"""Metrics, as Prometheus's own parser reads them."""

import time
from contextlib import closing, suppress

import pytest

import auditcore
from auditcore.adapter import Reader
from support.receiver import Receiver
from support.shop import Shop, chat

pytest.importorskip("auditcore_console")
from fastapi.testclient import TestClient
from prometheus_client.parser import text_string_to_metric_families

from auditcore_console._config import Config
from auditcore_console._metrics import Metrics
from auditcore_console._server import build


@pytest.fixture
def scrape():
    def samples():
        families = text_string_to_metric_families(metrics.exposition()[0].decode())
        return {
            " ".join([sample.name.removeprefix("auditcore_"), *sample.labels.values()]): sample.value
            for family in families
            for sample in family.samples
        }

    with closing(Reader()) as reader:
        metrics = Metrics(reader)
        yield samples


def pay(invoice, amount=10, *, fails=None, **options):
    shop = Shop(**options)
    shop.fail_with = fails
    with chat(invoice, labels={"subject": "ann"}) as agent, suppress(TimeoutError):
        agent.turn(shop.get_budget, "read")
        agent.turn(shop.pay, invoice=invoice, amount=amount)


def test_gauges_say_what_waits(scrape):
    pay("A", review=True)
    pay("B", fails=TimeoutError())
    auditcore.pause(reason="an incident")
    found = scrape()
    assert (found["store_up"], found["reviews_open"], found["pauses"]) == (1, 1, 1)
    assert (found["actions_waiting in_doubt"], found["actions_waiting failed_undo"]) == (1, 0)
    assert 0 < found["oldest_review_age_seconds"] < 600


def test_counters_start_at_zero_and_never_fall(scrape, cli, monkeypatch):
    pay("A", 99_999)
    assert scrape()["calls_total refused pay"] == 0
    pay("B", 99_999)
    pay("C")
    found = scrape()
    assert (found["runs_total"], found["calls_total refused pay"], found["calls_total ran pay"]) == (2, 1, 1)

    assert cli("erase", "--subject", "ann", "--apply").code == 0
    assert scrape() == found
    pay("D", 99_999)
    much_later = time.time() + 30 * 86400
    monkeypatch.setattr(time, "time", lambda: much_later)
    assert scrape()["calls_total refused pay"] == scrape()["calls_total refused pay"] == 2


def test_the_console_sends_notices_and_serves_metrics_behind_its_token(monkeypatch):
    with closing(Receiver()) as slack:
        monkeypatch.setenv("AUDITCORE_CONSOLE_SLACK_URL", slack.url)
        monkeypatch.setenv("AUDITCORE_CONSOLE_NOTICES_FILE", "notices.db")
        pay("A", review=True)
        with TestClient(build(config := Config(token="a-token")), base_url=config.url) as client:
            assert f"{config.url}/reviews/{auditcore.reviews()[0].id}|".encode() in slack.next().body
            assert client.get("/metrics").status_code == 401
            text = client.get("/metrics", headers={"authorization": "Bearer a-token"}).text
    assert "auditcore_reviews_open 1.0" in text
    assert 'auditcore_notices_total{receiver="slack",result="failed"} 0.0' in text


def test_a_store_that_is_down_gives_no_zeros(link, scrape):
    pay("A", review=True)
    assert scrape()["reviews_open"] == 1
    link.go_down()
    assert scrape() == {"store_up": 0}
    link.come_back()
