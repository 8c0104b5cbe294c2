"""A conversation's own write is no drift, and excuses nothing else."""

import json

import pytest

import auditcore
from auditcore import ActionBlocked
from auditcore.adapter import ToolRequest, open_run


class Shop:
    def __init__(self, **options):
        self.order, self.stock, self.meanwhile = {"address": "old", "bags": 0, "note": "x" * 3000}, 5, dict

        @auditcore.reads("order:{number}")
        def get_order(number):
            return json.dumps(self.order)

        @auditcore.reads("stock")
        def get_stock():
            return self.stock

        @auditcore.writes("order:{number}", **{"relies_on": {"order": "order:{number}"}, **options})
        def edit(number, field, value):
            self.order[field] = self.order[field] + value
            result = json.dumps(self.order)
            self.meanwhile()
            return result

        self.get_order, self.get_stock, self.edit = get_order, get_stock, edit


def test_successive_edits_pass_also_in_a_later_run_of_the_conversation():
    shop = Shop()
    with auditcore.capture("support", "chat"):
        shop.get_order(1)
        shop.edit(1, "bags", 1)
        shop.edit(1, "bags", 2)
    with auditcore.capture("support", "chat"):
        shop.edit(1, "bags", 3)
    assert shop.order["bags"] == 6


def test_two_edits_of_one_model_turn_pass():
    shop, run = Shop(), open_run("support")
    with run.active():
        shop.get_order(1)
    calls = [ToolRequest(str(n), "edit", {"number": 1, "field": "bags", "value": n}) for n in (1, 2)]
    run.begin("decision").finish(calls=calls)
    for call in calls:
        with run.begin("tool_call", "edit", call.args, call_id=call.id).active():
            shop.edit(**call.args)
    run.end()
    assert shop.order["bags"] == 3


def test_a_call_equal_to_one_that_ran_is_still_stale():
    shop = Shop()
    with auditcore.capture("support"):
        shop.get_order(1)
        shop.edit(1, "bags", 1)
        shop.edit(1, "bags", 2)
        with pytest.raises(ActionBlocked, match="bags was 0 when it was read, and is now 3"):
            shop.edit(1, "bags", 1)
        shop.get_order(1)
        shop.edit(1, "bags", 1)
    assert shop.order["bags"] == 4


def test_another_conversations_write_is_drift():
    shop = Shop()
    with auditcore.capture("support", "ann"):
        shop.get_order(1)
    with auditcore.capture("support", "bob"):
        shop.get_order(1)
        shop.edit(1, "bags", 1)
    with auditcore.capture("support", "ann"), pytest.raises(ActionBlocked):
        shop.edit(1, "bags", 2)


def test_a_change_that_a_policy_let_pass_is_not_excused_afterwards():
    lenient, strict = Shop(policy=lambda state, action: True), Shop(name="strict")
    strict.order = lenient.order
    with auditcore.capture("support"):
        lenient.get_order(1)
        lenient.order["address"] = "someone else's"
        lenient.edit(1, "bags", 1)
        with pytest.raises(ActionBlocked, match="address was old"):
            strict.edit(1, "bags", 2)


def test_an_outsiders_change_just_after_the_effect_is_not_excused():
    shop = Shop()
    shop.meanwhile = lambda: shop.order.update(address="someone else's")
    with auditcore.capture("support"):
        shop.get_order(1)
        shop.edit(1, "bags", 1)
        with pytest.raises(ActionBlocked, match="address was old"):
            shop.edit(1, "bags", 2)


def test_an_answer_in_the_same_envelope_as_the_read_is_not_taken_for_the_record():
    lines = []

    @auditcore.reads("file")
    def read_file():
        return {"content": "\n".join(lines)}

    @auditcore.writes("file", relies_on={"text": "file"})
    def append(line):
        lines.append(line)
        return {"content": f"Added {line}"}

    with auditcore.capture("editor"):
        read_file()
        append("one")
        append("two")
    assert lines == ["one", "two"]


def test_drift_in_another_resource_is_not_excused():
    shop = Shop(relies_on={"order": "order:{number}", "stock": "stock"})
    shop.meanwhile = lambda: setattr(shop, "stock", 4)
    with auditcore.capture("support"):
        shop.get_order(1), shop.get_stock()
        shop.edit(1, "bags", 1)
        with pytest.raises(ActionBlocked, match="stock was 5") as refusal:
            shop.edit(1, "bags", 2)
    assert "order:1" not in str(refusal.value)


@pytest.mark.parametrize(
    ("old", "new", "told"),
    [
        (
            {"a": "x" * 9000, "b": [1, 2]},
            {"a": "x" * 9000, "b": [1, 3]},
            "doc.b[1] was 2 when it was read, and is now 3.",
        ),
        (list(range(5000)), [-1, *range(5000)], "doc[0] was (absent) when it was read, and is now -1."),
        ("a\n" * 4000 + "b\nc", "a\n" * 4000 + "B\nc", "doc line 4001 was b when it was read, and is now B."),
        ("x", "y" * 9000, "doc has changed: call get again."),
        (
            {"password": "hunter2", "n": 1},
            {"password": "hunter3", "n": 2},
            "doc has changed: call get again.",
        ),
        ("a\nDB_PASS=hunter2", "a\nDB_PASS=hunter3", "doc has changed: call get again."),
        (
            {"password": "hunter2", "n": 1},
            {"password": "hunter2", "n": 2},
            "doc.n was 1 when it was read, and is now 2.",
        ),
    ],
    ids=["field", "item", "line", "too long", "secret field", "secret line", "beside a secret"],
)
def test_a_refusal_shows_only_what_changed(old, new, told):
    values = [new, old]
    get = auditcore.reads("doc", name="get")(lambda: values.pop())
    with auditcore.capture("editor"), pytest.raises(ActionBlocked) as refusal:
        get()
        auditcore.writes("copy", name="put", relies_on={"doc": "doc"})(lambda: None)()
    assert str(refusal.value) == f"put did not run: doc changed after it was read. {told}"
