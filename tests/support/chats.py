"""Message lists in the OpenAI chat format, written briefly."""

import json


def system(text):
    return [{"role": "system", "content": text}]


def user(text):
    return [{"role": "user", "content": text}]


def says(text, name=None):
    return [{"role": "assistant", "content": text, **({"name": name} if name else {})}]


def together(*calls, text=None):
    """One model turn that makes several calls, each given as (tool, arguments, result)."""
    asked = [
        {"id": f"c{n}", "type": "function", "function": {"name": tool, "arguments": json.dumps(arguments)}}
        for n, (tool, arguments, _) in enumerate(calls)
    ]
    results = [
        {"role": "tool", "tool_call_id": f"c{n}", "content": r if isinstance(r, str) else json.dumps(r)}
        for n, (_, _, r) in enumerate(calls)
    ]
    return [{"role": "assistant", "content": text, "tool_calls": asked}, *results]


def call(tool, result="ok", /, **arguments):
    """Two steps: the model turn, and its call."""
    return together((tool, arguments, result))


def chat(*parts):
    return [message for part in parts for message in part]
