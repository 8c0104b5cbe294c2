"""What the pages tell a person. These need no browser."""

import threading

import pytest

import auditcore
from auditcore_console._jobs import desk
from support.console import TOKEN, ask, faults, hidden_fields, wait_until


def test_a_pause_of_a_misspelt_tool_says_that_it_may_hold_nothing(start, recwarn):
    client = start().client(TOKEN)
    ask(5)
    for name, is_doubted in [("refund", False), ("ref*", False), ("refnd", True)]:
        client.post("/pause", data={"scope": "tool", "name": name, "reason": "a bad feed"})
        assert ("may hold nothing" in client.get("/attention").text) is is_doubted


def test_a_lookup_that_cannot_tell_sends_nobody_to_a_terminal(start):
    client = start(has_tools=True).client(TOKEN)
    faults.update({"refund", "lookup"})
    answer = client.post(f"/api/actions/{ask(5).action_id}/settle", json={"outcome": "look_up"})
    assert answer.status_code == 409 and "auditcore resolve" not in answer.text


def test_an_edit_that_needs_more_people_leads_to_its_new_review_which_names_them_all(start):
    client = start().client(TOKEN)
    first = auditcore.approve(ask(500).review.id, by="ann", role="finance", arguments={"amount": 2000}).id
    with pytest.raises(auditcore.ReviewRequired) as held:
        auditcore.execute(first)
    second = held.value.review_id
    assert f'href="/reviews/{second}">Open the new review' in client.get(f"/reviews/{first}").text
    for name in ("ann", "bob"):
        auditcore.approve(second, by=name, role="finance")
    auditcore.execute(second)
    page = client.get(f"/reviews/{second}").text
    assert "Approved by ann and bob" in page and page.count("four eyes") == 1
    assert "by ann and bob" in client.get(f"/actions/{auditcore.review(second).action_id}").text


def test_an_edit_that_was_changed_back_is_shown_and_can_be_approved(start):
    client, review = start().client(TOKEN), ask(2000).review.id
    auditcore.approve(review, by="ann", role="finance", arguments={"amount": 1500})
    assert "chosen before the request was changed" in client.get(f"/reviews/{review}").text
    auditcore.approve(review, by="bob", role="finance", arguments={"amount": 2000})
    page = client.get(f"/reviews/{review}").text
    assert "bob changed it back" in page
    client.post(f"/reviews/{review}/approve", data=hidden_fields(page))
    assert auditcore.review(review).state == "approved"


def test_an_unexpected_failure_keeps_the_headers_and_tells_nothing(start, monkeypatch):
    console = start()
    monkeypatch.setattr(console.app.state.desk.reader, "runs", lambda **_: {}["a secret"])
    answer = console.client(TOKEN).get("/runs")
    assert answer.status_code == 500 and "a secret" not in answer.text
    assert "default-src 'none'" in answer.headers["content-security-policy"]


def test_json_that_is_not_sent_as_json_is_told_the_header(start):
    answer = (
        start()
        .client(TOKEN)
        .post(
            "/api/reviews/x/approve",
            content=b'{"reason": "ok"}',
            headers={"Content-Type": "application/x-www-form-urlencoded"},
        )
    )
    assert answer.status_code == 422 and "Content-Type" in answer.json()["detail"]


def test_the_pages_say_so_until_the_store_exists(start):
    client = start().client(TOKEN)
    assert "There is no store yet at" in client.get("/").text
    ask(5)
    assert "There is no store" not in client.get("/").text


def test_the_overview_says_that_it_is_counting_and_counts_once(start, monkeypatch):
    console, counted, asked = start(), threading.Event(), []
    client, reader = console.client(TOKEN), console.app.state.desk.reader
    ask(5)

    def slowly(since, overview=reader.overview, **options):
        asked.append(since)
        counted.wait(60)
        return overview(since, **options)

    monkeypatch.setattr(reader, "overview", slowly)
    with monkeypatch.context() as patch:
        patch.setattr(desk, "_PATIENCE_SECONDS", 0.01)
        pages = [client.get("/overview").text for _ in range(2)]
    counted.set()
    assert all("Counting the runs" in page for page in pages) and asked.count("6d") == 1
    wait_until(lambda: "By tool" in client.get("/overview").text)
