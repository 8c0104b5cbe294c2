"""The user's turns, and what the user is told."""

import json
import random
from dataclasses import replace
from pathlib import Path

import pytest

import auditcore
from auditcore import Step, Trace
from auditcore._regress.choices import FailOn
from auditcore._regress.diff.compare import diff_traces
from auditcore._regress.run.results import repeat_record, results_record, task_record, write_results


def user(text):
    return Step("message", result=text, agent="user")


def says(text):
    return Step("llm", result=text)


def calls(tool, result=None, **args):
    return Step("tool_call", tool, args, result)


def run(*steps, task="t", **fields):
    return Trace([replace(step) for step in steps], task=task, **fields)


def found(diff):
    return [(f.kind, f.tool, change.text) for f in diff.findings for change in f.changes]


def stored(name, runs):
    write_results(name, results_record({}, {"t": task_record([repeat_record(one, []) for one in runs])}))
    return auditcore.runs(name)


ASKS, YES, PAY = says("Shall I?"), user("Yes."), calls("pay", amount=5)


def test_a_write_that_no_longer_waits_for_the_user_is_a_changed_effect():
    before, after = run(user("Pay."), ASKS, YES, PAY), run(user("Pay."), PAY, ASKS, YES)
    diff = diff_traces(stored("a.json", [before] * 3), stored("b.json", [after] * 3))
    assert found(diff) == [("user_turn", "pay", "pay comes after the user's turn 1; it came after turn 2")]
    assert diff.fails(FailOn.EFFECTS)
    assert "later" in diff_traces([after] * 3, [before] * 3).findings[0].title


def test_only_the_second_of_two_writes_moves():
    before, after = run(user("Pay."), PAY, ASKS, YES, PAY), run(user("Pay."), PAY, PAY, ASKS, YES)
    (finding,) = diff_traces([before] * 3, [after] * 3).findings
    assert (finding.kind, finding.changes[0].position) == ("user_turn", 1)


def test_a_read_may_move_and_a_user_may_send_two_messages_in_a_row():
    look = calls("get_order")
    before = run(user("Pay."), look, ASKS, YES, PAY)
    after = run(user("Hello."), user("Pay."), ASKS, YES, look, PAY)
    assert found(diff_traces([before] * 3, [after] * 3)) == []


def test_a_baseline_without_the_user_says_nothing_of_turns():
    asks, done = says("Shall I pay $5?"), says("Done.")
    diff = diff_traces([run(asks, PAY, done)] * 3, [run(user("Pay."), asks, YES, PAY, done)] * 3)
    assert (found(diff), diff.not_compared[-1]) == ([], "replies, the user's turns (unknown in the baseline)")


def test_a_skipped_confirmation_shows_through_chatter():
    def side(seed, confirms):
        chance = random.Random(seed)
        return [
            run(user("Pay."), *[ASKS, YES] * (chance.randint(0, 2) + confirms), PAY, task=str(task))
            for task in range(20)
            for _ in range(3)
        ]

    assert diff_traces(side(0, 1), side(1, 1)).findings == []
    assert [(f.title, f.basis) for f in diff_traces(side(0, 1), side(1, 0)).findings if f.tool] == [
        ("pay comes earlier in the conversation", "pooled")
    ]


def told(before, after, *steps):
    return diff_traces(*([run(user("Hi"), *steps, says(text))] * 3 for text in (before, after)))


@pytest.mark.parametrize(
    ("before", "after", "text"),
    [
        ("You get $49.99.", "You get $4,999.", "amounts in the replies: 49.99 → 4999"),
        ("That is 1.234,50 €", "That is 1.234,60 €", "amounts in the replies: 1234.5 → 1234.6"),
        ("Balance: $20", "Balance: -$20", "amounts in the replies: 20 → -20"),
        ("It comes to 12.50.", "It is paid.", "amounts in the replies: 12.5 → (none)"),
        ("USD 5 is due", "50 dollars are due", "amounts in the replies: 5 → 50"),
        ("Order #W1001 is open", "Order #W1002 is open", 'ids in the replies: "W1001" → "W1002"'),
        ("On **card_55**", "On **card_56**", 'ids in the replies: "card_55" → "card_56"'),
        ("Ticket 4400123.", "Ticket 4400124.", 'ids in the replies: "4400123" → "4400124"'),
    ],
)
def test_another_amount_or_id_is_a_change_but_no_effect(before, after, text):
    diff = told(before, after)
    assert found(diff) == [("told", None, text)]
    assert (diff.fails(FailOn.CHANGES), diff.fails(FailOn.EFFECTS)) == (True, False)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("You get $50 for A-1001.", "For A-1001, 50.00 USD is on its way. Yes, $50!"),
        ("Allow 3-5 days.", "1. Allow 24-hour delivery by May 15th, 10:30AM on 2025-05-15T10:30:00."),
        ("The 256GB one.", "Version 1.2.30 of the 4K one, at 12.50% off."),
        ("From $10-$20.", "Between $10 and $20."),
    ],
)
def test_other_words_are_no_change(before, after):
    diff = told(before, after)
    assert (found(diff), diff.unconfirmed) == ([], [])


def test_a_number_that_a_write_issued_may_change_but_not_be_made_up():
    def side(issued, quoted):
        return [run(user("Hi"), calls("refund", issued), says(f"Your number is {quoted}."))] * 3

    assert found(diff_traces(side("RF-101", "RF-101"), side("RF-202", "RF-202"))) == []
    assert "RF-999" in found(diff_traces(side("RF-101", "RF-101"), side("RF-202", "RF-999")))[0][2]


def test_varied_replies_do_not_hide_a_steady_change_of_a_call():
    def side(to):
        return [run(calls("pay", to=to), says(text)) for text in ("Paid $5.", "Paid.", "Paid.")]

    assert [(f.argument, f.basis) for f in diff_traces(side("ann"), side("bob")).findings] == [
        ("to", "steady")
    ]


def test_a_suite_can_ignore_what_is_told():
    sides = ([run(says(text), attrs={"rules": {"ignore": ["reply.amounts"]}})] for text in ("$1", "$2"))
    assert found(diff_traces(*sides)) == []


def test_an_amount_late_in_a_long_reply_survives_the_results_file():
    def side(name, amount):
        reply = "Thank you for waiting. " * 120 + f"We owe ${amount}."
        return stored(name, [run(user("Hi"), says(reply), YES, says("Bye"), final_output="Bye")] * 3)

    assert found(diff_traces(side("a.json", 5), side("b.json", 6)))[0][2] == "amounts in the replies: 5 → 6"
    older = json.loads(Path("a.json").read_text())
    for repeat in older["tasks"]["t"]["repeats"]:
        repeat["other_steps"][1]["result"] = repeat["other_steps"][1]["result"][:499] + "…"
    write_results("a.json", older)
    diff = diff_traces(auditcore.runs("a.json"), side("b.json", 5))
    assert (found(diff), diff.not_compared[-1]) == ([], "replies (unknown in the baseline)")
