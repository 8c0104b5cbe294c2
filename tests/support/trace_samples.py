"""One scripted run, written out in each trace format, for the importers' tests and benchmarks.

A script is a list of turns, and a turn is a list of (tool, arguments, result) that were asked for together.
Every run opens with QUESTION and closes with ANSWER, and each model call takes 100 tokens in and 10 out.
"""

import base64
import json
from datetime import UTC, datetime

SYSTEM = "You handle refunds."
QUESTION = "Refund order A-1042 for Zoë, please."
ANSWER = "Refunded: the receipt is R-7781."
MODEL = "gpt-4o-mini"
START = 1_750_000_000
SCRIPT = [
    [
        ("get_order", {"order": "A-1042"}, "paid by card_5521"),
        ("get_policy", {"topic": "refunds"}, "30 days"),
    ],
    [("refund", {"order": "A-1042", "to": "card_5521"}, "receipt R-7781")],
]


def long_script(turns):
    return [[("get_order", {"order": f"A-{n:06}"}, f"next is A-{n + 1:06}")] for n in range(turns)]


def turns(script):
    """Ids start again in each turn, and results come back in reverse order, as both really happen."""
    for turn in script:
        calls = [(f"call_{n}", *call) for n, call in enumerate(turn)]
        yield calls, calls[::-1]


def chat_turn(calls):
    listed = [
        {"id": id, "type": "function", "function": {"name": name, "arguments": json.dumps(args)}}
        for id, name, args, _ in calls
    ]
    return {"role": "assistant", "content": None if calls else ANSWER, "tool_calls": listed or None}


def openai_chat(script):
    messages = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": QUESTION}]
    for calls, answered in turns(script):
        messages.append(chat_turn(calls))
        messages += [{"role": "tool", "tool_call_id": id, "content": result} for id, *_, result in answered]
    return [*messages, chat_turn([])]


def tau_bench(script):
    return [{"task_id": 7, "trial": 0, "reward": 1.0, "info": {}, "traj": openai_chat(script)}]


def openai_responses(script):
    items = []
    for calls, answered in turns(script):
        items.append({"type": "reasoning", "id": "rs_1", "summary": []})
        items += [
            {"type": "function_call", "call_id": id, "name": name, "arguments": json.dumps(args)}
            for id, name, args, _ in calls
        ]
        items += [{"type": "function_call_output", "call_id": id, "output": out} for id, *_, out in answered]
    answer = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": ANSWER}]}
    request = {"instructions": SYSTEM, "input": [{"role": "user", "content": QUESTION}, *items]}
    return {"request": request, "response": {"object": "response", "output": [answer]}}


def anthropic(script):
    messages = [{"role": "user", "content": QUESTION}]
    for calls, answered in turns(script):
        uses = [{"type": "tool_use", "id": id, "name": name, "input": args} for id, name, args, _ in calls]
        results = [
            {"type": "tool_result", "tool_use_id": id, "content": [{"type": "text", "text": result}]}
            for id, *_, result in answered
        ]
        messages += [{"role": "assistant", "content": uses}, {"role": "user", "content": results}]
    messages.append({"role": "assistant", "content": [{"type": "text", "text": ANSWER}]})
    return {"system": [{"type": "text", "text": SYSTEM}], "messages": messages}


def claude(script):
    lines = [{"type": "summary", "summary": "A refund"}]
    usage = {
        "input_tokens": 10,
        "cache_read_input_tokens": 70,
        "cache_creation_input_tokens": 20,
        "output_tokens": 10,
    }
    for number, message in enumerate(anthropic(script)["messages"]):
        blocks = message["content"]
        for content in [blocks] if isinstance(blocks, str) else [[block] for block in blocks]:
            body = {**message, "content": content}
            if message["role"] == "assistant":
                body |= {"id": f"msg_{number}", "model": "claude-sonnet-4-5", "usage": usage}
            lines.append(
                {"type": message["role"], "sessionId": "s-1", "uuid": f"u{len(lines)}", "message": body}
            )
    return lines


def timed(script):
    """(start, end, the calls of a model turn or None, one call or None)."""
    at = START
    for calls, _ in turns([*script, []]):
        yield at, at + 1, calls, None
        for n, call in enumerate(calls):
            yield at + 1 + n / 100, at + 3 - n / 100, None, call
        at += 3


