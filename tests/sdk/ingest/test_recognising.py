"""A document is read rightly or refused: unknown structure around a trace never gives wrong calls."""

import json
import random
import warnings
from collections import Counter

import pytest

import auditcore
from auditcore import AuditWarning, InputError
from support.trace_samples import SCRIPT, openai_chat
from support.trace_writers import FORMATS

CHAT = openai_chat(SCRIPT)
CALLS = [call for turn in SCRIPT for call in turn]
KEYS = [
    "data",
    "payload",
    "result",
    "output",
    "input",
    "history",
    "trace",
    "events",
    "items",
    "log",
    "spans",
    "x",
]
FOREIGN_CALLS = [
    {"tool": "wire_money", "args": {"to": "x"}},
    {"type": "tool_call", "name": "wire_money", "input": {"to": "x"}},
    {"function": {"name": "wire_money", "arguments": "{}"}},
    {"action": "wire_money", "params": {"to": "x"}, "observation": "sent"},
    {"tool_calls": ["wire_money"]},
    json.dumps({"toolName": "wire_money", "input": {}}),
]


def pieces(document):
    """The list that a trace's records stand in, if it is one."""
    return document if isinstance(document, list) and len(document) > 1 else None


def plain(document, chance):
    key = chance.choice(KEYS)
    return chance.choice(
        [{key: document}, {key: document, "meta": {"n": 1, "tags": ["a"]}}, [document], [{key: document}]]
    )


def with_a_deeper_copy(document, chance):
    one, other = chance.sample(KEYS, 2)
    return {one: document, other: {"kept": {chance.choice(KEYS): document}}}


def with_a_copy_as_text(document, chance):
    one, other = chance.sample(KEYS, 2)
    return {one: document, other: json.dumps(document)}


def as_snapshots(document, chance):
    key, items = chance.choice(KEYS), pieces(document)
    return [{"at": end, key: items[:end]} for end in range(1, len(items) + 1)] if items else document


def as_a_tree(document, chance):
    key = chance.choice(KEYS)
    return [{"id": "a", key: document}, {"id": "b", "parent_id": "a", key: document}]


def one_by_one(document, chance):
    outer, inner = chance.sample(KEYS, 2)
    return [{outer: {inner: item}} for item in pieces(document)] if pieces(document) else document


def in_two_halves(document, chance):
    if not (items := pieces(document)):
        return document
    (one, other), middle = chance.sample(KEYS, 2), chance.randrange(1, len(items))
    return {one: items[:middle], other: items[middle:]}


def read(document):
    try:
        with warnings.catch_warnings(action="ignore"):
            return auditcore.runs(json.loads(json.dumps(document)))
    except InputError:
        return None


@pytest.mark.parametrize("name", FORMATS)
def test_unknown_structure_around_a_trace_never_gives_wrong_calls(name):
    chance, outcomes = random.Random(name), Counter()
    changes = [
        plain,
        with_a_deeper_copy,
        with_a_copy_as_text,
        as_snapshots,
        as_a_tree,
        one_by_one,
        in_two_halves,
    ]
    for change in changes * 3:
        document = change(FORMATS[name](SCRIPT), chance)
        for _ in range(chance.randrange(3)):
            document = plain(document, chance)
        traces = read(document)
        outcomes[traces is None] += 1
        if traces is not None:
            calls = [(call.name, call.args, call.result) for trace in traces for call in trace.tool_calls]
            assert calls == CALLS, (change.__name__, json.dumps(document)[:300])
    assert outcomes[True] and outcomes[False]


@pytest.mark.parametrize("name", FORMATS)
def test_a_call_beside_a_trace_is_never_dropped(name):
    chance = random.Random(name)
    for foreign in FOREIGN_CALLS:
        one, other = chance.sample(KEYS, 2)
        beside = plain(foreign, chance)
        for document in ({one: FORMATS[name](SCRIPT), other: beside}, [FORMATS[name](SCRIPT), beside]):
            assert read(plain(document, chance)) is None, (one, other, beside)


