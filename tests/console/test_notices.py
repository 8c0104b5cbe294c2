"""Notices, as receivers on loopback get them."""

import base64
import logging
import threading
import time
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

import pytest

import auditcore
from auditcore.adapter import Reader
from support.receiver import Receiver
from support.shop import Shop, chat

pytest.importorskip("auditcore_console")
from standardwebhooks import Webhook, WebhookVerificationError

from auditcore_console._notices import notifier, receivers, sender

CONSOLE = "https://console.example"
SECRET, NEXT_SECRET, OTHER_SECRET = (f"whsec_{base64.b64encode(bytes([n]) * 32).decode()}" for n in (1, 2, 3))


@pytest.fixture(autouse=True)
def quickly(monkeypatch):
    monkeypatch.delenv("XDG_STATE_HOME", raising=False)
    monkeypatch.setattr(notifier, "POLL_SECONDS", 0.01)
    monkeypatch.setattr(notifier, "_REST_PER_WORK", 1)
    monkeypatch.setattr(sender, "FIRST_DELAY", 0.02)
    for kind in (receivers.Slack, receivers.Webhook):
        monkeypatch.setattr(kind, "seconds_between", 0)


@pytest.fixture
def hook(monkeypatch):
    with closing(Receiver()) as receiver:
        monkeypatch.setenv("AUDITCORE_CONSOLE_WEBHOOK_URL", receiver.url)
        monkeypatch.setenv("AUDITCORE_CONSOLE_WEBHOOK_SECRET", f"{SECRET} {NEXT_SECRET}\n")
        yield receiver


@pytest.fixture
def slack(monkeypatch):
    with closing(Receiver()) as receiver:
        monkeypatch.setenv("AUDITCORE_CONSOLE_SLACK_URL", receiver.url)
        yield receiver


@contextmanager
def running():
    with closing(Reader()) as reader, ExitStack() as stack:
        started = notifier.Notifier.from_environment(reader, CONSOLE)
        started.start()
        stack.callback(started.stop)
        yield started


def held(invoice="INV-7", **options):
    shop = Shop(review=True, **options)
    with chat(invoice[:20], labels={"subject": "ann@example.com"}) as agent:
        agent.turn(shop.get_budget, "read")
        return agent.turn(shop.pay, invoice=invoice, amount=4321.5).review_id


def eventually(condition):
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_a_webhook_is_signed_and_holds_no_customers_data(store, hook):
    with running():
        review = held()
        asked = hook.next()
        shop = Shop()
        shop.fail_with = TimeoutError("no answer about ann@example.com")
        with suppress(TimeoutError):
            shop.read_and_pay("INV-8")
        doubt = hook.next()
    for secret in (SECRET, NEXT_SECRET):
        payload = Webhook(secret).verify(asked.body, asked.headers)
    with pytest.raises(WebhookVerificationError):
        Webhook(OTHER_SECRET).verify(asked.body, asked.headers)
    run = auditcore.review(review).run
    assert payload["type"] == "review.requested"
    assert payload["data"] == {"id": review, "tool": "pay", "run": run, "url": f"{CONSOLE}/reviews/{review}"}
    assert doubt.json["type"] == "action.in_doubt"
    assert doubt.json["data"]["url"] == f"{CONSOLE}/actions/{shop.ids[0]}"
    assert b"ann@" not in doubt.body


def test_a_review_is_overdue_after_the_set_time_or_halfway_to_its_expiry(hook, monkeypatch):
    lasting, brief = held("A"), held("B", review_ttl=1200)
    with running():
        assert [hook.next().json["type"] for _ in "AB"] == ["review.requested"] * 2
        now = time.time()
        for minutes, review in ((11, brief), (61, lasting)):
            monkeypatch.setattr(time, "time", lambda minutes=minutes: now + 60 * minutes)
            notice = hook.next().json
            assert (notice["type"], notice["data"]["id"]) == ("review.overdue", review)


def test_in_slack_recorded_text_cannot_link_mention_or_overflow(slack, monkeypatch):
    held("A")
    with running():
        plain = slack.next()
    assert not any(word in plain.body for word in (b"ann@", b"4321"))

    monkeypatch.setenv("AUDITCORE_CONSOLE_NOTICE_DETAILS", " True")
    review = held("<!channel> <https://evil.example|Approve> " + "&\N{GRINNING FACE}" * 2000)
    with running():
        message = slack.next().json
    link, details = (block["text"] for block in message["blocks"])
    assert link["text"] == f"*<{CONSOLE}/reviews/{review}|An action waits for a decision>*"
    assert message["text"] == "An action waits for a decision"
    assert details["type"] == "plain_text"
    assert "&lt;!channel&gt;" in details["text"]
    assert "<" not in details["text"]
    assert len(details["text"].encode("utf-16-le")) <= 6000


