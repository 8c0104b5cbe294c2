"""Runs recorded through the real decorators, read back from the log."""

from contextlib import suppress

import auditcore


def tools(budget):
    @auditcore.reads("budget:{team}")
    def get_budget(team):
        return budget[team]

    @auditcore.reads("invoices")
    def next_invoice():
        return {"invoice": "INV-20417"}

    @auditcore.writes("invoice:{invoice}", relies_on={"budget": "budget:{team}"}, key="{invoice}")
    def pay(team, invoice):
        return "paid"

    return get_budget, next_invoice, pay


def test_matched_edges_add_to_observed_ones_and_a_duplicate_is_no_second_effect(cli):
    get_budget, next_invoice, pay = tools({"ops": 10})
    with auditcore.capture("payments"):
        get_budget("ops")
        invoice = next_invoice()["invoice"]
        pay("ops", invoice)
        pay("ops", invoice)
    report = auditcore.analyze_run(auditcore.runs()[0])
    assert [(edge.src_idx, edge.grade) for edge in report.trace.steps[2].deps] == [
        (0, "observed"),
        (1, "matched"),
    ]
    assert report.findings == []
    [run] = cli("rank", "--format", "json").json["runs"]
    assert (run["state"], run["keystone"]) == ("scored", 0)


def test_a_blocked_write_is_the_first_suspect_and_a_program_s_own_id_is_not_unsourced():
    budget = {"ops": 10}
    get_budget, _, pay = tools(budget)
    with auditcore.capture("payments"):
        get_budget("ops")
        pay("ops", "INV-10001")
        budget["ops"] = 3
        with suppress(auditcore.ActionBlocked):
            pay("ops", "INV-10002")
    report = auditcore.analyze_run(auditcore.runs()[0])
    assert report.findings == []
    assert report.suspects[0].idx == 2
    assert report.suspects[0].reasons[0].startswith("has status refused")


def test_a_write_on_a_read_that_the_run_itself_outdated():
    @auditcore.reads("cart")
    def get_cart():
        return {"line": "LN-55501"}

    @auditcore.writes("cart")
    def empty_cart():
        return "emptied"

    @auditcore.writes("order")
    def order(line):
        return "ordered"

    with auditcore.capture("shopping"):
        line = get_cart()["line"]
        empty_cart()
        order(line)
    [finding] = auditcore.analyze_run(auditcore.runs()[0]).findings
    assert (finding.rule, finding.step, finding.related) == ("stale_read", 2, (0, 1))


def test_own_record_reads_a_sink_and_a_file_of_records():
    memory = auditcore.MemorySink()
    for sink in (memory, auditcore.FileSink("decisions.jsonl")):
        for name in ("quote", "pay", "mail"):
            with auditcore.audit(name, snapshot=auditcore.DependencySnapshot(), sink=sink) as decision:
                decision.act(auditcore.Action(name))
    for source in (memory, memory.records, "decisions.jsonl"):
        report = auditcore.analyze_run(source, adapter=auditcore.own_record_v1)
        assert [row.label for row in report.ranked] == ["quote", "pay", "mail"]
        assert (report.state, report.coverage.by_grade["declared"]) == ("no_score:low_coverage", 2)
