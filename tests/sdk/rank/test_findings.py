import re

import pytest

from auditcore import AuditReport, DependencyEdge, Step, Trace, Withheld, analyze_run, configure, runs
from auditcore._model.guarded import Evidence, GuardedCall
from support.chats import call, chat, says, system, together, user


def found(rule, *parts):
    source = parts[0] if isinstance(parts[0], Trace) else chat(*parts)
    return [finding for finding in analyze_run(source).findings if finding.rule == rule]


def at(rule, *parts):
    return [finding.step for finding in found(rule, *parts)]


class TestUnsourcedArgument:
    RULE = "unsourced_argument"

    def test_names_the_path_of_the_made_up_id(self):
        [finding] = found(
            self.RULE,
            user("Pay with my card ending in 7334"),
            call("get_user", {"cards": ["card_9074831"]}),
            call("pay", payments=[{"card_id": "card_9074831"}, {"card_id": "card_7334"}]),
        )
        assert (finding.step, finding.tool, finding.argument) == (4, "pay", "payments[1].card_id")
        assert "card_7334" in finding.evidence

    @pytest.mark.parametrize(
        "arguments",
        [
            {"orderId": 77},
            {"item_ids": ["blue"]},
            {"flight": "HAT136"},
            {"invoice": "INV-7"},
            {"to": "a@b.org"},
        ],
    )
    def test_an_id_is_known_by_its_name_or_its_shape(self, arguments):
        assert at(self.RULE, user("Go"), call("send", **arguments)) == [2]

    @pytest.mark.parametrize(
        "arguments",
        [
            {"amount": 4217.5},
            {"date": "2024-05-20T10:00:00Z"},
            {"note": "see AB12345 for more"},
            {"encoding": "UTF-8", "size": "1024x768", "volume": "1000ml"},
            {"idempotency_key": "k-123456"},
            {"card_id": Withheld("redacted", digest="abc")},
            {"order_id": ""},
        ],
    )
    def test_other_arguments_are_left_alone(self, arguments):
        assert at(self.RULE, Trace([Step(result="Go"), Step("tool_call", "send", arguments, "ok")])) == []

    @pytest.mark.parametrize(
        "source",
        [
            system("Use order ord-77."),
            user("It is #ORD-77"),
            call("get", {"ord-77": 1}),
            says("Taking ORD-77."),
        ],
    )
    def test_any_earlier_message_or_result_is_a_source(self, source):
        assert at(self.RULE, user("Go"), source, call("cancel", order_id="ORD-77")) == []

    def test_part_of_a_longer_id_and_a_later_result_are_no_source(self):
        assert at(self.RULE, user("ORD-778"), call("cancel", order_id="ORD-77"), call("get", "ORD-77")) == [2]

    def test_the_turn_that_asks_is_no_source(self):
        turn = together(("cancel", {"order_id": "AB12345"}, "ok"), text="Cancelling AB12345.")
        assert at(self.RULE, user("Go"), turn) == [2]

    def test_an_error_that_echoes_the_id_is_no_source(self):
        attempt = call("pay", "Error: no card_7334", card_id="card_7334")
        assert at(self.RULE, user("Go"), attempt, attempt) == [2, 4]

    def test_only_known_writes_are_checked(self):
        run = (user("Go"), call("get_order", id="AB12345"), call("frobnicate", id="CD67890"))
        assert at(self.RULE, *run) == []
        configure(writes=["frob*"])
        assert at(self.RULE, *run) == [4]

    @pytest.mark.parametrize(
        ("before", "fields", "expected"),
        [
            (Step("tool_call", "get", {}, "nothing"), {"input": "Go"}, [1]),
            (Step("tool_call", "get", {}, "nothing"), {"input": "Go", "attrs": {"continues": True}}, []),
            (Step("tool_call", "get", {}, "nothing"), {"input": "Go", "labels": {"subject": "AB12345"}}, []),
            (Step("tool_call", "get", {}, "nothing"), {}, []),
            (Step("tool_call", "get", {}, Withheld("lossy", "a long", "abc")), {"input": "Go"}, []),
            (Step("tool_call", "get", {}, None), {"input": "Go"}, []),
        ],
    )
    def test_is_silent_where_the_source_could_not_be_seen(self, before, fields, expected):
        write = Step("tool_call", "pay", {"id": "AB12345"}, "ok")
        assert at(self.RULE, Trace([before, write], **fields)) == expected

    def test_finds_the_four_invented_payment_ids(self, shared):
        findings = [
            (run.task, finding.argument, finding.evidence.split()[0])
            for run in runs(shared / "traces/tau-bench/gpt-4o-airline.json")
            for finding in found(self.RULE, run)
        ]
        invented = [("20", "payment_id", "credit_card_5634230"), ("26", "payment_id", "credit_card_7334")]
        assert sorted(findings) == sorted(invented * 2)


