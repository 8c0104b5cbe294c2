from pathlib import Path

import pytest
from ruamel.yaml import YAML

from auditcore import InputError
from auditcore.adapter import rule_file
from auditcore_mcp._proxy.draft import draft
from auditcore_mcp._proxy.gate.tools import Tool


def drafted(*definitions):
    Path("rules.yaml").write_text(text := draft(list(map(Tool, definitions))), encoding="utf-8")
    rule_file("rules.yaml")
    return YAML(typ="safe").load(text)


def test_a_tool_with_no_annotations_is_a_write_that_a_person_approves():
    rules = drafted({"name": "get_order"}, {"name": "add_note", "annotations": {"destructiveHint": False}})

    assert rules["tools"] == {"get_order": {"writes": "get_order"}, "add_note": {"writes": "add_note"}}
    assert [(rule["tools"], rule["review"]) for rule in rules["rules"]] == [(["get_order"], True)]


def test_what_the_server_wrote_stays_text():
    reads = {"annotations": {"readOnlyHint": True}}
    description = "Looks.\x1b[2J\u2028shadow: true\nrules: []"

    rules = drafted(
        {"name": "*", **reads}, {"name": "no", **reads}, {"name": "a: {b}", "description": description}
    )

    assert (list(rules), list(rules["tools"])) == (["tools", "rules"], ["[*]", "no", "a: {b}"])
    assert "\x1b" not in Path("rules.yaml").read_text()


def test_a_server_with_no_tools_is_reported():
    with pytest.raises(InputError, match="lists no tools"):
        draft([])


def test_it_reads_every_page_and_overwrites_nothing(start, bank):
    out = Path("rules.yaml").absolute()

    first = start("--out", out, "--", *bank.command, command="init")
    assert first.wait() == 0, first.errors
    assert list(YAML(typ="safe").load(out)["tools"]) == ["get_budget", "pay", "send", "look_up"]
    out.write_text("mine")

    assert start("--out", out, "--", *bank.command, command="init").wait() == 2
    assert (out.read_text(), bank.heard("tools/call")) == ("mine", [])
    assert bank.heard("server/discover") == []


def test_it_lists_a_server_that_takes_no_handshake(start, bank):
    bank.set(only_stateless=True)

    command = start("--out", out := Path("rules.yaml").absolute(), "--", *bank.command, command="init")

    assert command.wait() == 0, command.errors
    assert "look_up" in YAML(typ="safe").load(out)["tools"]
