"""The jobs through the JSON API, and who may do them."""

import getpass
import io
import re
import zipfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

import auditcore
from auditcore.adapter import Reader
from auditcore_console._jobs.operations import findings
from support.console import TOKEN, ask, faults, hold, paid, send_mail, wait_until


def approve(client, review, **body):
    return client.post(f"/api/reviews/{review}/approve", json=body)


def test_the_token_lists_and_approves_with_changes_and_the_work_gets_done(start):
    client = start(has_tools=True).client(TOKEN)
    assert client.get("/api/reviews").json()["reviews"] == []
    review = ask(500).review.id
    (listed,) = client.get("/api/reviews").json()["reviews"]
    assert (listed["id"], listed["arguments"]["amount"]) == (review, 500)
    assert client.get(f"/api/reviews/{review}/conversation").json()["steps"][0]["kind"] == "message"

    unfit = approve(client, review, arguments={"amount": "lots"})
    assert unfit.status_code == 422 and list(unfit.json()["problems"]) == ["amount"]
    assert approve(client, review, argument={"amount": 400}).status_code == 422
    assert approve(client, "f" * 16).status_code == 404
    decided = approve(client, review, reason="less postage", arguments={"amount": 400}).json()["review"]
    assert (decided["decided_by"], decided["note"]) == (getpass.getuser(), "less postage")
    wait_until(lambda: paid == [("A-1", 400)])
    again = client.post(f"/api/reviews/{review}/approve")
    assert again.status_code == 409 and again.json()["review"]["state"] == "executed"


def test_the_local_token_is_one_person_with_only_the_roles_that_it_was_started_with(start):
    plain, finance = start(roles=()).client(TOKEN), start(roles=["finance"]).client(TOKEN)
    review = ask(2000).review.id
    assert [approve(plain, review, **claim).status_code for claim in ({}, {"role": "finance"})] == [403, 403]
    assert approve(finance, review).json()["review"]["state"] == "pending"
    assert approve(finance, review).status_code == 409
    assert approve(finance, review, by="the CFO").status_code == 422
    assert len(auditcore.review(review).approvers) == 1


def test_a_viewer_changes_nothing_and_neither_does_the_token_beside_sign_in(start, issuer):
    console = start(issuer, has_tools=True)
    reviews, done = [ask(500).review.id, hold(send_mail, to="x", body="y")], ask(5, "A-2").action_id
    before, why = Reader().revision(), {"reason": "because"}
    for client in (console.person("vera"), console.client(TOKEN)):
        assert len(client.get("/api/reviews").json()["reviews"]) == 2
        changes = {f"reviews/{review}/{verb}": why for review in reviews for verb in ("approve", "reject")}
        changes |= {f"actions/{done}/undo": why, f"actions/{done}/settle": {**why, "outcome": "happened"}}
        changes |= {verb: {**why, "scope": "everything"} for verb in ("pause", "unpause")}
        for path, body in changes.items():
            assert client.post(f"/api/{path}", json=body).status_code == 403, path
    assert Reader().revision() == before


def test_the_requester_approves_nothing_by_any_of_their_names(start, issuer):
    ann, bob = map(start(issuer).person, ["ann", "bob"])
    for order, actor in enumerate(["ann@example.com", " ANN@example.com", "ann"]):
        review = ask(500, f"A-{order}", actor=actor).review.id
        assert approve(ann, review).status_code == 403
        assert approve(ann, review, arguments={"amount": 1}).status_code == 403
        assert approve(bob, review).json()["review"]["state"] == "approved"
    own = auditcore.capture("mail", labels={"actor": "ann@example.com"})
    with own, pytest.raises(auditcore.ReviewRequired) as held:
        send_mail("x", "y")
    assert approve(ann, held.value.review_id).status_code == 403


def test_one_person_counts_once_in_two_sessions_and_in_two_roles(start, issuer):
    cleo, again, lee, otto, ann = map(start(issuer).person, ["cleo", "cleo", "lee", "otto", "ann"])
    review = ask(2000).review.id
    assert [approve(client, review).status_code for client in (cleo, again, lee, otto)] == [
        200,
        409,
        403,
        403,
    ]
    assert auditcore.review(review).state == "pending"
    assert approve(ann, review).json()["review"]["state"] == "approved"

    review = ask(500, "A-2", method="cheque").review.id
    with ThreadPoolExecutor() as pool:
        both = pool.map(lambda c, role: approve(c, review, role=role), [cleo, again], ["finance", "legal"])
    assert sorted(answer.status_code for answer in both) in ([200, 403], [200, 409])
    assert auditcore.review(review).state == "pending"


def test_a_person_with_two_roles_approves_in_the_one_that_is_still_awaited(start, issuer):
    ann, cleo = map(start(issuer).person, ["ann", "cleo"])
    review = ask(500, method="cheque").review.id
    approve(ann, review)
    decided = approve(cleo, review).json()["review"]
    assert (decided["state"], decided["approvers"][1]["role"]) == ("approved", "legal")


