"""What the report concludes, from real runs through the gate."""

import pytest

import auditcore
from auditcore import AuditReport, Step, Trace
from support.reports import decide, hostile_plan, long_chat, pay, report_on
from support.shop import Shop


def told(report=None):
    """The verdict, the rules of the findings, and the outcomes of the actions."""
    document = (report or AuditReport.from_source()).to_dict()
    rules = [finding["rule"] for finding in document["findings"]]
    return document["verdict"], rules, [action["outcome"] for action in document["actions"]]


def last_action():
    return auditcore.runs()[-1].tool_calls[-1].guard.action_id


@pytest.mark.parametrize(
    ("run", "expected"),
    [
        ({"falls_to": 9000}, ("PASS", [], ["committed"])),
        ({"falls_to": 3000}, ("REVIEW", ["rollback"], ["refused"])),
        ({"amount": 20_000}, ("BLOCK", ["block"], ["refused"])),
        ({"reads": False}, ("REVIEW", ["refused"], ["refused"])),
        ({"review": True}, ("REVIEW", ["review_pending"], ["held"])),
        ({"policy": lambda state, action: 1 / 0}, ("REVIEW", ["review_pending"], ["held"])),
    ],
)
def test_the_verdict_on_one_payment(run, expected):
    pay(**run)
    assert told() == expected


def test_a_stale_payment_has_its_whole_story_in_order():
    pay(falls_to=3000)
    text = AuditReport.from_source().summary()
    places = [text.index(part) for part in ("REVIEW", "Keystone", "1. MEDIUM", "Recovery", "Action 1")]
    assert places == sorted(places)
    lines = [" ".join(line.split()) for line in text.splitlines()]
    assert "budget:ops 10000 3000 YES" in lines
    assert "Verdict no longer holds: the budget is 3000" in lines
    assert "refused before it ran 1 4,200.00" in lines
    assert any(line.startswith("Policy affordable") for line in lines)
    assert any(line.startswith("Coverage 1 dependency edge (1 observed)") for line in lines)


def test_a_repeat_passes_and_a_reused_key_does_not():
    shop = Shop()
    pay(shop)
    assert told(AuditReport.from_source(run=pay(shop))) == ("PASS", [], ["duplicate"])
    assert told(AuditReport.from_source(run=pay(shop, amount=1))) == ("REVIEW", ["refused"], ["refused"])


def test_a_doubt_stands_until_it_is_settled():
    shop = Shop()
    shop.fail_with = TimeoutError("no answer")
    run = pay(shop)
    action = last_action()
    assert told() == ("REVIEW", ["in_doubt"], ["in_doubt"])
    assert f"`auditcore resolve {action}`" in AuditReport.from_source().to_markdown()
    assert told(AuditReport.from_source(run=pay(shop, amount=1)))[0] == "REVIEW"

    auditcore.resolve(action, "happened", by="dana", reason="on the statement")
    report = AuditReport.from_source(run=run)
    assert told(report) == ("PASS", [], ["committed"])
    assert "it took effect (dana): on the statement" in report.summary()


def test_a_held_call_and_its_approved_run_are_one_action():
    shop = Shop(review=True)
    first = pay(shop)
    (review,) = auditcore.reviews()
    auditcore.approve(review.id, by="dana", reason="checked the invoice")
    assert told() == ("REVIEW", ["review_approved"], ["held"])
    auditcore.execute(review.id)
    assert shop.paid == [("INV-1", 4200)]
    assert told() == ("PASS", [], ["committed"])
    text = AuditReport.from_source().summary()
    assert "by dana" in text and "checked the invoice" in text
    assert f"signed with key {auditcore.review(review.id).decided_with_key}" in text
    assert AuditReport.from_source(run=first).headline_verdict == "PASS"


def test_a_rejection_names_who_rejected():
    pay(review=True)
    auditcore.reject(auditcore.reviews()[0].id, by="dana", reason="wrong vendor")
    assert told() == ("REVIEW", ["review_rejected"], ["refused"])
    line = next(line for line in AuditReport.from_source().summary().splitlines() if "dana" in line)
    assert line.split()[0] == "Rejected" and line.endswith("wrong vendor")


