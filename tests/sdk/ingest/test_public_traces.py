"""Files that other projects published, against the answers in their index."""

import json

import pytest

import auditcore
from auditcore._model.effects import Effects

# The index leaves out cached input and sub-agents for these. These are the files' own figures, added up.
WITH_CACHE = {
    "claude/stream_subagent.jsonl": (543 + 12 + 65110 + 18481, 20 + 624),
    "claude/transcript.jsonl": (3 + 13835 + 11515, 13),
}


def test_every_file_gives_its_runs_calls_and_tokens(shared, cli):
    index = json.loads((shared / "traces/index.json").read_text())
    entries = [entry for entry in index if "runs" in entry]
    assert len(entries) >= 19
    for entry in entries:
        file = entry["file"]
        if "tool_calls" not in entry:
            assert len({trace.id for trace in auditcore.runs(shared / "traces" / file)}) == entry["runs"]
            continue
        runs = cli("show", shared / "traces" / file, "--format", "json").json["runs"]
        calls = [[step["name"] for step in run["steps"] if step["kind"] == "tool_call"] for run in runs]
        assert calls == entry["tool_calls"], file
        counts = [[run["usage"][side] for run in runs] for side in ("input_tokens", "output_tokens")]
        totals = tuple(None if None in side else sum(side) for side in counts)
        assert totals == WITH_CACHE.get(file, (entry["input_tokens"], entry["output_tokens"])), file


@pytest.mark.filterwarnings("ignore:.*written as text")
def test_every_further_file_gives_its_values_or_a_refusal_that_its_note_allows(shared):
    folder = shared / "traces/more"
    index = json.loads((folder / "index.json").read_text())
    assert len(index) >= 24
    for entry in index:
        file = entry["file"]
        if entry["format"].startswith("no trace") or "or a refusal" in (entry["note"] or ""):
            with pytest.raises(auditcore.InputError, match=r"no steps found|a format that is not known"):
                auditcore.runs(folder / file)
            continue
        runs = auditcore.runs(folder / file)
        if "runs" in entry:
            assert (
                len(runs) == entry["runs"] and f" {sum(run.passed for run in runs)} passed" in entry["note"]
            ), file
            continue
        assert runs[0].format.split("-")[0] in entry["format"] or "hermes" in file, file
        assert [[call.name for call in run.tool_calls] for run in runs] == entry["tool_calls"], file
        for side in ("input_tokens", "output_tokens"):
            assert entry[side] is None or sum(getattr(run.usage, side) for run in runs) == entry[side], file


def test_tau_bench_pairs_reused_ids_in_order_and_marks_failed_writes(shared):
    path = shared / "traces/tau-bench/gpt-4o-airline.json"
    traces, originals = auditcore.runs(path), json.loads(path.read_text())
    assert sum(len(trace.tool_calls) for trace in traces) == 1164
    assert sum(len({call.call_id for call in t.tool_calls}) < len(t.tool_calls) for t in traces) == 49
    for trace, original in zip(traces, originals, strict=True):
        assert (trace.task, trace.passed) == (str(original["task_id"]), original["reward"] == 1)
        answers = [(m["name"], m["content"]) for m in original["traj"] if m["role"] == "tool"]
        assert [(call.name, call.result) for call in trace.tool_calls] == answers
        assert all(
            original["traj"][s.node_attrs["message"]]["content"] == s.result for s in trace.steps if s.result
        )
    effects = Effects(reads=["transfer_to_human_agents"])
    writes = [call for trace in traces for call in trace.tool_calls if effects.of(call) == "write"]
    assert (len(writes), sum(call.status == "error" for call in writes)) == (250, 73)


def test_an_agent_used_as_a_tool_runs_inside_its_call(shared):
    (trace,) = auditcore.runs(shared / "traces/openinference/flat_openai_agents.json")
    ask, multiply, divide, _ = trace.tool_calls
    assert (ask.agent, multiply.agent, multiply.parent) == ("coordinator", "math_specialist", ask.idx)
    assert multiply.exec_preds == divide.exec_preds == (multiply.turn,)
    assert (multiply.result, divide.result) == ("714", "0.0")


def test_speakers_are_the_names_of_assistant_messages(shared):
    trace = auditcore.runs(shared / "traces/multi-agent/magentic-failed.jsonl", limit=1)[0]
    assert [step.agent for step in trace.steps[:5]] == ["user", *["Orchestrator"] * 3, "WebSurfer"]


def test_a_file_of_labels_is_not_an_empty_run(shared):
    with pytest.raises(auditcore.InputError, match="no steps found; looked for message lists"):
        auditcore.runs(shared / "traces/tau-bench/retail-failed-labels.json")
