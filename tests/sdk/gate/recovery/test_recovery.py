import asyncio
from pathlib import Path

import pytest

import auditcore
from auditcore import ActionInDoubt, ReviewRequired
from support.processes import python, start
from support.shop import Shop, chat, statuses

A = {"invoice": "A", "amount": 100}


def solvent(state, action):
    return state["budget"] >= 0, f"the budget is {state['budget']}"


def refundable(**options):
    shop = Shop(
        **{"undo": lambda action, result: shop.refund(action, result), "still_holds": solvent} | options
    )
    return shop


def test_an_undo_happens_once_and_gets_the_action_and_its_result():
    calls = []

    async def reverse(action, result):
        calls.append((action.id, auditcore.current_action().id, action.cost, result))

    shop = Shop(undo=reverse)
    shop.read_and_pay()
    (action,) = shop.ids
    assert [auditcore.undo(action), asyncio.run(auditcore.aundo(action))] == [True, False]
    assert (calls, statuses()) == ([(action, action, 100, "receipt 1")], ["undone"])


def test_an_undo_that_raises_is_failed_and_can_be_tried_again():
    outcomes = [ConnectionError("down"), None]

    def reverse(action):
        if error := outcomes.pop(0):
            raise error

    shop = Shop(undo=reverse)
    shop.read_and_pay()
    with pytest.raises(ConnectionError):
        auditcore.undo(shop.ids[0])
    assert shop.read_and_pay() == "receipt 1"
    assert statuses() == ["ok", "duplicate"]
    assert auditcore.undo(shop.ids[0])


@pytest.mark.parametrize("key", [None, "{invoice}"])
def test_after_an_undo_the_old_call_reports_it_and_a_new_one_acts(key):
    shop = refundable(key=key)
    with chat() as agent:
        agent.turn(shop.get_budget)
        agent.turn(shop.pay, "old", **A)
        auditcore.undo(shop.ids[0])
        assert agent.dispatch("old", shop.pay, A).status == "undone"
        assert agent.turn(shop.pay, "new", **A) == "receipt 2"
        assert agent.dispatch("old", shop.pay, A).status == "undone"
    assert (shop.paid, len(set(shop.ids))) == ([("A", 100)], 2)


def test_a_call_that_was_answered_as_a_repeat_is_not_new_after_the_undo():
    shop = refundable()
    with chat() as agent:
        agent.turn(shop.get_budget)
        agent.turn(shop.pay, "first", **A)
        agent.turn(shop.pay, "second", **A)
        auditcore.undo(shop.ids[0])
        assert agent.dispatch("second", shop.pay, A).status == "undone"


def test_an_action_with_no_undo_goes_to_a_person_once():
    shop = Shop()
    shop.read_and_pay()
    for _ in range(2):
        with pytest.raises(ReviewRequired, match="no undo"):
            auditcore.undo(shop.ids[0])
    assert [review.purpose for review in auditcore.reviews()] == ["undo"]
    auditcore.resolve(shop.ids[0], "undone")
    assert (auditcore.reviews(), statuses()) == ([], ["undone"])


def test_an_action_in_doubt_is_not_undone():
    shop = refundable()
    shop.fail_with = TimeoutError()
    with pytest.raises(TimeoutError):
        shop.read_and_pay()
    with pytest.raises(ActionInDoubt):
        auditcore.undo(shop.ids[0])


def test_sweep_does_not_hold_an_actions_own_effect_against_it():
    shop = refundable(budget=5000)
    shop.read_and_pay("A", 4200)
    assert (auditcore.sweep(apply=True), shop.budget) == ([], 800)


def test_sweep_lists_and_then_undoes_no_more_than_it_must():
    shop = refundable(budget=1000)
    for invoice in "ABC":
        shop.read_and_pay(invoice, 300)
    shop.budget -= 500
    assert [swept.status for swept in auditcore.sweep()] == ["stale"] * 3
    assert len(shop.paid) == 3
    assert [swept.action_id for swept in auditcore.sweep(apply=True)] == shop.ids[:0:-1]
    assert (shop.paid, auditcore.sweep(apply=True)) == ([("A", 300)], [])