def test_shadow_mode_says_what_would_have_happened():
    auditcore.configure(shadow=True)
    shop = Shop()
    pay(shop, falls_to=3000)
    assert shop.paid
    report = AuditReport.from_source()
    assert told(report) == ("REVIEW", ["shadow"], ["shadow"])
    for text in (report.summary(), report.to_html()):
        assert "ran in shadow mode, and would have been refused" in text
        assert "It did not run" not in text


def not_overdrawn(state, action):
    return state["budget"] >= 0, "the budget is overdrawn"


def refuses(action, result):
    raise ConnectionError("the bank is down")


@pytest.mark.parametrize(
    ("undo", "rule", "outcome", "words"),
    [
        (lambda action, result: None, "undone", "undone", "it was undone (sweep)"),
        (refuses, "undo_failed", "undo_failed", "the bank is down"),
        (None, "reversal_needed", "committed", "a person was asked to undo it"),
    ],
)
def test_what_a_sweep_did(undo, rule, outcome, words):
    shop = Shop(undo=undo, still_holds=not_overdrawn)
    pay(shop)
    shop.budget = -77
    auditcore.sweep(apply=True)
    assert told() == ("REVIEW", [rule], [outcome])
    text = AuditReport.from_source().summary()
    assert words in text and "budget:ops was -77" in text


def test_erased_content_reads_erased(cli):
    shop = Shop()
    with auditcore.capture("support", labels={"subject": "c-17"}):
        shop.get_budget()
        shop.pay("Mia's invoice", 5)
        with pytest.raises(auditcore.ActionBlocked):
            shop.pay("Mia's other invoice", 50_000)
    assert cli("erase", "--subject", "c-17", "--apply").code == 0
    report = AuditReport.from_source()
    assert report.headline_verdict == "REVIEW"
    for text in (report.summary(), report.to_markdown(), report.to_html()):
        assert "Mia" not in text and "[erased" in text.replace("\\", "")
        assert "the reason was erased" in text and "erased under a signed tombstone" in text


@pytest.mark.parametrize(
    ("live", "amount", "verdict"),
    [(9000, 100, "PASS"), (50, 100, "REVIEW"), (50, 20_000, "BLOCK"), (None, 1, "REVIEW")],
)
def test_auditables_headline(live, amount, verdict):
    record, _, judged = decide(amount, live=live, sink=auditcore.MemorySink())
    assert AuditReport.from_run(verdicts=[judged]).headline_verdict == verdict
    report = AuditReport.from_run(verdicts=[judged], records=[record], title="Q3 payments")
    assert report.headline_verdict == verdict
    assert report.to_markdown().startswith(f"# Q3 payments\n\n**{verdict}**")
    assert len(report.to_dict()["actions"]) == 1


@pytest.mark.parametrize("with_records", [True, False])
def test_a_rollback_that_is_both_in_the_run_and_passed_in_counts_once(with_records):
    gate = auditcore.ActionGate(auditcore.ReferenceLedger())
    with auditcore.capture("payables") as run:
        record, action, verdict = decide()
        gate.enforce_post_commit(verdict, receipt=gate.commit(action))
        other, second, refusal = decide(3000)
        gate.enforce_pre_commit(refusal, second)
    earlier = auditcore.replay(record, live_state={}, policy=lambda state, action: (True, ""))
    report = AuditReport.from_run(
        post=auditcore.analyze_run(run.trace),
        verdicts=[earlier, verdict, refusal],
        records=[record, other] if with_records else None,
    )
    assert told(report) == told() == ("REVIEW", ["rollback", "rollback"], ["undone", "refused"])
    assert [row["cost"] for row in report.to_dict()["recovery"]] == ["2083.2", "3000"]
    assert "budget 10000 1500 YES" in " ".join(report.summary().split())
    assert "by gpt-4o: the budget covers it" in report.summary()


def test_a_rollback_outside_any_capture_is_one_action():
    gate = auditcore.ActionGate(auditcore.ReferenceLedger())
    _, action, verdict = decide(amount=20_000)
    gate.enforce_post_commit(verdict, receipt=gate.commit(action))
    assert told() == ("BLOCK", ["block"], ["undone"])


