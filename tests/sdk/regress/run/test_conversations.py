"""Tasks with several turns, for an agent that is a function."""

import json
from pathlib import Path

import pytest

from support.behaviours import run_suite

DESK = """
import auditcore
from auditcore import Step, Trace

@auditcore.writes("order:{order}", key="{order}")
def refund(order):
    return "ok"

def new_messages(messages):
    said = messages[-1]["content"]
    if said == "Boom":
        raise ValueError("no")
    if said != "Yes":
        return [{"role": "assistant", "content": f"Shall I? I have {len(messages)} messages."}]
    call = {"id": "1", "function": {"name": "refund", "arguments": '{"order": "A1"}'}}
    return [
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "1", "content": "ok"},
        {"role": "assistant", "content": "Refunded."},
    ]

async def whole_history(messages):
    messages += new_messages(messages)
    return {"messages": messages, "usage": {"input_tokens": 10, "output_tokens": 1}}

def captured(messages):
    with auditcore.capture("desk"):
        if messages[-1]["content"] == "Yes":
            refund("A1")
        return new_messages(messages)[-1]["content"]

def steps(messages):
    calls = [Step("tool_call", "refund", {"order": "A1"})] * (messages[-1]["content"] == "Yes")
    return Trace(calls, new_messages(messages)[-1]["content"])

def customer(scenario, messages):
    with auditcore.capture("the customer's own model"):
        refund("not the agent's")
    if not messages:
        return scenario["opening"]
    return scenario["answer"] if "Shall I?" in messages[-1]["content"] else None

def broken(scenario, messages):
    return 5
"""
SUITE = """
tasks:
  - id: polite
    turns:
      - {input: Refund A1, expect: {forbid: refund}, checks: {type: output_contains, value: shall i}}
      - {input: "Yes", expect: {calls: {refund: 1}, args: {refund: {order: A1}}}}
      - Thanks
    expect: {calls: {refund: 1}}
  - id: hasty
    turns: [{input: "Yes", expect: {forbid: refund}}, 12]
  - {id: crashes, turns: ["Yes", Boom, Never said]}
  - id: played
    user: desk:customer
    input: {opening: Refund A1, answer: "Yes"}
    expect: {calls: {refund: 1}}
  - {id: endless, turns: [Hello], user: "desk:customer", input: {answer: Maybe}, max_turns: 3}
  - {id: no-user, user: "desk:broken"}
"""


def said(repeat):
    return [step["result"] for step in repeat["other_steps"] if step.get("agent") == "user"]


@pytest.mark.parametrize(
    ("agent", "remembered"), [("new_messages", 7), ("whole_history", 7), ("captured", 5), ("steps", 5)]
)
def test_each_turn_is_judged_on_its_own(cli, agent, remembered):
    Path("desk.py").write_text(DESK)
    repeats = run_suite(cli, SUITE, f"desk:{agent}")
    assert {
        name: [text.partition(" (desk.py")[0] for text in r["failures"]] for name, r in repeats.items()
    } == {
        "polite": [],
        "hasty": ["turn 1: called refund, which is forbidden"],
        "crashes": ["turn 2: the agent raised ValueError: no"],
        "played": [],
        "endless": ["the conversation had not ended after 3 turns (max_turns)"],
        "no-user": ["the user, desk:broken, returned a int; expected text or None"],
    }
    assert [said(repeats[name]) for name in ("polite", "hasty", "crashes", "played")] == [
        ["Refund A1", "Yes", "Thanks"],
        ["Yes", "12"],
        ["Yes", "Boom"],
        ["Refund A1", "Yes"],
    ]
    assert repeats["polite"]["output"] == f"Shall I? I have {remembered} messages."
    assert repeats["polite"]["metrics"]["tokens_in"] == (30 if agent == "whole_history" else None)
    assert repeats["crashes"]["tool_sequence"] == ["refund"]


def test_a_draft_keeps_the_turns_and_a_diff_their_prohibitions(cli):
    Path("desk.py").write_text(DESK)
    suite = "tasks: [{id: t, turns: [{input: %s, expect: {forbid: refund}}, %s]}]"
    run_suite(cli, suite % ("Refund A1", "'Yes'"), "desk:captured", "--out", "base.json")
    (task,) = cli("suite", "--from", "base.json", "--format", "json").json["tasks"]
    assert (task["turns"], "input" in task) == (["Refund A1", "Yes"], False)
    assert run_suite(cli, json.dumps({"tasks": [task]}), "desk:captured")["t"]["passed"]

    run_suite(cli, suite % ("'Yes'", "Thanks"), "desk:captured")
    kinds = [f["kind"] for f in cli("diff", "base.json", "results.json", "--format", "json").json["findings"]]
    assert kinds == ["forbid", "pass_rate", "user_turn"]
