import json
from pathlib import Path

import pytest

import auditcore
from support.chats import user


def record(**labels):
    with auditcore.capture("agent", labels=labels) as run:
        return run.id


def outcomes(source=None):
    return [run.passed for run in auditcore.runs(source)]


def test_the_latest_grade_counts_and_filters(cli):
    first, second, _ = record(), record(), record()
    assert auditcore.grade(first[:12], passed=True) == first
    auditcore.grade(second, passed=True)
    assert cli("grade", second, "FAILED", "--by", "ana", "--reason", "wrong sum").code == 0
    assert outcomes() == [True, False, None]
    assert [run.id for run in auditcore.runs(status="passed")] == [first]
    assert [run["id"] for run in cli("runs", "--status", "failed", "--format", "json").json["runs"]] == [
        second
    ]
    assert cli("compare", "--by", "passed", "--format", "json").json["left_out"] == 1


def test_a_grade_survives_export_and_erasure_and_its_reason_is_erased(cli):
    run = record(subject="customer-1")
    auditcore.grade(run, passed=False, reason="Pat Quimby complained")
    assert cli("export", "--status", "failed", "--out", "runs.zip").code == 0
    assert (cli("verify", "runs.zip").code, outcomes("runs.zip")) == (0, [False])

    assert cli("erase", "--subject", "customer-1", "--apply").code == 0
    assert (cli("verify").code, outcomes()) == (0, [False])
    assert [found.id for found in auditcore.runs(status="failed")] == [run]
    assert not any(b"Quimby" in path.read_bytes() for path in Path(".auditcore").glob("log.db*"))
    with pytest.raises(auditcore.InputError, match="was erased"):
        auditcore.grade(run, passed=True, reason="Pat Quimby is content")


def test_what_cannot_be_graded(cli):
    run = record()
    assert "there is no run" in cli("grade", "nothing", "passed").err
    with pytest.raises(auditcore.InputError, match="True or False"):
        auditcore.grade(run, passed="false")


def test_a_trace_file_is_filtered_by_outcome():
    bodies = [{"task_id": n, "reward": n, "traj": user(f"Task {n}")} for n in (0, 1)]
    Path("runs.json").write_text(json.dumps(bodies))
    assert [run.task for run in auditcore.runs("runs.json", status="failed")] == ["0"]


def test_a_label_divides_a_store(cli):
    for release in ("v1", "v2", "v2"):
        record(release=release)
    halves = cli("compare", "--by", "release", "--format", "json").json
    assert (halves["a"], halves["b"]) == (
        {"name": "release=v1", "runs": 1},
        {"name": "release=v2", "runs": 2},
    )
    record(release="v3")
    assert "release=VALUE" in cli("compare", "--by", "release").err
    assert cli("compare", "--by", "release=v3", "--format", "json").json["b"]["runs"] == 3


def test_a_grade_is_shown_with_who_gave_it_and_why(cli):
    run, _ = record(subject="customer-1"), record()
    auditcore.grade(run, passed=False, by="support desk", reason="wrong sum")
    assert "Graded by    support desk: wrong sum" in cli("show", "--run", run).out
    assert "grade more runs (1 without an outcome)" in cli("compare", "--by", "passed").err
    cli("erase", "--subject", "customer-1", "--apply")
    assert "Graded" not in cli("show", "--run", run).out
