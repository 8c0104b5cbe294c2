"""What counts as the same call, and what becomes of a write that gets no answer."""

import re

import pytest

import auditcore
from mcp_package.harness import PAYMENT, TOOLS, Http, refused, rule_file, said, statuses, until

MAIL = {"to": "billing"}
ANY_ERROR = TOOLS.replace('"mail:{to}"', '"mail:{to}", no_effect: error != null')
ANSWERS = {"inputResponses": {"sure": {"action": "accept"}}, "requestState": "s1"}


def test_equal_calls_with_no_key_are_each_meant_also_when_ids_start_again(connect, bank):
    for _ in range(2):
        client = connect(options=["--conversation", "chat"])
        for _ in range(2):
            client.call("send", MAIL)
        client.leave()

    assert bank.effects == [MAIL] * 4


@pytest.mark.parametrize("stateless", [False, True])
def test_a_client_that_stops_waiting_and_calls_again_sends_one_write(connect, bank, stateless):
    client = connect(stateless=stateless)
    bank.set(send={"waits": True})
    numbers = [client.begin("send", MAIL)]
    until(lambda: bank.effects)

    numbers += [client.begin("send", MAIL) for _ in range(2)]
    client.ask("ping", {})
    bank.set(send={})

    first, *retries = (client.reply(number)["result"]["content"] for number in numbers)
    assert bank.effects == [MAIL]
    assert all("was not sent" in notice["text"] and rest == first for notice, *rest in retries)
    client.call("send", MAIL)
    assert bank.effects == [MAIL] * 2


def test_equal_calls_that_overlap_are_each_meant_if_the_client_names_them(connect, bank):
    client = connect()

    calls = [{"name": "send", "arguments": MAIL, "_meta": {"auditcore/call": name}} for name in "ab"]
    for number in [client.post("tools/call", call) for call in calls]:
        client.reply(number)

    assert bank.effects == [MAIL] * 2


def test_a_request_that_is_sent_again_under_its_id_is_a_repeat(connect, bank):
    client = connect()

    first, again = (client.reply(client.begin("send", MAIL, "seven")) for _ in range(2))

    assert (again, bank.effects) == (first, [MAIL])


def test_a_call_that_the_client_names_is_a_repeat_after_a_restart(connect, bank):
    meta = {"auditcore/conversation": "chat", "auditcore/call": "call_1"}

    first, again = (connect(stateless=True).call("send", MAIL, _meta=meta) for _ in range(2))
    assert (again, bank.effects) == (first, [MAIL])

    connect(stateless=True).call("send", MAIL, _meta=meta | {"auditcore/conversation": "another"})
    assert bank.effects == [MAIL] * 2


def test_a_retry_after_a_dropped_stream_gets_the_first_result(start, bank):
    client = Http(start("--rules", rule_file(), "--port", 0, "--", *bank.command).url)
    bank.set(send={"waits": True})
    with client.stream("tools/call", {"name": "send", "arguments": MAIL}):
        until(lambda: bank.effects)
    client.ask("ping", {})

    with client.stream("tools/call", {"name": "send", "arguments": MAIL}) as retry:
        bank.set(send={})
        assert "receipt" in retry.read().decode()

    assert bank.effects == [MAIL]
    client.call("send", MAIL)
    assert bank.effects == [MAIL] * 2


def test_parallel_calls_share_a_limit_and_a_key(connect, bank):
    client = connect("name: few, tools: send, limit: {max: 3, within: conversation}")
    client.read()

    numbers = [client.begin("send", {"to": str(n)}) for n in range(6)]
    numbers += [client.begin("pay", PAYMENT) for _ in range(4)]

    assert sum("isError" in client.reply(number)["result"] for number in numbers) == 3
    assert (len(bank.effects), bank.effects.count(PAYMENT)) == (4, 1)


def test_reads_outlast_a_restart_only_in_a_named_conversation(connect, bank):
    named = ["--conversation", "chat"]
    for options in ([], named):
        client = connect(options=options)
        client.read()
        client.leave()
    bank.set(budget=300)

    unnamed, resumed = connect(), connect(options=named)
    assert "had not been read" in refused(unnamed.pay())
    assert "was 5000 when it was read" in refused(resumed.pay())
    assert ["--conversation" in client.errors for client in (unnamed, resumed)] == [True, False]


def test_a_cancelled_write_is_in_doubt_and_the_server_is_told(connect, bank):
    client = connect(tools=ANY_ERROR)
    bank.set(send={"waits": True})
    number = client.begin("send", MAIL, "mine")
    until(lambda: bank.effects)

    client.notify("notifications/cancelled", requestId=number, reason="too slow")

    assert "may or may not" in refused(client.call("send", MAIL))
    (sent,), (cancelled,) = bank.heard("tools/call"), until(lambda: bank.heard("notifications/cancelled"))
    assert cancelled["params"] == {"requestId": sent["id"], "reason": "too slow"}


