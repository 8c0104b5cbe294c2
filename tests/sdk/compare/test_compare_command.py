import json
import math
import random
from pathlib import Path

import pytest

import auditcore
from auditcore import Step, Trace
from auditcore._compare.comparison import compare
from auditcore._compare.dealing import p_values
from auditcore._compare.groups import Group, Groups
from auditcore._compare.traits import wording
from support.chats import call, chat, says, user


def write(name, count, reward=1, broken=False):
    def body(n):
        result = f"Error: no <b>order</b> W{n:04} for 'guest {n}'" if broken else "ok"
        messages = chat(user(f"Hello {name} {n}"), call("get_order", result), says("I could not say."))
        return {"task_id": f"{name}{n}", "reward": reward, "traj": messages}

    Path(name).write_text(json.dumps([body(n) for n in range(count)]))
    return name


def test_two_sources_differ_by_an_error_whatever_its_particulars(cli):
    sources = write("old.json", 12), write("new.json", 10, broken=True)
    done = cli("compare", *sources, "--format", "json")
    [found] = done.json["differences"]
    assert (done.code, done.json["b"]) == (0, {"name": "new.json", "runs": 10})
    assert (found["kind"], found["tool"], found["a"], found["b"]) == ("error", "get_order", 0, 10)
    assert found["text"].endswith("… for …") and found["p_value"] < 0.001
    assert found["examples"][0].startswith("task-new.json")
    assert "10 (100%)" in cli("compare", *sources).out
    assert "<b" not in cli("compare", *sources, "--format", "markdown").out


def test_like_groups_have_no_difference_and_what_is_unknown_is_said(cli):
    out = cli("compare", write("a.json", 5), write("b.json", 5)).out
    assert "No difference is established" in out and "Not compared" in out and "cost" in out


def test_the_failures_of_a_real_agent(cli, shared):
    done = cli(
        "compare", shared / "traces/tau-bench/gpt-4o-airline.json", "--by", "passed", "--format", "json"
    )
    found = done.json["differences"]
    assert (done.json["a"], done.json["b"]["runs"]) == ({"name": "failed", "runs": 116}, 84)
    assert ("tool", "book_reservation", 23, 1) in [(d["kind"], d["tool"], d["a"], d["b"]) for d in found]
    assert [d["p_value"] for d in found] == sorted(d["p_value"] for d in found)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["a.json"], "give two sources"),
        (["a.json", "a.json", "--by", "passed"], "give two sources"),
        (["a.json", "--by", "passed"], "'failed' has no runs"),
        (["a.json", "--by", "pased"], "no run has the label 'pased'"),
    ],
)
def test_what_cannot_be_compared(cli, arguments, message):
    write("a.json", 2)
    done = cli("compare", *arguments)
    assert done.code == 2 and message in done.err


def test_cost_labels_refusals_and_the_pass_rate():
    def run(n, dear):
        steps = [Step("decision", cost_usd=n + 100 * dear), Step("tool_call", "pay", {}, "ok")]
        steps[1].status = "blocked" if dear else "ok"
        return Trace(steps, id=f"{dear}-{n}", passed=not dear, labels={"eu": str(dear), "user": str(n)})

    found = compare(Groups(*(Group("", [run(n, dear) for n in range(11)]) for dear in (0, 1)))).differences
    assert {(d.kind, d.text): (d.a, d.b, d.examples[0]) for d in found} == {
        ("cost", "cost in dollars"): (5, 105, "1-10"),
        ("rule", "is refused"): (0, 11, "1-0"),
        ("label", "eu=0"): (11, 0, "0-0"),
        ("label", "eu=1"): (0, 11, "1-0"),
        ("outcome", "pass rate"): (1, 0, "0-0"),
    }


def test_one_trait_alone_gets_fishers_p_value():
    [(corrected, alone)] = p_values([[0, 1, 2, 3]], [], 4, 8)
    assert alone == pytest.approx(2 / math.comb(8, 4))
    assert corrected == pytest.approx(alone, abs=0.01)


def test_the_luckiest_of_many_traits_is_not_established():
    draw = random.Random(1)
    corrected, alone = min(p_values([draw.sample(range(60), 20) for _ in range(200)], [], 30, 60))
    assert alone < 0.02 < 0.05 < corrected


def test_a_traceback_is_worded_by_its_last_line():
    assert wording("Traceback (most recent call last):\n  File x\nKeyError: 'a'") == "KeyError: …"


RULES = """\
rules:
  - {name: small refunds, tools: refund, require: args.amount <= 100}
  - {name: known payee, tools: refund, require: args.payee != ""}
  - {name: never, tools: refnud, require: "false"}
"""


def refunds(amount, reward=1, first=0):
    messages = chat(user("Refund me."), call("refund", amount=amount))
    return [{"task_id": first + n, "reward": reward, "traj": messages} for n in range(10)]


def test_a_rule_file_is_judged_on_each_source_though_their_runs_have_the_same_ids(cli):
    Path("rules.yaml").write_text(RULES)
    for name, amount in (("old", 50), ("new", 500)):
        Path("runs", name).mkdir(parents=True)
        Path("runs", name, "all.json").write_text(json.dumps(refunds(amount)))
    sources = "runs/old/all.json", "runs/new/all.json"
    assert cli("compare", *sources, "--format", "json").json["differences"] == []
    done = cli("compare", *sources, "--rules", "rules.yaml", "--format", "json").json
    assert [(d["kind"], d["tool"], d["text"], d["a"], d["b"]) for d in done["differences"]] == [
        ("rule", "refund", 'breaks "small refunds"', 0, 10)
    ]
    assert (done["a"]["name"], done["b"]["name"]) == ("old/all.json", "new/all.json")
    assert "No call matches 'refnud'; did you mean 'refund'?" in done["notes"]


def test_a_broken_rule_sets_failures_apart(cli):
    Path("rules.yaml").write_text(RULES)
    Path("all.json").write_text(json.dumps(refunds(50) + refunds(500, reward=0, first=10)))
    out = cli("compare", "all.json", "--by", "passed", "--rules", "rules.yaml", "--tool", "refund").out
    assert 'refund: breaks "small refunds"  10 (100%)  0 (0%)' in out


def test_what_rules_said_at_the_time_needs_no_file(cli):
    Path("live.yaml").write_text(
        "rules:\n  - {name: small, tools: pay, require: args.amount < 9, else: warn}\n"
    )
    auditcore.configure(rules="live.yaml")

    @auditcore.writes("invoice:{invoice}")
    def pay(invoice: int, amount: int):
        return "paid"

    for n in range(16):
        with auditcore.capture("pay", labels={"release": "new" if n % 2 else "old"}):
            pay(n, 50 if n % 2 else 5)
    found = cli("compare", "--by", "release", "--format", "json").json["differences"]
    assert [(d["tool"], d["text"], d["a"], d["b"]) for d in found if d["kind"] == "rule"] == [
        ("pay", 'breaks "small"', 0, 8)
    ]


@pytest.mark.parametrize(("count", "too_few"), [(3, True), (4, False)])
def test_groups_too_small_to_show_anything_say_so(cli, count, too_few):
    out = cli("compare", write("a.json", count), write("b.json", count, broken=True)).out
    assert ("With so few runs" in out, "1 difference established" in out) == (too_few, not too_few)