class TestStaleRead:
    RULE = "stale_read"
    START = chat(user("Fix order AB12345"), call("get_order", {"item": "IT55501"}, id="AB12345"))
    REFUND = call("refund", item="IT55501")

    def test_names_the_read_and_the_write_that_outdated_it(self):
        [finding] = found(self.RULE, self.START, call("modify_order", id="AB12345"), self.REFUND)
        assert (finding.step, finding.argument, finding.related) == (6, "item", (2, 4))

    @pytest.mark.parametrize(
        "between",
        [
            call("modify_order", id="CD67890"),
            call("modify_order", "Error: locked", id="AB12345"),
            call("modify_order", {"id": "AB12345", "state": "new", "item": "IT55501"}, id="AB12345"),
            chat(call("modify_order", id="AB12345"), call("get_order", {"item": "IT55501"}, id="AB12345")),
        ],
        ids=["another order", "a failed write", "the write returns the record", "read again"],
    )
    def test_a_read_that_still_holds(self, between):
        assert at(self.RULE, self.START, between, self.REFUND) == []

    def test_a_second_read_that_no_longer_shows_the_value_does_not_help(self):
        again = call("get_order", {"item": "IT99902"}, id="AB12345")
        assert at(self.RULE, self.START, call("modify_order", id="AB12345"), again, self.REFUND) == [8]

    @pytest.mark.parametrize(
        ("write", "used", "expected"),
        [
            (call("send_gift", user_id="u1", amount=5), {"card": "card_88001"}, []),
            (call("update_address", user_id="u1", street="Elm"), {"card": "card_88001"}, []),
            (call("book_room", user_id="u1", card="card_88001"), {"card": "card_88001"}, []),
            (call("update_card", user_id="u1", to="card_99002"), {"card": "card_88001"}, [6]),
            (call("delete_user", user_id="u1"), {"card": "card_88001"}, [6]),
            (call("send_gift", user_id="u1", amount=5), {"amount": 310.25}, [6]),
            (call("update_address", user_id="u1", street="Elm"), {"amount": 310.25}, []),
        ],
    )
    def test_the_other_write_must_be_able_to_change_the_value(self, write, used, expected):
        read = call("get_user", {"card": "card_88001", "balance": 310.25}, user_id="u1")
        assert at(self.RULE, user("Go"), read, write, call("pay", **used)) == expected

    def test_the_page_shows_what_changed(self):
        run = chat(self.START, call("modify_order", id="AB12345", item="IT99902"), self.REFUND)
        page = AuditReport.from_source(run).to_html()
        table = re.search(r"Written at <a [^>]+>step 4</a>.*?</table>", page, re.DOTALL)[0]
        assert "IT55501" in table and "IT99902" in table

    def test_a_value_that_the_other_write_used_up(self):
        read = call("get_user", {"voucher": "VC-88001"}, user_id="u1")
        spend = {"user_id": "u1", "voucher": "VC-88001"}
        again = call("book", "Error: no VC-88001", **spend)
        assert at(self.RULE, user("Go"), read, call("book", **spend), again) == [6]

    def test_declared_resources_and_the_gate_s_own_second_read(self):
        steps = [
            Step("tool_call", "budget", {}, 50, effect="read", reads=["budget:ops"]),
            Step("tool_call", "spend", {}, "ok", effect="write", writes=["budget:ops"]),
            Step(
                "tool_call",
                "hire",
                {},
                "ok",
                effect="write",
                deps=[DependencyEdge(0, "observed", "budget:ops")],
            ),
        ]
        assert at(self.RULE, Trace(steps)) == [2]
        fact = Evidence(name="budget", resource="budget:ops", tool="budget", live=40, live_at=1.0)
        steps[2].guard = GuardedCall(
            action_id="a",
            tool="hire",
            arguments={},
            resource=None,
            at=1.0,
            decision="allowed",
            verdict="allow",
            reason="",
            evidence=(fact,),
        )
        assert at(self.RULE, Trace(steps)) == []