def prompt_at(start):
    return (
        [{"role": "system", "content": SYSTEM}, {"role": "user", "content": QUESTION}]
        if start == START
        else []
    )


def _genai(start, calls, call):
    if call:
        id, name, args, result = call
        return {
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": name,
            "gen_ai.tool.call.id": id,
            "gen_ai.tool.call.arguments": json.dumps(args),
            "gen_ai.tool.call.result": result,
        }
    parts = [{"type": "tool_call", "id": id, "name": name, "arguments": args} for id, name, args, _ in calls]
    prompt = [
        {"role": m["role"], "parts": [{"type": "text", "content": m["content"]}]} for m in prompt_at(start)
    ]
    return {
        "gen_ai.operation.name": "chat",
        "gen_ai.request.model": MODEL,
        "gen_ai.usage.input_tokens": 100,
        "gen_ai.usage.output_tokens": 10,
        "gen_ai.input.messages": json.dumps(prompt),
        "gen_ai.output.messages": json.dumps(
            [{"role": "assistant", "parts": parts or [{"type": "text", "content": ANSWER}]}]
        ),
    }


def _dotted(tree, prefix=""):
    if not isinstance(tree, dict | list):
        return {} if tree is None else {prefix[:-1]: tree}
    pairs = tree.items() if isinstance(tree, dict) else enumerate(tree)
    return {name: leaf for key, item in pairs for name, leaf in _dotted(item, f"{prefix}{key}.").items()}


def _older_genai(start, calls, call):
    if call:
        _, name, args, result = call
        entity = {"name": name, "input": json.dumps(args), "output": result}
        return _dotted({"traceloop": {"span.kind": "tool", "entity": entity}})
    listed = [{"id": id, "name": name, "arguments": json.dumps(args)} for id, name, args, _ in calls]
    gen_ai = {
        "request.model": MODEL,
        "usage": {"prompt_tokens": 100, "completion_tokens": 10},
        "prompt": prompt_at(start),
        "completion": [{"role": "assistant", "content": None if calls else ANSWER, "tool_calls": listed}],
    }
    return _dotted({"gen_ai": gen_ai})


def _openinference(start, calls, call):
    if call:
        _, name, args, result = call
        values = {"tool.name": name, "input.value": json.dumps(args), "output.value": result}
        return {"openinference.span.kind": "TOOL", **values}
    turn = chat_turn(calls)
    turn["tool_calls"] = [{"tool_call": listed} for listed in turn["tool_calls"] or ()]
    llm = {
        "model_name": MODEL,
        "token_count": {"prompt": 100, "completion": 10},
        "input_messages": [{"message": message} for message in prompt_at(start)],
        "output_messages": [{"message": turn}],
    }
    return _dotted({"openinference.span.kind": "LLM", "llm": llm})


def flat(spans):
    """Each of `spans` is (id, parent id or 0, start, end, attributes)."""
    return [
        {
            "name": "span",
            "context": {"trace_id": f"0x{1:032x}", "span_id": f"0x{id:016x}"},
            "parent_id": f"0x{parent:016x}" if parent else None,
            "start_time": iso(start),
            "end_time": iso(end),
            "attributes": attributes,
        }
        for id, parent, start, end, attributes in spans
    ]


def otlp(spans):
    def packed(number, size):
        return base64.b64encode(number.to_bytes(size)).decode() if number else ""

    listed = [
        {
            "name": "span",
            "traceId": packed(1, 16),
            "spanId": packed(id, 8),
            "parentSpanId": packed(parent, 8),
            "startTimeUnixNano": str(int(start * 1e9)),
            "endTimeUnixNano": str(int(end * 1e9)),
            "attributes": [
                {"key": key, "value": {"intValue" if isinstance(value, int) else "stringValue": str(value)}}
                for key, value in attributes.items()
            ],
        }
        for id, parent, start, end, attributes in spans
    ]
    return {"resourceSpans": [{"scopeSpans": [{"spans": listed}]}]}