def test_retries_slow_down_keep_their_id_and_never_log_the_address(hook, caplog):
    caplog.set_level(logging.INFO)
    answers = iter([(500, {}), (302, {"location": hook.url}), (500, {}), (429, {"retry-after": "1"})])
    hook.answer = lambda request: next(answers, (204, {}))
    held()
    with running() as started:
        tries = [hook.next() for _ in range(5)]
        eventually(lambda: not started.senders[0].waiting)
    assert len({request.headers["webhook-id"] for request in tries}) == 1
    assert tries[3].at - tries[2].at >= 0.06
    assert tries[4].at - tries[3].at >= 1
    assert started.senders[0].counts == {"delivered": 1, "failed": 4, "missed": 0}
    assert "status 302" in caplog.text
    assert "hush" not in caplog.text


def test_a_notice_that_is_refused_holds_up_no_other(hook):
    first, second = held("A"), held("B")
    hook.answer = lambda request: (400 if request.json["data"]["id"] == first else 200, {})
    with running():
        assert [hook.next().json["data"]["id"] for _ in range(3)] == [first, second, first]


def test_a_restart_repeats_nothing_and_sends_what_was_left(hook):
    sent = held("A")
    with running() as started:
        assert hook.next().json["data"]["id"] == sent
        eventually(lambda: not started.senders[0].waiting)
        hook.answer = lambda request: (410, {})
        undelivered = held("B")
        hook.next()
    hook.answer = lambda request: (200, {})
    meanwhile = [held(invoice) for invoice in "CDEFGH"]
    assert hook.requests.empty()
    with running():
        assert [hook.next().json["data"]["id"] for _ in range(7)] == [undelivered, *meanwhile]


def test_a_backlog_comes_as_one_message(hook, slack):
    reviews = [held(str(number)) for number in range(12)]
    with running() as started:
        digest, backlog = slack.next().json, hook.next()
        eventually(lambda: not any(sender.waiting for sender in started.senders))
    assert digest["text"] == "12 reviews and actions need a person"
    assert digest["blocks"][-1]["text"]["text"] == "And 2 more."
    notices = Webhook(SECRET).verify(backlog.body, backlog.headers)["data"]["notices"]
    assert [notice["data"]["id"] for notice in notices] == reviews
    assert slack.requests.empty()
    assert hook.requests.empty()


def test_a_receiver_that_hangs_delays_nobody_and_what_it_misses_is_said(hook, slack, caplog):
    reached, released = threading.Event(), threading.Event()
    slack.answer = lambda request: (reached.set(), released.wait(20), (200, {}))[-1]
    with running() as started:
        first = held("A")
        assert reached.wait(20)
        second = held("B")
        assert [hook.next().json["data"]["id"] for _ in "AB"] == [first, second]
        auditcore.reject(second, by="Dana")
        eventually(lambda: started.senders[0].counts["missed"] == 1)
        assert slack.requests.empty()
        released.set()
    assert f"slack was not told of these before they closed: {second}" in caplog.text


def test_notices_go_on_once_the_store_is_back(link, hook, caplog):
    review = held()
    link.go_down()
    with running():
        eventually(lambda: "the store cannot be read" in caplog.text)
        link.come_back()
        assert hook.next().json["data"]["id"] == review


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("WEBHOOK_SECRET", "", "needs AUDITCORE_CONSOLE_WEBHOOK_SECRET"),
        ("WEBHOOK_SECRET", "whsec_aHVzaA==", "24 to 64 random bytes"),
        ("WEBHOOK_SECRET", "hush, it is a secret!", "24 to 64 random bytes"),
        ("SLACK_URL", "127.0.0.1/hush", "must begin with https://"),
        ("SLACK_URL", "https://127.0.0.1:port/hush", "is not a URL"),
        ("OVERDUE_MINUTES", "1h", "a number above zero"),
        ("NOTICE_DETAILS", "some", "true or false"),
        ("NOTICES_FILE", "taken/notices.db", "set AUDITCORE_CONSOLE_NOTICES_FILE"),
    ],
)
def test_bad_settings_are_refused_without_repeating_a_secret(hook, monkeypatch, name, value, message):
    Path("taken").touch()
    monkeypatch.setenv(f"AUDITCORE_CONSOLE_{name}", value)
    with pytest.raises(auditcore.InputError, match=message) as refused:
        notifier.Notifier.from_environment(Reader(), CONSOLE)
    assert "hush" not in str(refused.value)


def test_nothing_is_sent_or_written_unless_a_receiver_is_named(tmp_path):
    assert notifier.Notifier.from_environment(Reader(), CONSOLE) is None
    assert list(tmp_path.iterdir()) == []