def test_equal_payments_keep_their_own_records():
    gate = auditcore.ActionGate(auditcore.ReferenceLedger())
    with auditcore.capture("payables"):
        kept, action, _ = decide()
        gate.commit(action)
        undone, action, verdict = decide()
        gate.enforce_post_commit(verdict, receipt=gate.commit(action))
    actions = AuditReport.from_source().to_dict()["actions"]
    assert [(a["outcome"], a["record_id"]) for a in actions] == [
        ("committed", kept.record_id),
        ("undone", undone.record_id),
    ]


def test_objects_in_memory_are_redacted_as_the_log_would_be():
    secret = "sk-proj-" + "a1B2c3D4" * 6
    record, _, _ = decide(sink=auditcore.MemorySink(), token=secret)
    verdict = auditcore.replay(
        record, live_state={"password": "hunter22"}, policy=lambda s, a: (False, secret)
    )
    for records in ([record], None):
        report = AuditReport.from_run(verdicts=[verdict], records=records)
        for text in (report.summary(), report.to_html(), str(report.to_dict())):
            assert "redacted" in text and secret not in text and "hunter22" not in text


def test_an_auditors_flag_is_a_note():
    with auditcore.audit("approve", snapshot=auditcore.DependencySnapshot()) as decision:
        decision.attach(auditcore.HarnessAuditor(cost_cap=1).assess(auditcore.Action("wire", cost=5)))
    assert told(AuditReport.from_run(records=[decision.record])) == ("PASS", ["auditor_flag"], ["recorded"])


def test_any_lint_asks_for_review():
    plan = auditcore.analyze_plan(hostile_plan("price"))
    verdict, rules, _ = told(AuditReport.from_run(pre=plan))
    assert (verdict, rules) == ("REVIEW", [finding.lint for finding in plan.findings])


def test_a_finished_run_passes_only_with_nothing_to_look_at():
    steps = [Step("message", result="Hello")]
    assert told(report_on(long_chat(10))) == ("PASS", [], [])
    assert "does not show that they were right" in report_on(long_chat(10)).summary()
    assert "If it went wrong  Step 4 (update_order)" in report_on(long_chat(10)).summary()
    assert told(report_on(long_chat(10, invented_at=4)))[:2] == ("REVIEW", ["unsourced_argument"])
    assert told(report_on(Trace(steps, passed=False)))[:2] == ("REVIEW", ["run_failed"])
    assert told(report_on(Trace(steps, status="incomplete")))[:2] == ("REVIEW", ["run_incomplete"])
    assert "None: the run has fewer than two steps" in report_on(Trace(steps)).summary()


@pytest.mark.parametrize("status", ["blocked", "held", "in_doubt", "undone"])
def test_a_status_without_the_gates_record_does_not_pass(status):
    run = Trace([Step("tool_call", "pay", status=status)], status="paused")
    assert told(report_on(run)) == ("REVIEW", ["step_status"], [])


def test_an_empty_report_says_so():
    report = AuditReport.from_run()
    assert report.headline_verdict == "EMPTY"
    for text in (report.summary(), report.to_markdown(), report.to_html()):
        assert "This report is empty" in text and "PASS" not in text


def test_files_and_mistakes(tmp_path):
    report = report_on(long_chat(6))
    assert report.to_markdown("out/r.md") == (tmp_path / "out/r.md").read_text("utf-8")
    assert report.to_html("out/r.html") == (tmp_path / "out/r.html").read_text("utf-8")
    assert auditcore.render_report(report, level=3).startswith("### Audit report")
    with pytest.raises(auditcore.InputError, match="The HTML report prints"):
        report.to_pdf("r.pdf")
    with pytest.raises(TypeError, match="post takes AnalysisReport, not Trace"):
        AuditReport.from_run(post=Trace())


def test_a_change_deep_in_a_long_value_is_what_is_shown():
    old = {"terms": "net 30; " * 200 + "pay to ACME", "lines": [{"sum": 1}, {"sum": 2}], "same": "untouched"}
    new = {**old, "terms": "net 30; " * 200 + "pay to EVIL", "lines": [{"sum": 1}, {"sum": 3}]}
    shop = Shop(old, policy=None)
    pay(shop, falls_to=new)
    rows = [line for line in AuditReport.from_source().summary().splitlines() if line.endswith("YES")]
    assert "ACME" in rows[0] and "EVIL" in rows[0]
    assert [row.split() for row in rows[1:]] == [["budget:ops.lines[1].sum", "2", "3", "YES"]]