@pytest.mark.parametrize(
    "how", [{"waits": True}, {"dies": True}, {"error": {"code": -32603, "message": "Bad gateway"}}]
)
def test_a_write_with_no_answer_is_in_doubt_whatever_no_effect_says(connect, bank, how):
    bank.set(send=how)
    client = connect(tools=ANY_ERROR, options=["--timeout", 0.5 if "waits" in how else 60])

    reply = client.call("send", MAIL)

    assert reply["error"] == how["error"] if "error" in how else "may or may not" in refused(reply)
    if "dies" in how:
        assert client.wait() == 2 and "has closed" in client.errors
    bank.set(send={})
    later = connect(tools=ANY_ERROR)
    assert "may or may not" in refused(later.call("send", MAIL))
    action = re.search(r"`auditcore resolve (\w+)`", later.errors)[1]
    assert f"action {action} is in doubt" in client.errors
    assert bank.effects == [MAIL]


def test_an_error_that_had_no_effect_frees_the_call(connect, bank):
    failure = {"content": [{"type": "text", "text": "No such mailbox"}], "isError": True}
    bank.set(send={"declines": True, "result": failure})
    client = connect(tools=TOOLS.replace('"mail:{to}"', '"mail:{to}", no_effect: error.contains("No such")'))

    assert client.call("send", MAIL)["result"] == failure
    bank.set(send={})
    client.call("send", MAIL)

    assert bank.effects == [MAIL]


def test_a_write_that_asks_for_input_is_judged_again_and_runs_once(connect, bank):
    bank.set(pay={"asks": True})
    client = connect(stateless=True)
    client.read()

    assert client.pay()["result"]["resultType"] == "input_required"
    bank.set(budget=300)
    assert "is now 300" in refused(client.pay(**ANSWERS))
    paid = client.pay(**ANSWERS)

    assert client.pay(**ANSWERS)["result"] == client.pay()["result"] == paid["result"]
    assert bank.effects == [PAYMENT]
    reads = [call["params"] for call in bank.heard("tools/call") if call["params"]["name"] == "get_budget"]
    assert {tuple(params) for params in reads} == {("name", "arguments", "_meta")}
    assert all(params["arguments"] == {"team": "ops"} for params in reads)


def test_an_approval_outlasts_a_request_for_input_and_serves_once(connect, bank, cli):
    bank.set(send={"asks": True})
    client = connect("name: reviewed, tools: send, review: true", stateless=True)

    assert "waits for a person" in refused(client.call("send", MAIL, **ANSWERS))
    auditcore.approve((review := auditcore.reviews()[0]).id, by="finance")
    assert client.call("send", MAIL)["result"]["resultType"] == "input_required"
    assert [(listed.id, listed.state) for listed in auditcore.reviews()] == [(review.id, "approved")]
    client.call("send", MAIL, **ANSWERS)

    assert auditcore.reviews() == [] and cli("verify").code == 0
    assert (bank.effects, auditcore.review(review.id).state) == ([MAIL], "executed")
    assert "waits for a person" in refused(client.call("send", MAIL, **ANSWERS))


def test_a_call_runs_as_its_reviewer_changed_it_and_the_client_is_told(connect, bank):
    client = connect("name: reviewed, tools: pay, review: true")
    client.read()
    client.pay()

    review = re.search(r"`auditcore review approve (\w+)`", client.errors)[1]
    assert "holds only in the connection that asked" in client.errors
    auditcore.approve(review, by="finance", arguments={"amount": 100})

    for _ in range(2):
        assert "These arguments replaced yours" in said(client.pay())
    assert bank.effects == [{**PAYMENT, "amount": 100}]


def test_a_second_read_that_fails_holds_the_write(connect, bank):
    client = connect()
    client.read()
    bank.set(get_budget={"error": {"code": -32603, "message": "down"}})

    assert "waits for a person" in refused(client.pay())
    assert bank.effects == []


def test_a_secret_in_a_result_is_not_kept_for_a_repeat(connect, bank, tmp_path):
    bank.set(pay={"result": {"content": [{"type": "text", "text": '{"pin": {"cvv": [7310594]}}'}]}})
    client = connect()
    client.read()

    assert "7310594" in said(client.pay()) and "7310594" in said(client.pay())
    client.leave()

    assert "already done, result withheld" in refused(connect().pay())
    assert not any(
        b"7310594" in path.read_bytes() for path in tmp_path.glob(".auditcore/log.db*") if path.is_file()
    )
    assert statuses()[:3] == [("get_budget", "ok"), ("pay", "ok"), ("pay", "duplicate")]
