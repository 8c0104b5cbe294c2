"""`usual`, on live calls and on recordings."""

import os
import pickle
import random
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

import auditcore
from auditcore._regress.suite.rule_file import RuleFile
from auditcore._rules.file.loading import load_rules
from support.fitting import STORED, order, saved, shop_run
from support.ruled_shop import TOOLS, Shop, write_rules
from support.rules import call, rules_of, statuses

USUAL = "name: sane, tools: refund, usual: [order]"
FITTED = "fitted: fitted.json\n" + TOOLS


@pytest.fixture(autouse=True)
def fitted_file(own_folder):
    shutil.copy(STORED, "fitted.json")
    os.utime("fitted.json", (1, 1))


def refund(shop, record, conversation="chat"):
    shop.orders[1] = record
    with shop.chat(conversation) as chat:
        chat.ask("get_order", order=1)
        return chat.ask("refund", order=1, amount=len(conversation))


def test_the_gate_holds_a_write_on_an_unusual_value_and_check_agrees(cli):
    shop = Shop(USUAL, tools=FITTED)
    assert (refund(shop, order(), "a"), refund(shop, order(total=9000), "bb")) == ("ok", "held")
    assert shop.effects == [("refund", 1, 1)]
    [said] = auditcore.runs()[1].tool_calls[1].guard.rules
    [found] = cli("check", "--format", "json").json["violations"]
    assert said.reason == found["reason"] == "state.order.total is 9,000, and is usually at most 250"
    assert (found["outcome"], found["ran"]) == ("review", False)


def test_it_does_not_excuse_a_value_that_changed():
    shop = Shop(USUAL, tools=FITTED)
    shop.orders[1] = order(total=9000)
    with shop.chat() as chat:
        chat.ask("get_order", order=1)
        shop.orders[1] = order()
        assert chat.ask("refund", order=1, amount=5) == "blocked"


def test_from_a_stores_own_runs_to_a_held_write(cli):
    rng, shop = random.Random(0), Shop()
    for number in range(25):
        with shop.chat(f"chat {number}") as chat:
            shop.orders[1] = order(rng)
            chat.ask("get_order", order=1)
    assert cli("fit", "--out", "own.json").code == 0
    write_rules(USUAL + ", else: block", tools="fitted: own.json\n" + TOOLS)
    assert (refund(shop, order(), "a"), refund(shop, order(status=None), "bb")) == ("ok", "blocked")


def test_decorated_tools_with_a_list_and_a_value_that_only_the_gate_reads(cli):
    rng, rate, totals = random.Random(0), [1.1], {1: 50, 2: 60}

    @auditcore.reads("order:{number}")
    def get_order(number):
        return {"total": totals[number]}

    @auditcore.reads("rate")
    def get_rate():
        return rate[0]

    @auditcore.writes(
        "payout",
        relies_on={"orders": "order:{numbers[*]}"},
        checks={"rate": get_rate},
        policy=lambda *_: True,
    )
    def pay(numbers):
        return "paid"

    def status(**options):
        with auditcore.capture("pay", **options), suppress(auditcore.Refusal):
            get_order(1), get_order(2)
            return pay([1, 2])
        return "held"

    for _ in range(20):
        rate[0], totals[1] = rng.uniform(1, 1.2), rng.uniform(20, 90)
        status()
    assert cli("fit", "--out", "own.json").code == 0
    rules = write_rules("name: sane, tools: pay, usual: [orders, rate]", tools="fitted: own.json\n")
    seen = []
    for rate[0], totals[1] in ((1.1, 50), (110, 50), (1.1, 5000)):
        seen.append(status(rules=rules))
    assert seen == ["paid", "held", "held"]
    reasons = [found["reason"].split()[0] for found in cli("check", "--format", "json").json["violations"]]
    assert reasons == ["state.rate", "state.orders[0].total"]