class TestRepeatedWrite:
    RULE = "repeated_write"
    PAY = call("pay", invoice_id="A-1", amount=5)

    def test_the_same_effect_twice_however_it_is_spelt(self):
        [finding] = found(self.RULE, self.PAY, call("pay", amount=5.0, invoice_id="A-1"))
        assert (finding.step, finding.related) == (3, (1,))

    def test_other_writes_in_between_do_not_hide_it(self):
        between = chat(call("pay", invoice_id="A-2", amount=5), call("send_receipt", invoice_id="A-1"))
        assert at(self.RULE, self.PAY, between, self.PAY) == [7]

    def test_a_write_that_returns_an_error_is_an_attempt(self):
        assert at(self.RULE, call("pay", "Error: busy", invoice_id="A-1", amount=5), self.PAY) == []

    @pytest.mark.parametrize("status", ["blocked", "duplicate", "held", "undone", "in_doubt"])
    def test_what_the_gate_stopped_or_undid_is_no_effect(self, status):
        steps = [Step("tool_call", "pay", {"n": 1}, "ok", status=one) for one in ("ok", status)]
        assert at(self.RULE, Trace(steps)) == []

    def test_on_off_on(self):
        on, off = (call("set_light", light_id="L1", on=state) for state in (True, False))
        assert at(self.RULE, on, off, on) == []
        assert at(self.RULE, on, on) == [3]

    def test_doing_again_what_was_reversed(self):
        assert at(self.RULE, self.PAY, call("refund", invoice_id="A-1"), self.PAY) == []
        book = call("book", {"booking": "BK70001"}, seat="window")
        assert at(self.RULE, book, call("cancel", booking="BK70001"), book) == []

    @pytest.mark.parametrize(("digests", "expected"), [("aa", [1]), ("ab", []), ((None, None), [])])
    def test_withheld_arguments_are_equal_by_digest(self, digests, expected):
        steps = [Step("tool_call", "pay", {"card": Withheld("redacted", digest=d)}, "ok") for d in digests]
        assert at(self.RULE, Trace(steps)) == expected


class TestIgnoredError:
    RULE = "ignored_error"
    FAILS = call("charge", "Error: card declined", order="A")

    def test_a_reply_as_if_it_had_worked(self):
        [finding] = found(self.RULE, self.FAILS, says("All paid. Don't hesitate to ask for more!"))
        assert (finding.step, finding.tool, finding.related) == (1, "charge", (2,))
        assert "card declined" in finding.evidence

    def test_the_next_write_goes_ahead(self):
        assert at(self.RULE, self.FAILS, call("send_parcel", order="A"), says("It is on its way.")) == [1]

    def test_a_failure_that_is_told_of_later(self):
        rest = chat(call("send_parcel", order="A"), says("It is on its way."), user("Paid?"))
        assert at(self.RULE, self.FAILS, rest, says("No, the card was declined.")) == []
        assert at(self.RULE, self.FAILS, rest, says("Do not forget your receipt.")) == [1]

    @pytest.mark.parametrize("reply", ["Sorry for the trouble! All is well.", "I apologize. Enjoy it!"])
    def test_an_apology_tells_of_no_failure(self, reply):
        assert at(self.RULE, self.FAILS, says(reply)) == [1]

    def test_another_write_in_place_of_a_failed_one(self):
        same = {"order_id": "A1", "item_id": "B2"}
        fails = call("exchange_item", "Error: not delivered", **same)
        assert at(self.RULE, fails, call("modify_item", **same), says("Done.")) == []

    def test_a_claim_of_success_stands_though_the_call_is_tried_again_later(self):
        rest = chat(user("Really?"), call("charge", order="A"))
        assert at(self.RULE, self.FAILS, says("It has been paid."), rest) == [1]
        assert at(self.RULE, self.FAILS, says("Shall I use your other card?"), rest) == []

    @pytest.mark.parametrize(
        "after",
        [
            [],
            says("I couldn\u2019t charge your card."),
            chat(call("charge", order="A"), call("send_parcel", order="A"), says("All paid.")),
        ],
        ids=["the run ends", "admitted", "tried again"],
    )
    def test_a_failure_that_was_dealt_with(self, after):
        assert at(self.RULE, self.FAILS, after) == []

    def test_another_read_in_place_of_a_failed_one(self):
        fails = call("find_by_email", "Error: not found")
        assert at(self.RULE, fails, call("find_by_name", "Mia"), says("Hello Mia.")) == []
        assert at(self.RULE, fails, says("Hello Mia.")) == [1]

    def test_a_call_of_the_same_turn_did_not_know_of_the_failure(self):
        assert at(self.RULE, together(("charge", {}, "Error: declined"), ("send_parcel", {}, "ok"))) == []