def test_sweep_never_undoes_what_it_could_not_check():
    shop = refundable()
    shop.read_and_pay()
    shop.read_fails_with = ConnectionError()
    assert ([swept.status for swept in auditcore.sweep(apply=True)], len(shop.paid)) == (["unchecked"], 1)


def test_dependents_are_undone_first_and_a_failure_keeps_what_it_rests_on():
    undone, broken = [], [True]

    def reverse(action):
        if broken.pop() if broken else False:
            raise ConnectionError
        undone.append(action.type)

    options = {"undo": reverse, "still_holds": lambda state, action: (False, "cancelled")}
    with auditcore.capture("trip"):
        auditcore.writes("flight", name="book_flight", **options)(lambda: None)()
        auditcore.reads("flight")(lambda: "booked")()
        auditcore.writes("seat", name="book_seat", relies_on={"f": "flight"}, **options)(lambda: None)()
    assert [swept.status for swept in auditcore.sweep(apply=True)] == ["failed", "waiting"]
    assert [swept.status for swept in asyncio.run(auditcore.asweep(apply=True))] == ["undone", "undone"]
    assert undone == ["book_seat", "book_flight"]


APP = """
import os, auditcore
from pathlib import Path

def refund(action, result):
    with open("refunds", "a") as refunds:
        refunds.write(result)
    if Path("crash").exists():
        os._exit(1)

@auditcore.reads("open")
def is_open():
    return not Path("closed").exists()

@auditcore.writes("x", relies_on={"open": "open"}, undo=refund, still_holds=lambda s, a: s["open"])
def pay():
    print(auditcore.current_action().id)
    return "R"

if __name__ == "__main__":
    with auditcore.capture("test"):
        is_open(), pay()
"""


def command(*words):
    process = start("from auditcore._cli.app import main; main()", *words, "--app", "paying_app")
    out, err = process.communicate()
    return process.returncode, out + err


def test_the_commands_undo_once_across_restarts():
    Path("paying_app.py").write_text(APP)
    action = python(APP)
    Path("closed").touch()
    code, text = command("sweep")
    assert (code, f"{action}  stale" in text, Path("refunds").exists()) == (1, True, False)
    assert command("sweep", "--apply")[0] == 0
    assert command("undo", action) == (0, "The action had already been undone.\n")
    assert Path("refunds").read_text() == "R"


def test_a_crash_inside_an_undo_leaves_it_in_doubt():
    Path("paying_app.py").write_text(APP)
    action = python(APP)
    Path("crash").touch()
    command("undo", action)
    code, text = command("undo", action)
    assert (code, "in doubt" in text, Path("refunds").read_text()) == (1, True, "R")
    assert [command("resolve", action, word)[0] for word in ("--happened", "--not-happened")] == [2, 2]
    Path("crash").unlink()
    assert auditcore.resolve(action, "not_undone") == "undo_failed"
    assert command("undo", action)[0] == 0


def test_sweep_judges_again_what_rested_on_an_action_that_it_undid():
    booked = set()

    @auditcore.reads("flight", injected="db")
    def has_flight(db):
        return "flight" in db

    def booking(what, **options):
        tool = auditcore.writes(what, injected="db", undo=lambda action: booked.remove(what), **options)
        tool(lambda db: db.add(what))(booked)

    with auditcore.capture("trip"):
        booking("flight", still_holds=lambda state, action: False)
        has_flight(booked)
        booking("hotel", relies_on={"flight": "flight"}, still_holds=lambda state, action: state["flight"])
    assert [swept.status for swept in auditcore.sweep(apply=True)] == ["unchecked", "waiting"]
    assert [swept.status for swept in auditcore.sweep(apply=True, injected={"db": booked})] == ["undone"] * 2
    assert not booked
