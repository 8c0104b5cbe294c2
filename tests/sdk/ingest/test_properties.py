"""What holds in every format."""

import json
import random
import warnings

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import auditcore
from auditcore._graph.layers import StepGraph
from support.trace_samples import ANSWER, QUESTION, SCRIPT, SYSTEM, damage
from support.trace_writers import FORMATS, WITH_TOKENS

values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=4), inner, max_size=2),
    max_leaves=4,
)
calls = st.tuples(
    st.sampled_from(["get_order", "refund", "größe"]),
    st.dictionaries(st.sampled_from(["order", "to", "role", "type"]), values, max_size=2),
    st.text(max_size=12).map("result {}".format),
)


@settings(max_examples=25)
@given(st.lists(st.lists(calls, min_size=1, max_size=3), max_size=3))
def test_one_run_gives_the_same_steps_in_every_format(script):
    expected = [("message", None, {}, QUESTION, (), None)]
    after = (0,)
    for asked in script:
        turn = len(expected)
        expected.append(("decision", None, {}, None, after, None))
        expected += [("tool_call", *call, (turn,), turn) for call in asked]
        after = tuple(range(turn + 1, len(expected)))
    expected.append(("decision", None, {}, ANSWER, after, None))
    for name, write in FORMATS.items():
        (trace,) = auditcore.runs(write(script))
        assert [(s.kind, s.name, s.args, s.result, s.exec_preds, s.turn) for s in trace.steps] == expected, (
            name
        )
        assert (trace.input, trace.final_output) == (QUESTION, ANSWER), name
        assert trace.system == (None if name in ("claude", "adk") else SYSTEM), name
        turns = len(script) + 1
        tokens = (100 * turns, 10 * turns) if name in WITH_TOKENS else (None, None)
        assert (trace.usage.input_tokens, trace.usage.output_tokens) == tokens, name


@pytest.mark.parametrize("name", FORMATS)
def test_a_damaged_trace_is_a_sound_graph_or_a_clear_error(name):
    chance, read = random.Random(name), 0
    for _ in range(40):
        document = json.loads(json.dumps(FORMATS[name](SCRIPT)))
        for _ in range(3):
            damage(document, chance)
        try:
            with warnings.catch_warnings(action="ignore"):
                traces = auditcore.runs(document)
        except auditcore.InputError:
            continue
        read += 1
        for trace in traces:
            assert list(StepGraph(trace.steps).handoffs) and trace.id
            assert all(source < step.idx for step in trace.steps for source in step.exec_preds or ())
    assert read


@pytest.mark.parametrize("name", FORMATS)
def test_how_a_file_was_saved_makes_no_difference(name, tmp_path):
    document = FORMATS[name](SCRIPT)
    pretty = json.dumps(document, indent=1, ensure_ascii=False)
    lines = "\n".join(map(json.dumps, document if isinstance(document, list) else [document]))
    texts = [pretty, lines, json.dumps({"harness": {"recorded": document}})]
    texts += ["\ufeff" + text.replace("\n", "\r\n \r\n") + "\r\n" for text in (pretty, lines)]
    for text in texts:
        (tmp_path / "saved.txt").write_bytes(text.encode())
        assert auditcore.runs(tmp_path / "saved.txt") == auditcore.runs(document)
