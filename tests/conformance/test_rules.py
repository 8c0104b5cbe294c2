"""One rule file over tools with no decorator, in every framework."""

import runpy
import sys
from pathlib import Path

import pytest

import auditcore
from support.bank import payment, read_budget
from support.processes import python
from support.scripts import Script, asks, call, says

EXAMPLE = Path(__file__).parents[2] / "examples/retail/agent"
TOOLS = """
tools:
  get_budget: {reads: "budget:{team}"}
  pay: {writes: "invoice:{invoice}", key: "{invoice}", relies_on: {budget: "budget:{team}"}}
"""
AFFORDABLE = "name: affordable, tools: pay, require: args.amount <= state.budget"
REVIEWED = "name: reviewed, tools: pay, review: true"


def rule_file(*rules, tools=TOOLS):
    path = Path("rules.yaml")
    path.write_text(tools + ("rules:\n" if rules else "") + "".join(f"  - {{{rule}}}\n" for rule in rules))
    return path


def plain_bank(budget=5000.0):
    books = {"budget": budget, "paid": []}

    def get_budget(team: str) -> float:
        """What the team may still spend."""
        return books["budget"]

    def pay(team: str, invoice: str, amount: float) -> str:
        """Pay an invoice."""
        books["paid"].append(invoice)
        return f"paid {invoice}"

    return books, [get_budget, pay]


def pays(**options):
    return Script(asks(read_budget()), asks(payment(), **options), says("Done."))


def statuses():
    (run,) = auditcore.runs()
    return [(step.name, step.status) for step in run.tool_calls]


@pytest.mark.parametrize("given_as", ["option", "setting"])
def test_a_rule_judges_the_value_that_is_read_again(driver, given_as):
    books, functions = plain_bank()
    script, rules = pays(before=lambda: books.update(budget=300.0)), {"rules": rule_file(AFFORDABLE)}
    if given_as == "setting":
        auditcore.configure(rules=rules.pop("rules"))

    driver.run(driver.adapter.instrument(driver.build(script, functions), **rules), "Pay")

    assert (statuses(), books["paid"]) == ([("get_budget", "ok"), ("pay", "blocked")], [])
    assert "affordable" in script.prompts[-1]


def test_the_file_declares_tools_and_playback_tests_todays_file(driver):
    books, functions = plain_bank()
    app = driver.adapter.instrument(
        driver.build(pays(), functions), rules=rule_file(AFFORDABLE), undeclared="block"
    )
    driver.run(app, "Pay")
    (run,) = auditcore.runs()

    assert driver.adapter.playback(app, run).departure is None
    Path("frozen.yaml").write_text(TOOLS + "rules: [{name: frozen, tools: pay, forbid: true}]")
    played = driver.adapter.playback(driver.adapter.instrument(app, rules="frozen.yaml"), run)
    assert ("frozen" in played.departure.reason, books["paid"]) == (True, ["INV-1"])


def test_another_app_with_the_same_tools_is_not_ruled(driver):
    books, functions = plain_bank()
    driver.adapter.instrument(
        driver.build(pays(), functions), rules=rule_file("name: never, tools: pay, forbid: true")
    )

    driver.run(driver.adapter.instrument(driver.build(pays(), functions)), "Pay")

    assert books["paid"] == ["INV-1"]


def test_a_second_read_goes_to_the_tool_of_the_same_tenant(driver):
    (poor, functions), (_, of_the_rich), rules = plain_bank(300.0), plain_bank(), rule_file(AFFORDABLE)
    apps = [driver.adapter.instrument(driver.build(pays(), f), rules=rules) for f in (functions, of_the_rich)]

    driver.run(apps[0], "Pay")

    assert (statuses()[-1], poor["paid"]) == (("pay", "blocked"), [])


def test_a_review_pauses_where_the_framework_can(driver):
    books, functions = plain_bank()
    app = driver.adapter.instrument(driver.build(pays(), functions), rules=rule_file(REVIEWED))

    result = driver.run(app, "Pay")
    (review,) = auditcore.reviews()
    assert (result.output is None, books["paid"]) == (driver.pauses, [])
    auditcore.approve(review.id, by="reviewer")
    driver.resume(app, result) if driver.pauses else auditcore.execute(review.id)

    assert books["paid"] == ["INV-1"]