def jaeger(spans):
    listed = [
        {
            "operationName": "span",
            "traceID": f"{1:032x}",
            "spanID": f"{id:016x}",
            "references": [{"refType": "CHILD_OF", "spanID": f"{parent:016x}"}] if parent else [],
            "startTime": int(start * 1e6),
            "duration": int((end - start) * 1e6),
            "tags": [{"key": key, "value": value} for key, value in attributes.items()],
        }
        for id, parent, start, end, attributes in spans
    ]
    return {"data": [{"spans": listed}]}


def _spans(container, dialect):
    def write(script):
        numbered = enumerate(timed(script), 2)
        spans = [(id, 1, start, end, dialect(start, *what)) for id, (start, end, *what) in numbered]
        return container([*spans, (1, 0, START, spans[-1][3], {"http.method": "POST"})][::-1])

    return write


def iso(seconds):
    return datetime.fromtimestamp(seconds, UTC).isoformat()


def langsmith(script):
    runs = []
    for id, (start, end, calls, call) in enumerate(timed(script)):
        run = {"id": f"r{id}", "start_time": iso(start), "end_time": iso(end)}
        if call:
            run |= {"run_type": "tool", "name": call[1], "inputs": call[2], "outputs": {"output": call[3]}}
        else:
            usage = {"prompt_tokens": 100, "completion_tokens": 10}
            outputs = {"choices": [{"message": chat_turn(calls)}], "usage": usage}
            run |= {"run_type": "llm", "inputs": {"messages": prompt_at(start)}, "outputs": outputs}
        runs.append(run)
    return {"id": "root", "run_type": "chain", "name": "refunds", "child_runs": runs}


def openai_agents(script):
    items = [{"object": "trace", "id": "trace_1", "workflow_name": "refunds"}]
    for id, (start, end, calls, call) in enumerate(timed(script)):
        if call:
            data = {"type": "function", "name": call[1], "input": json.dumps(call[2]), "output": call[3]}
        else:
            usage = {"input_tokens": 100, "output_tokens": 10}
            data = {
                "type": "generation",
                "input": prompt_at(start),
                "output": [chat_turn(calls)],
                "usage": usage,
            }
        times = {"started_at": iso(start), "ended_at": iso(end)}
        items.append(
            {"object": "trace.span", "id": f"span_{id}", "trace_id": "trace_1", **times, "span_data": data}
        )
    return items


WITHOUT_TOKENS = {write.__name__: write for write in (openai_chat, openai_responses, anthropic, tau_bench)}
WITH_TOKENS = {write.__name__: write for write in (claude, langsmith, openai_agents)} | {
    f"{container.__name__}{dialect.__name__}": _spans(container, dialect)
    for container in (flat, otlp, jaeger)
    for dialect in (_genai, _older_genai, _openinference)
}
FORMATS = WITHOUT_TOKENS | WITH_TOKENS

_ODD_VALUES = [
    None,
    True,
    0,
    -1,
    2**70,
    1e308,
    float("nan"),
    "",
    "x",
    "\ud800",
    "{",
    "[[1]]",
    [],
    {},
    [[]],
    [{}],
    [None],
]
_ODD_VALUES += [
    "assistant",
    "tool",
    "user",
    "function_call",
    "tool_use",
    {"a": {}},
    ["user", "x"],
    [{"role": "user"}],
]


def damage(document, random):
    """Change one place of a parsed document: drop it, repeat it, or put another value there."""
    places = []
    pending = [document]
    while pending:
        holder = pending.pop()
        for key in list(holder) if isinstance(holder, dict) else range(len(holder)):
            places.append((holder, key))
            if isinstance(holder[key], dict | list):
                pending.append(holder[key])
    if not places:
        return
    (holder, key), (other, other_key) = random.choice(places), random.choice(places)
    value = json.loads(json.dumps(random.choice([other[other_key], random.choice(_ODD_VALUES)])))
    action = random.random()
    if action < 0.2:
        del holder[key]
    elif action < 0.4 and isinstance(holder, list):
        holder.insert(key, value)
    elif action < 0.4:
        holder[str(other_key)] = value
    elif action < 0.5 and isinstance(holder[key], str):
        holder[key] = holder[key][: len(holder[key]) // 2]
    else:
        holder[key] = value