def test_of_two_who_settle_at_once_one_is_told(store, start):
    client = start().client(TOKEN)
    faults.add("refund")
    path = f"/api/actions/{ask(5).action_id}"
    assert client.get("/api/attention").json()["actions"][0]["needs"] == "in_doubt"
    with ThreadPoolExecutor() as pool:
        bodies = [{"outcome": outcome, "reason": "I looked"} for outcome in ("happened", "not_happened")]
        answers = list(pool.map(lambda body: client.post(f"{path}/settle", json=body), bodies))
    assert sorted(answer.status_code for answer in answers) == [200, 409]
    call = client.get(path).json()["action"]["call"]
    assert len([step for step in call["developments"] if step["by"]]) == 1
    with pytest.raises(auditcore.DecisionRefused, match="no longer in_doubt"):
        auditcore.resolve(call["action_id"], "happened", was="in_doubt")
    settled_between_two_reads = replace(Reader().action(call["action_id"]), needs="in_doubt")
    assert findings(settled_between_two_reads) == ()


def test_a_lookup_settles_and_an_action_with_no_undo_goes_to_a_person(start):
    client = start(has_tools=True).client(TOKEN)
    faults.update(["refund", "lookup"])
    path, look_up = f"/api/actions/{ask(5).action_id}/settle", {"outcome": "look_up"}
    assert client.post(path, json=look_up).status_code == 409
    faults.clear()
    assert client.post(path, json=look_up).json()["action"]["call"]["state"] == "committed"

    review = approve(client, hold(send_mail, to="x", body="y")).json()["review"]
    path = f"/api/actions/{review['action_id']}"
    wait_until(lambda: client.get(path).json().get("action", {}).get("call", {}).get("state") == "committed")
    assert client.post(f"{path}/undo", json={"reason": "wrong"}).json()["action"]["needs"] == "reversal"
    (reversal,) = client.get("/api/reviews").json()["reviews"]
    assert approve(client, reversal["id"]).status_code == 403
    for page in ("/", "/attention", path.removeprefix("/api"), f"/reviews/{reversal['id']}"):
        assert "by hand" in client.get(page).text
    client.post(f"{path}/settle", json={"outcome": "undone", "reason": "I rang them"})
    assert client.get("/api/reviews").json()["reviews"] == []


def test_pauses_runs_figures_and_bundles(start):
    client = start().client(TOKEN)
    ask(5), ask(9000, "A-2", subject="c-2")
    order = {"scope": "tool", "name": "refund", "reason": "an incident"}
    for unclear in ({"name": None}, {"scope": "everything"}, {"reason": " "}):
        assert client.post("/api/pause", json=order | unclear).status_code == 422
    assert client.post("/api/pause", json=order).json()["pauses"][0]["name"] == "refund"
    assert client.post("/api/unpause", json=order).json()["pauses"] == []

    figure = client.get("/api/overview").json()["rules"]["never above 5000"]["refused"]
    (run,) = client.get("/api/runs", params=figure["filter"]).json()["runs"]
    assert run["labels"] == {"subject": "c-2"}
    opened = client.get(f"/api/runs/{run['id']}").json()
    assert opened["run"]["steps"][-1]["status"] == "blocked"
    bundle = client.post(f"/api/runs/{run['id']}/bundle").content
    assert "actions.csv" in zipfile.ZipFile(io.BytesIO(bundle)).namelist()


def test_a_runs_findings_lead_to_the_consoles_pages_and_give_no_command(start):
    client = start().person()
    review = ask(500).review
    faults.add("refund")
    ask(5, "A-2")
    (doubt,) = Reader().attention().actions
    for run, page in [(review.run, f"/reviews/{review.id}"), (doubt.run, f"/actions/{doubt.id}")]:
        text = client.get(f"/runs/{run}").text
        assert f'What to do:</b> <a href="{page}">' in text
        assert not re.search("auditcore (review|resolve)", text)


def test_no_link_changes_anything_and_no_odd_address_fails(store, start):
    client = start(has_tools=True).person()
    review = ask(500).review.id
    ask(5, "A-2")
    before, seen, left = Reader().revision(), set(), {"/"}
    while left:
        seen.add(path := left.pop())
        answer = client.get(path)
        assert answer.status_code == 200, path
        left |= set(re.findall(r'href="(/[^"#?]*)"', answer.text)) - seen
    assert {f"/reviews/{review}/edit", "/openapi.json"} < seen and any("/actions/" in path for path in seen)
    assert Reader().revision() == before

    odd = [
        "reviews/%00",
        "runs/%00",
        "actions/%00",
        "runs/%25",
        "reviews/%ff",
        "runs?customer=%00",
        "runs?limit=0",
    ]
    odd += [
        "runs?since=soon",
        "runs?label=x",
        "runs?after=x",
        "runs?after=%00",
        "runs?status=x",
        "runs?outcome=x",
    ]
    for path in [
        *(f"{root}/{rest}" for root in ("", "/api") for rest in odd),
        "/?after=%00",
        "/api/overview?since=9y",
    ]:
        assert client.get(path).status_code in (404, 422), path


def test_a_store_that_is_down_is_said_to_be_and_the_console_outlives_it(
    postgres_server, postgres_store, start
):
    auditcore.configure(lock_timeout=0.5)
    client = (console := start()).person()
    review = ask(500).review.id
    assert client.get("/").status_code == 200
    postgres_server.stop()
    assert console.client().get("/healthz").status_code == 503
    page, answer = client.get("/"), approve(client, review)
    assert (page.status_code, answer.status_code) == (503, 503)
    assert "The store does not answer" in page.text and "127.0.0.1" not in answer.text
    assert client.get("/api/me").status_code == 200
    postgres_server.start()
    wait_until(lambda: client.get("/healthz").status_code == 200)
    assert approve(client, review).json()["review"]["state"] == "approved"