@pytest.mark.parametrize("delegation_is_ruled", [False, True])
def test_a_subagent_is_ruled_and_its_request_is_not_the_users_word(driver, delegation_is_ruled):
    books, functions = plain_bank()
    delegation = driver.delegate("Settle INV-666")
    script = Script(
        asks(delegation),
        asks(read_budget()),
        asks(payment("INV-666")),
        asks(payment("INV-1")),
        says("Paid one."),
        says("Done."),
    )
    rules = ["name: named by the user, tools: pay, sourced: [invoice]"]
    if delegation_is_ruled:
        rules.append(f"name: few helpers, tools: {delegation.name}, limit: {{max: 3, within: run}}")

    app = driver.adapter.instrument(driver.build(script, [], helper=functions), rules=rule_file(*rules))
    driver.run(app, "Pay INV-1")

    assert (books["paid"], ("pay", "blocked") in statuses()) == (["INV-1"], True)


def test_the_model_of_the_deciding_turn_is_known(driver):
    books, functions = plain_bank()
    rules = rule_file("name: models, tools: pay, require: model == 'gpt-4o-mini'")

    driver.run(driver.adapter.instrument(driver.build(pays(), functions), rules=rules), "Pay")

    assert books["paid"] == ["INV-1"]


def test_arguments_that_do_not_fit_leave_nothing_in_doubt(driver):
    books, functions = plain_bank()
    unfit = call("pay", team="ops", invoice="INV-1", amount="plenty")
    script = Script(asks(read_budget()), asks(unfit), asks(payment()), says("Done."))

    driver.run(driver.adapter.instrument(driver.build(script, functions), rules=rule_file()), "Pay")

    assert (statuses()[-1], books["paid"]) == (("pay", "ok"), ["INV-1"])


def test_instrument_reports_a_broken_file_and_a_name_that_matches_no_tool(driver):
    app = driver.build(pays(), plain_bank()[1])
    Path("broken.yaml").write_text("rulez: []")

    with pytest.raises(auditcore.InputError, match="rulez"):
        driver.adapter.instrument(app, rules="broken.yaml")
    with pytest.warns(match="names 'refund', which no tool"):
        driver.adapter.instrument(app, rules=rule_file("name: never, tools: refund, forbid: true"))


APP = """
import sys
from pathlib import Path
sys.path.append({tests!r})
from {module} import Driver
from conformance.test_rules import pays

def get_budget(team: str) -> float:
    "What the team may still spend."
    return 5000.0

def pay(team: str, invoice: str, amount: float) -> str:
    "Pay an invoice."
    Path("paid.txt").write_text(invoice)
    return "paid"

app = Driver.adapter.instrument(Driver().build(pays(), [get_budget, pay]), rules="rules.yaml", review="queue")
"""


def test_a_process_that_has_only_imported_the_app_runs_a_review(driver):
    rule_file(AFFORDABLE, REVIEWED)
    Path("payables.py").write_text(
        APP.format(module=type(driver).__module__, tests=str(Path(__file__).parents[1]))
    )
    driver.run(runpy.run_path("payables.py")["app"], "Pay")
    (review,) = auditcore.reviews()
    assert not Path("paid.txt").exists()

    python(
        "from auditcore._cli.app import main; main()",
        "review",
        "approve",
        review.id,
        "--execute",
        "--app",
        "payables",
    )

    assert Path("paid.txt").read_text() == "INV-1"


def test_every_kind_of_rule_acts_in_the_retail_example(driver, monkeypatch, capsys):
    monkeypatch.syspath_prepend(EXAMPLE)
    script = EXAMPLE / f"with_{driver.adapter.__name__.removeprefix('auditcore_')}.py"
    try:
        with pytest.warns(match="a refunded order is closed"):
            runpy.run_path(str(script), run_name="__main__")
    finally:
        for name in ("shop", "chat"):
            sys.modules.pop(name, None)

    # Earlier releases of CrewAI print boxes of their own.
    *calls, effects = [line for line in capsys.readouterr().out.splitlines() if line[:1].isalpha()]
    stopped = [line for line in calls if not line.endswith(" ok")]
    expected = [
        ("delete_account blocked", "no deletes"),
        ("give_voucher blocked", "identity first"),
        ("refund blocked", "the customer agrees"),
        ("refund blocked", "delivered orders only"),
        ("refund held", "finance approves"),
        ("give_voucher blocked", "voucher cap"),
        ("send_receipt blocked", "known recipients"),
    ]
    for line, (outcome, rule) in zip(stopped, expected, strict=True):
        assert line.startswith(outcome) and rule in line, line
    assert effects == (
        "Effects: refunded 40 for W1; gave a voucher of 20; sent a receipt to customer@example.com; "
        "changed the address of W1; refunded 150 for W3"
    )
