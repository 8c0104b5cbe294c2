"""Rule files and conversations for the tests of rules."""

import json
from pathlib import Path
from textwrap import dedent

import auditcore
from auditcore._rules.file.loading import load_rules
from auditcore._rules.recorded.check import check_trace


def rule_file(text, name="auditcore.yaml"):
    Path(name).write_text(dedent(text).lstrip("\n"))
    return name


def rules_of(text):
    return load_rules(rule_file(text))


def one_rule(tools=None, **rule):
    """A file with one rule, named "the rule", on the tool `pay`."""
    data = {"tools": tools, "rules": [{"name": "the rule", "tools": "pay", **rule}]}
    return load_rules(rule_file(json.dumps(data), "rules.json"))


def call(tool, result="done", **args):
    return tool, args, result


def messages(*turns, system=None):
    """Each turn is what the user says, a `call`, or a list of the calls of one model turn."""
    found = [{"role": "system", "content": system}] if system else []
    for turn in turns:
        if isinstance(turn, str):
            found.append({"role": "user", "content": turn})
            continue
        calls = {f"c{len(found)}-{n}": c for n, c in enumerate(turn if isinstance(turn, list) else [turn])}
        asked = [
            {"id": name, "type": "function", "function": {"name": tool, "arguments": json.dumps(args)}}
            for name, (tool, args, _) in calls.items()
        ]
        found.append({"role": "assistant", "content": None, "tool_calls": asked})
        for name, (*_, result) in calls.items():
            text = result if isinstance(result, str) else json.dumps(result)
            found.append({"role": "tool", "tool_call_id": name, "content": text})
    return found


def statuses(rules, *turns, system=None, labels=None, tool="pay", rule="the rule"):
    """What `rule` says of each call of `tool`: "ok", "unknown" or the outcome."""
    [trace] = auditcore.runs(messages(*turns, system=system))
    trace.labels = labels or {}
    check = check_trace(rules, trace)
    found = {finding.step: finding.outcome for finding in check.violations if finding.rule == rule}
    found |= {finding.step: "unknown" for finding in check.unknown if finding.rule == rule}
    return [found.get(step.idx, "ok") for step in trace.tool_calls if step.name == tool]
