import dataclasses
import hashlib
import json
import pickle
from pathlib import Path

import pytest

import auditcore
from auditcore import (
    Action,
    CompoundReport,
    DataAuditor,
    DependencySnapshot,
    FileSink,
    HarnessAuditor,
    MemorySink,
    ModelAuditor,
    ModelSpan,
    Report,
    audit,
    load_log,
)


def record_id(fields):
    body = {name: value for name, value in fields.items() if name != "record_id"}
    text = json.dumps(body, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
    return hashlib.sha256(text.encode()).hexdigest()


def decide(sink=None, cost=4200.0):
    snapshot = DependencySnapshot({"budget": 10_000, "café": 1e-7}, captured_at=100.0)
    with audit("vendor_payment", snapshot=snapshot, sink=sink) as decision:
        action = Action("vendor_payment", {"vendor": "acme"}, cost=cost)
        decision.read(invoice="INV-1").read(po=7).model("gpt-4o", "it matches", output="pay").act(action)
        reports = [DataAuditor().assess(snapshot, now=43_300.0), HarnessAuditor(cost_cap=4000).assess(action)]
        for report in reports:
            decision.attach(report)
        decision.record.compound = CompoundReport.of([*reports, None])
    return decision.record


def test_one_record_binds_data_model_and_harness():
    sink = MemorySink()
    first, second = decide(sink), decide(sink)
    assert sink.records == [first, second]
    assert (first.prev_digest, second.prev_digest) == (None, first.record_id)
    assert first.record_id == first.digest() == record_id(first.to_dict())
    assert list(first.to_dict()) == [
        *("action_type", "data", "model", "harness", "compound", "decided_at", "prev_digest", "record_id")
    ]
    assert first.data.inputs == {"invoice": "INV-1", "po": 7}
    assert (first.model.output, first.harness.cost, first.data.report.score) == ("pay", 4200.0, 0.5)
    assert first.model.report.flag == "ok"
    assert not first.model.report and first.to_dict()["model"]["report"] is None
    assert not Path(".auditcore").exists()


@pytest.mark.parametrize("path", [".auditcore/log.db", "log.jsonl"])
def test_records_come_back_whole(path):
    kept = [decide(FileSink(path) if path.endswith("l") else None, cost) for cost in (1.0, 2.0)]
    assert load_log(path) == kept
    assert all(record.signed for record in load_log(path))


def test_a_file_holds_one_readable_line_a_record():
    record = decide(FileSink("log.jsonl"))
    (line,) = map(json.loads, Path("log.jsonl").read_text().splitlines())
    assert set(line.pop("auditcore")) == {"envelope", "salt", "signature"}
    assert line == record.to_dict()


def test_any_object_with_append_is_a_sink():
    kept = []
    record = decide(kept)
    assert kept == [record]
    assert record.record_id == record.digest()


def test_a_later_change_by_the_caller_does_not_reach_the_record():
    state, items, sink = {"budget": [1]}, [1], MemorySink()
    with audit("pay", snapshot=DependencySnapshot(state), sink=sink) as decision:
        decision.read(items=items).model("m", output=items).act(Action("pay", {"items": items}))
        state["budget"].append(2)
        items.append(2)
    (record,) = sink.records
    assert record.data.snapshot.state["budget"] == record.data.inputs["items"] == [1]
    assert record.model.output == record.harness.arguments["items"] == [1]


def test_an_exception_is_recorded_and_no_action_is_invented():
    with pytest.raises(KeyError), audit("pay", snapshot=DependencySnapshot()):
        raise KeyError("vendor")
    (record,) = auditcore.default_sink.records
    assert (record.error, record.harness.action_type) == ("KeyError: 'vendor'", "")
    assert auditcore.replay(record, live_state={}, policy=lambda *_: (True, "")).action == "human_review"


def test_the_last_act_is_the_action_and_earlier_ones_stay():
    with audit("pay", snapshot=DependencySnapshot()) as decision:
        decision.act(Action("pay", {"n": 1}, 1)).act(Action("pay", {"n": 2}, 2))
    (record,) = auditcore.default_sink.records
    assert (record.harness.arguments, record.earlier_actions) == ({"n": 2}, [Action("pay", {"n": 1}, 1)])


def test_a_report_of_an_unknown_stage_is_a_value_error():
    with (
        pytest.raises(ValueError, match="'harness'"),
        audit("pay", snapshot=DependencySnapshot()) as decision,
    ):
        decision.attach(Report("harnes", "mine", 0.0))


def unsigned_log(count):
    sink = MemorySink()
    for _ in range(count):
        decide(sink)
    Path("old.jsonl").write_text("".join(json.dumps(record.to_dict()) + "\n" for record in sink.records))


def test_an_unsigned_log_opens_labelled_and_is_checked(cli):
    unsigned_log(2)
    assert [record.signed for record in load_log("old.jsonl")] == [False, False]
    assert "nsigned" in cli("show", "old.jsonl").out
    Path("old.jsonl").write_text(Path("old.jsonl").read_text().replace("acme", "evil", 1))
    with pytest.raises(ValueError, match="line 1"):
        load_log("old.jsonl")


def test_a_signed_record_after_unsigned_ones_covers_them(cli):
    unsigned_log(2)
    decide(FileSink("old.jsonl"))
    assert cli("verify", "old.jsonl", "--format", "json").json["unsigned"] == 2
    signed = Path("old.jsonl").read_text().splitlines()[-1]
    unsigned_log(2)
    Path("old.jsonl").write_text(Path("old.jsonl").read_text() + signed + "\n")
    assert "line 3" in cli("verify", "old.jsonl").out


def test_opening_a_file_with_an_unparsable_line_is_a_value_error():
    Path("log.jsonl").write_text("oops\n")
    with pytest.raises(ValueError, match="line 1"):
        FileSink("log.jsonl")


@pytest.mark.parametrize(
    ("report", "score", "flag"),
    [
        (DataAuditor(max_age_seconds=300).assess(DependencySnapshot({}, 0.0), now=100), 0.333, "ok"),
        (DataAuditor(max_age_seconds=300).assess(DependencySnapshot({}, 0.0), now=300), 1.0, "stale"),
        (DataAuditor().assess(DependencySnapshot({}, 500.0), now=100), 0.0, "ok"),
        (DataAuditor().assess(DependencySnapshot()), 0.0, "unknown"),
        (ModelAuditor().assess(ModelSpan("m", "because")), 0.1, "ok"),
        (ModelAuditor().assess(ModelSpan("m", "  ")), 0.5, "low_trust"),
        (HarnessAuditor().assess(Action("pay", cost=9e9)), 0.0, "ok"),
        (HarnessAuditor(cost_cap=100).assess(Action("pay", cost=100)), 0.0, "ok"),
        (HarnessAuditor(cost_cap=100).assess(Action("pay", cost=125)), 0.25, "over_cap"),
        (HarnessAuditor(cost_cap=100).assess(Action("pay", cost=900)), 1.0, "over_cap"),
        (HarnessAuditor(cost_cap=0).assess(Action("pay", cost=1)), 1.0, "over_cap"),
    ],
)
def test_auditors(report, score, flag):
    assert (report.score, report.flag) == (score, flag)


def test_a_compound_report_takes_the_highest_score():
    low, high = Report("data", "a", 0.2), Report("model", "b", 0.5)
    compound = CompoundReport.of([low, None, high])
    assert (compound.uncalibrated_score, compound.by_stage()) == (0.5, {"data": low, "model": high})
    unscored = CompoundReport.of([low, high], score=False)
    assert unscored.uncalibrated_score is None
    assert len({compound.digest(), unscored.digest(), low.digest(), high.digest()}) == 4


def test_a_record_can_be_pickled_and_made_a_dict():
    record = decide()
    assert pickle.loads(pickle.dumps(record)).digest() == record.record_id
    assert json.loads(json.dumps(dataclasses.asdict(record)))["harness"]["cost"] == 4200
