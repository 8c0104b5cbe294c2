"""The lints see into a deep agent's subagents, and know its shell."""

from pathlib import Path

import pytest
from deepagents import create_deep_agent
from deepagents.backends import LocalShellBackend
from langchain_core.runnables import RunnableLambda
from langchain_core.tools import tool

from auditcore import analyze_plan
from auditcore_langgraph import instrument
from support.langchain_models import ScriptedModel
from support.rules import rule_file
from support.scripts import Script


@tool
def send_money(account: str) -> str:
    """Pay an account."""
    raise AssertionError("a lint ran a tool")


def unguarded(app, **options):
    return {finding.name for finding in analyze_plan(app, select=["unguarded_write"], **options).findings}


def test_a_subagents_tools_are_linted_and_one_that_is_no_graph_is_unknown():
    payer = {"name": "payer", "description": "Pays.", "system_prompt": "Pay.", "tools": [send_money]}
    other = {"name": "remote", "description": "Elsewhere.", "runnable": RunnableLambda(dict)}
    app = create_deep_agent(ScriptedModel(Script()), subagents=[payer, other])
    assert "send_money" in unguarded(app)
    assert "its subagent remote is not a graph" in analyze_plan(app).summary()
    rules = rule_file("rules: [{name: known accounts, tools: send_*, sourced: account}]")
    assert "send_money" not in unguarded(instrument(app, rules=rules))


@pytest.mark.parametrize("has_shell", [False, True])
def test_execute_is_a_write_where_the_backend_has_a_shell(has_shell):
    backend = LocalShellBackend(root_dir=Path.cwd(), virtual_mode=True) if has_shell else None
    app = create_deep_agent(ScriptedModel(Script()), backend=backend)
    assert ("execute" in unguarded(app)) == has_shell
