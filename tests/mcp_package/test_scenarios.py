"""The scenarios of tests/conformance that need no model, under their names, with a client in its place."""

import signal

import pytest

import auditcore
from mcp_package.harness import (
    HELLO,
    PAYMENT,
    TOOLS,
    Http,
    conversations,
    refused,
    rule_file,
    said,
    statuses,
    until,
)

AFFORDABLE = "name: affordable, tools: pay, require: args.amount <= state.budget"
REVIEWED = "name: reviewed, tools: pay, review: true"


@pytest.mark.parametrize("stateless", [False, True])
def test_the_quick_start_pays_and_records_what_the_payment_rested_on(connect, bank, cli, stateless):
    client = connect(AFFORDABLE, stateless=stateless)

    client.read()
    client.pay()
    client.leave()

    (run,) = conversations()
    read, paid = run.tool_calls
    assert (run.status, bank.effects) == ("ok", [PAYMENT])
    assert statuses() == [("get_budget", "ok"), ("pay", "ok")]
    assert (read.args["team"], read.result, paid.result[0]) == ("ops", 5000, {"done": True})
    assert [(e.src_idx, e.resource) for e in paid.deps if e.grade == "observed"] == [(read.idx, "budget:ops")]
    assert cli("verify").code == cli("check", "--rules", "rules.yaml").code == 0


def test_a_stale_read_blocks_the_write_and_the_model_is_told_why(connect, bank):
    client = connect()
    client.read()
    bank.set(budget=300)

    assert "was 5000 when it was read, and is now 300" in refused(client.pay())
    assert bank.effects == []

    client.pay()  # The refusal was its read of the new value.
    assert bank.effects == [PAYMENT]


def test_harmless_drift_lets_the_write_run(connect, bank):
    client = connect(AFFORDABLE)
    client.read()
    bank.set(budget=4900)

    client.pay()
    client.leave()

    (evidence,) = conversations()[0].tool_calls[1].guard.evidence
    assert (bank.effects, evidence.seen, evidence.live) == ([PAYMENT], 5000, 4900)


def test_a_rule_judges_the_value_that_is_read_again(connect, bank):
    client = connect(AFFORDABLE)
    client.read()
    bank.set(budget=300)

    assert "affordable" in refused(client.pay())
    assert bank.effects == []


def test_a_write_asked_for_in_the_same_turn_as_its_read_is_blocked(connect, bank):
    client = connect(tools=TOOLS.replace("mail:{to}", "invoice:INV-1"))
    bank.set(send={"waits": True}, get_budget={"waits": True})
    client.begin("send", {"to": "a"})  # It holds the lock, so the read ends before the payment is judged.
    until(lambda: bank.effects)

    reading, paying = client.begin("get_budget", {"team": "ops"}), client.begin("pay", PAYMENT)
    client.ask("ping", {})
    bank.set(get_budget={})
    client.reply(reading)
    bank.set(send={})

    assert "had not been read when this was decided" in refused(client.reply(paying))
    assert PAYMENT not in bank.effects


def test_a_retry_after_the_payment_pays_once(connect, bank):
    first = connect()
    first.read()
    paid = first.pay()
    again = first.pay()
    first.process.kill()

    assert again["result"] == connect().pay()["result"] == paid["result"]
    assert connect(stateless=True).pay()["result"] == {**paid["result"], "resultType": "complete"}
    assert (paid["result"]["x"], said(paid), bank.effects) == (1, '{"done":  true}', [PAYMENT])


@pytest.mark.parametrize(("budget", "effects"), [(5000, [PAYMENT]), (300, [])])
def test_an_approved_write_is_checked_again_after_the_wait(connect, bank, budget, effects):
    client = connect(AFFORDABLE, REVIEWED)
    client.read()

    told, _ = refused(client.pay()), refused(client.pay())

    (waiting,) = auditcore.reviews()
    assert (waiting.tool, waiting.arguments["amount"], bank.effects) == ("pay", 4200, [])
    assert waiting.id in told and "call it again with the same arguments" in told and "Do not" not in told
    bank.set(budget=budget)
    auditcore.approve(waiting.id, by="finance")
    assert client.pay()["result"].get("isError", False) == (not effects)
    assert bank.effects == effects


def test_a_rejected_write_never_runs(connect, bank):
    client = connect(REVIEWED)
    client.read()
    client.pay()

    auditcore.reject(auditcore.reviews()[0].id, by="finance", reason="the vendor is unknown")

    assert "the vendor is unknown" in refused(client.pay())
    assert bank.effects == []