def test_what_cannot_be_judged_is_unknown():
    tools = "  find_order: {reads: 'order:{order}'}\n"
    rules = rules_of(FITTED + tools + "rules: [{name: the rule, tools: refund, usual: order}]")
    pay = call("refund", order=1)
    assert statuses(rules, call("get_order", order(), order=1), pay, tool="refund") == ["ok"]
    assert statuses(rules, call("find_order", order(), order=1), pay, tool="refund") == ["unknown"]
    assert statuses(rules, pay, tool="refund") == ["unknown"]


def test_a_redacted_field_is_unknown_to_check(cli):
    auditcore.configure(redact=["total"])
    assert refund(Shop(USUAL, tools=FITTED), order()) == "ok"
    [found] = cli("check", "--format", "json").json["unknown"]
    assert found["reason"] == "part of state.order is redacted in the log"


def test_check_takes_the_file_beside_the_rules_or_the_one_that_is_given(cli):
    text = "tools:\n  get_order: {reads: o}\n  update_items: {writes: o, relies_on: {order: o}}\n"
    text += "rules: [{name: sane, tools: update_items, usual: order}]\n"
    Path("policy").mkdir()
    Path("policy/rules.yaml").write_text("fitted: fitted.json\n" + text)
    check = ("check", saved([shop_run(order(total=9000))]), "--rules", "policy/rules.yaml")
    assert "rules.yaml: line 1: fitted: policy/fitted.json: No such file" in cli(*check).err
    assert cli(*check, "--fitted", "fitted.json").code == 1
    shutil.move("fitted.json", "policy")
    assert cli(*check).code == 1


@pytest.mark.parametrize(
    ("rule", "tools", "cause"),
    [
        (USUAL, TOOLS, "it needs a fitted file"),
        (USUAL.replace("order", "ordr"), FITTED, "did you mean 'order'"),
    ],
)
def test_a_mistake_is_found_before_any_call(rule, tools, cause):
    with pytest.raises(auditcore.InputError, match=cause):
        load_rules(write_rules(rule, tools=tools))


def test_writes_are_refused_until_the_fitted_file_is_good():
    @auditcore.writes("mail")
    def send():
        return "sent"

    auditcore.configure(rules=write_rules(USUAL, tools=FITTED))
    for damage in (Path.unlink, lambda path: path.write_text("{")):
        damage(Path("fitted.json"))
        with pytest.raises(auditcore.ActionBlocked):
            send()
    shutil.copy(STORED, "fitted.json")
    assert send() == "sent"


def test_a_new_fit_is_taken_up_and_a_broken_one_is_not():
    shop = Shop(USUAL, tools=FITTED)
    assert refund(shop, order(total=300), "a") == "held"
    Path("fitted.json").write_text(STORED.read_text().replace("250.0", "350.0"))
    os.utime("fitted.json", (2, 2))
    assert refund(shop, order(total=300), "bb") == "ok"
    Path("fitted.json").unlink()
    with pytest.warns(auditcore.AuditWarning, match="stay in force"):
        assert refund(shop, order(total=400), "ccc") == "held"


def test_a_suites_workers_get_the_fitted_file_as_it_was_read():
    read = RuleFile.load(write_rules(USUAL, tools=FITTED))
    Path("fitted.json").unlink()
    assert pickle.loads(pickle.dumps(read)).digest == read.digest


def test_judging_by_a_fitted_file_imports_no_numpy():
    write_rules(USUAL, tools=FITTED)
    program = (
        "import sys, auditcore\n"
        "get_order = auditcore.reads('order:{order}', name='get_order')(lambda order: {})\n"
        "refund = auditcore.writes('order:{order}', name='refund')(lambda order: 'paid')\n"
        "with auditcore.capture('run', rules='auditcore.yaml'):\n"
        "    get_order(1)\n"
        "    try: refund(1)\n"
        "    except auditcore.ReviewRequired:\n"
        "        print('numpy' in sys.modules, 'auditcore._fitted.usual' in sys.modules)\n"
    )
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=False)
    assert done.stdout == "False True\n", done.stderr