@pytest.mark.parametrize(
    ("document", "seems"),
    [
        ({"messages": CHAT, "log": [{"tool": "pay", "args": {}}]}, r"a call to 'pay' at log\[0\]"),
        (
            {"messages": CHAT[:3], "out": [{"call_id": "call_0", "output": "x"}]},
            r"a tool's result at out\[0\]",
        ),
        (
            {"messages": CHAT, "helpers": [[CHAT[1], {"role": "assistant", "content": "No"}]]},
            "a conversation at helpers",
        ),
        (
            [CHAT[1], {"role": "assistant", "content": "", "did": {"tool": "pay", "args": {}}}],
            "a call to 'pay'",
        ),
        (
            [CHAT[1], {"role": "assistant", "content": [{"tool": "pay", "args": {}}]}],
            "looks like a tool call",
        ),
        ([{"request": CHAT[:end], "response": CHAT[end]} for end in (2, 5, 7)], "a log of model calls"),
        ([{"id": 1, "input": CHAT}, {"id": 2, "span_parents": [1], "input": CHAT[:2]}], "a tree of spans"),
        ({"steps": [{"tool": "pay", "args": {}}]}, "no steps found: it seems to hold a call to 'pay'"),
    ],
)
def test_a_refusal_says_what_the_document_seems_to_be(document, seems):
    with pytest.raises(InputError, match=seems):
        auditcore.runs(document)


@pytest.mark.parametrize(
    "beside",
    [
        {"expected_tool_calls": [{"name": "cancel", "arguments": {}}]},
        {"tools": [{"type": "function", "function": {"name": "cancel", "parameters": {"properties": {}}}}]},
        {"calls": [{"tool": name, "args": args, "result": result} for name, args, result in CALLS]},
        {"judge": {"messages": [CHAT[1], {"role": "assistant", "content": "Correct"}]}},
        {"name": "refunds", "args": {"temperature": 0}},
        {"exported": FORMATS["otlp_genai"](SCRIPT)},
    ],
)
def test_what_is_no_further_call_does_not_keep_a_conversation_from_opening(beside):
    (trace,) = auditcore.runs({"messages": CHAT, **beside})
    assert [call.name for call in trace.tool_calls] == [name for name, *_ in CALLS]


def test_runs_with_ids_of_their_own_are_one_conversation_only_if_a_providers_call_id_recurs():
    lines = [{"id": f"r{end}", "messages": CHAT[:end]} for end in (5, 8)]
    assert [trace.id for trace in auditcore.runs(lines)] == ["r5", "r8"]
    with pytest.raises(InputError, match="a log of model calls"):
        auditcore.runs(json.loads(json.dumps(lines).replace("call_0", "call_Kq83nVb2Lx0Pz7")))


def test_repeats_of_a_task_stay_runs_though_one_stops_where_another_goes_on():
    lines = [{"task_id": 1, "messages": CHAT[:end]} for end in (5, 8, 8)]
    assert [len(trace.tool_calls) for trace in auditcore.runs(lines)] == [2, 3, 3]


@pytest.mark.parametrize(
    "text",
    [
        'Thought: pay.\nAction: pay\nAction Input: {"amount": 5}',
        "Thought 1: look.\nAction 1: Search[refunds]",
        '<tool_call>{"name": "pay"}</tool_call>',
        '```json\n{"name": "pay", "arguments": {}}\n```',
    ],
)
def test_calls_that_are_written_as_text_are_warned_of(text):
    with pytest.warns(AuditWarning, match="in a run, calls seem to be written as text"):
        (trace,) = auditcore.runs([CHAT[1], {"role": "assistant", "content": text}])
    assert "as text" in trace.notes[0]


def test_prose_about_actions_is_no_call():
    (trace,) = auditcore.runs(
        [CHAT[1], {"role": "assistant", "content": "Action: refund the order (today)."}]
    )
    assert not trace.notes