def test_parallel_calls_that_finish_in_reverse_keep_their_own_results(connect, bank):
    client = connect()
    bank.set(look_up={"waits": "Oslo"})

    oslo, lima = (client.begin("look_up", {"city": city}) for city in ("Oslo", "Lima"))
    assert said(client.reply(lima)) == "fog"
    bank.set(look_up={})
    assert said(client.reply(oslo)) == "snow"
    client.leave()

    one, other = conversations()[0].tool_calls
    assert {step.args["city"]: step.result for step in (one, other)} == {"Oslo": "snow", "Lima": "fog"}
    assert one.idx not in other.exec_preds and other.idx not in one.exec_preds


def test_two_runs_at_once_give_two_traces(start, bank):
    proxy = start("--rules", rule_file(), "--port", 0, "--", *bank.command)
    clients = {team: Http(proxy.url) for team in ("alpha", "bravo")}

    for team, client in clients.items():
        client.call("get_budget", {"team": team})
    for team, client in clients.items():
        client.call("pay", {"team": team, "invoice": f"INV-{team}", "amount": 10})
    assert proxy.stop() == 0

    assert [[(step.args["team"], step.status) for step in run.tool_calls] for run in conversations()] == [
        [("alpha", "ok")] * 2,
        [("bravo", "ok")] * 2,
    ]
    assert {run.status for run in conversations()} == {"ok"}


def test_a_failing_tool_is_recorded_as_an_error(connect, bank):
    failure = {"content": [{"type": "text", "text": "the station is offline"}], "isError": True}
    bank.set(look_up={"result": failure})
    client = connect()

    assert client.call("look_up", {"city": "Oslo"})["result"] == failure
    client.leave()

    (step,) = conversations()[0].tool_calls
    assert step.status == "error" and "the station is offline" in step.error


def test_a_write_that_raises_is_in_doubt_and_is_not_tried_again(connect, bank):
    failure = {"content": [{"type": "text", "text": "no answer from the mail server"}], "isError": True}
    bank.set(send={"result": failure})
    client = connect()

    assert client.call("send", {"to": "billing"})["result"] == failure
    assert "may or may not have taken effect" in refused(client.call("send", {"to": "billing"}))
    client.leave()

    assert (len(bank.effects), statuses()) == (1, [("send", "in_doubt"), ("send", "blocked")])


def test_with_a_broken_store_the_agent_goes_on_and_no_write_runs(connect, bank, tmp_path):
    (tmp_path / "taken").write_text("a file, where the store's folder should be")
    client = connect(options=["--store", tmp_path / "taken" / "log.db"])

    assert said(client.read()) == "5000"
    assert "could not be checked" in refused(client.pay())
    assert bank.effects == [] and "could not record" in client.errors


def test_labels_and_the_name_reach_the_run_and_its_keys(connect, bank):
    tools = TOOLS.replace('key: "{invoice}"', 'key: "{labels.tenant}/{invoice}"')
    for tenant in ("north", "south"):
        client = connect(tools=tools, options=["--label", f"tenant={tenant}", "--name", "payables"])
        client.read()
        client.pay()
        client.leave()

    assert len(bank.effects) == 2
    assert [(run.name, run.labels["tenant"]) for run in conversations()] == [
        ("payables", "north"),
        ("payables", "south"),
    ]


def test_arguments_that_do_not_fit_leave_nothing_in_doubt(connect, bank):
    client = connect()
    client.read()

    assert "arguments.amount" in refused(client.call("pay", {**PAYMENT, "amount": "plenty"}))
    assert "required" in refused(client.call("pay", {"invoice": "INV-1"}))
    client.pay()

    assert bank.effects == [PAYMENT]


def test_a_name_that_matches_no_tool_is_reported(connect):
    client = connect("name: never, tools: refund, forbid: true")

    client.read()

    assert "names 'refund', which no tool" in client.errors


@pytest.mark.parametrize(("name", "arguments"), [("pay", PAYMENT), ("send", {"to": "billing"})])
def test_a_kill_in_mid_write_repeats_nothing(connect, bank, cli, name, arguments):
    bank.set(**{name: {"waits": True}})
    killed = connect()
    killed.read()
    killed.begin(name, arguments)
    until(lambda: bank.effects)
    killed.process.kill()
    assert killed.wait() == -signal.SIGKILL
    bank.set(**{name: {}})

    client = connect()
    client.read()
    told = refused(client.call(name, arguments))

    assert "a person must settle it" in told and bank.effects == [arguments]
    if name == "pay":
        auditcore.resolve(told.split("(action ")[1].split(")")[0], "happened", result={"id": 7}, by="bank")
        assert (said(client.pay()), bank.effects) == ('{"id": 7}', [arguments])
    assert cli("verify").code == 0


def test_the_rules_setting_serves_as_the_option_does(start, bank):
    client = start(
        "--", *bank.command, AUDITCORE_RULES=str(rule_file("name: never, tools: send, forbid: true"))
    )
    client.ask("initialize", HELLO)

    assert "never" in refused(client.call("send", {"to": "a"}))