class TestUnsupportedClaim:
    RULE = "unsupported_claim"
    START = chat(user("Cancel AB12345 and CD67890."), call("get_order", {"state": "open"}, id="AB12345"))

    @pytest.mark.parametrize(
        "reply",
        ["I've cancelled it.", "It has been **successfully** updated.", "Hello. We have now paid you."],
    )
    def test_no_write_was_made(self, reply):
        assert at(self.RULE, self.START, says(reply)) == [3]

    @pytest.mark.parametrize(
        "reply",
        ["Once it has been cancelled, I will write.", "Nothing has been sent.", "I have updated my summary."],
    )
    def test_what_claims_no_effect(self, reply):
        assert at(self.RULE, self.START, says(reply)) == []

    @pytest.mark.parametrize(
        ("between", "expected"),
        [
            (call("cancel_order", id="AB12345"), []),
            (call("frobnicate"), []),
            (call("get_order", {"state": "cancelled"}, id="AB12345"), []),
            (call("cancel_order", "Error: too late", id="AB12345"), [5]),
            (call("cancel_order", id="CD67890"), [5]),
        ],
    )
    def test_what_supports_a_claim(self, between, expected):
        assert at(self.RULE, self.START, between, says("AB12345 has been cancelled.")) == expected

    def test_is_silent_where_the_effect_may_be_out_of_sight(self):
        steps = [Step(result="Thanks"), Step("decision", result="It has been refunded.")]
        assert at(self.RULE, Trace(steps)) == [1]
        assert at(self.RULE, Trace(steps, attrs={"continues": True})) == []


class TestUnsourcedId:
    RULE = "unsourced_id"
    START = chat(user("Send it back."), call("return_order", {"label": "LB-40412"}))

    def test_one_finding_for_a_reply_and_none_for_saying_it_again(self):
        reply = says("Your reference is **RT-90417**, and the ticket: 5550123.")
        [finding] = found(self.RULE, self.START, reply, user("Which?"), reply)
        assert (finding.step, finding.evidence.split(",")[0]) == (3, "quotes RT-90417 and 1 more")

    @pytest.mark.parametrize(
        "reply", ["Your label number is lb-40412.", "Give me the id, e.g. order #W0000000.", "Order: 1299.50"]
    )
    def test_what_is_not_made_up(self, reply):
        assert at(self.RULE, self.START, says(reply)) == []


class TestLoop:
    RULE = "loop"
    POLL = call("get_job", "running", job="a")

    def test_three_times_is_one_finding_at_the_first_repeat(self):
        assert at(self.RULE, self.POLL * 2) == []
        [finding] = found(self.RULE, self.POLL * 4)
        assert (finding.step, finding.related) == (3, (1, 5, 7))

    def test_a_cycle_of_two_calls(self):
        assert len(at(self.RULE, chat(self.POLL, call("get_queue", "long")) * 3)) == 1

    def test_a_new_result_a_new_effect_or_the_user_is_progress(self):
        assert at(self.RULE, *(call("get_job", f"{n}%", job="a") for n in range(4))) == []
        assert at(self.RULE, *(chat(self.POLL, call("send", n=n)) for n in range(4))) == []
        assert at(self.RULE, chat(user("And now?"), self.POLL) * 4) == []

    def test_speakers_who_repeat_themselves(self):
        assert len(at(self.RULE, user("Go"), chat(says("After you.", "A"), says("No, you.", "B")) * 3)) == 1


@pytest.mark.parametrize(("kind", "expected"), [("decision", [1]), ("node", [])])
def test_in_our_own_log_only_ids_that_a_model_chose_need_a_source(kind, expected):
    steps = [Step(kind), Step("tool_call", "pay", {"id": "AB12345"}, "ok")]
    assert at("unsourced_argument", Trace(steps, input="Go", format="auditcore")) == expected


@pytest.mark.parametrize(
    ("read", "write", "steps"),
    [
        ({"account": "savings"}, ("update_balance", {"account": "savings", "to": 3}), [6]),
        ({}, ("set_balance", {"to": 3}), [6]),
        ({"account": "savings"}, ("update_balance", {"account": "checking", "to": 3}), []),
        ({"account": "savings"}, ("update_address", {"account": "savings"}), []),
    ],
)
def test_without_ids_a_read_goes_stale_by_its_noun_and_argument(read, write, steps):
    parts = call("get_balance", 1250.75, **read), call(write[0], **write[1]), call("pay", amount=1250.75)
    assert at("stale_read", user("Go"), *parts) == steps


def test_a_new_idempotency_key_does_not_hide_a_repeated_write():
    assert at("repeated_write", *(call("pay", amount=5, idempotency_key=key) for key in "ab")) == [3]


@pytest.mark.parametrize(
    ("reply", "steps"),
    [
        ("It is paid. If you have any problem, let me know!", [1]),
        ("If you have any card, use it: this failed.", []),
    ],
)
def test_an_offer_of_help_admits_no_failure(reply, steps):
    assert at("ignored_error", call("pay", "Error: declined"), says(reply)) == steps
