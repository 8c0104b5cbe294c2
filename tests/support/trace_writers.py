"""The scripted run of `trace_samples`, as more products write it. `FORMATS` here holds every writer."""

import json

from support import trace_samples
from support.trace_samples import (
    ANSWER,
    MODEL,
    QUESTION,
    SYSTEM,
    chat_turn,
    flat,
    iso,
    prompt_at,
    timed,
    turns,
)

CHAT_USAGE = {"prompt_tokens": 100, "completion_tokens": 10}


def _gemini_contents(script):
    yield {"role": "user", "parts": [{"text": QUESTION}]}
    for calls, answered in turns(script):
        asks = [{"functionCall": {"id": id, "name": name, "args": args}} for id, name, args, _ in calls]
        results = [
            {"functionResponse": {"id": id, "name": name, "response": out}} for id, name, _, out in answered
        ]
        yield from ({"role": "model", "parts": asks}, {"role": "user", "parts": results})
    yield {"role": "model", "parts": [{"text": "Hm.", "thought": True}, {"text": ANSWER}]}


def gemini(script):
    *contents, answer = _gemini_contents(script)
    request = {"systemInstruction": {"parts": [{"text": SYSTEM}]}, "contents": contents}
    return {"request": request, "response": {"candidates": [{"content": answer}]}}


def adk(script):
    usage = {"promptTokenCount": 100, "candidatesTokenCount": 6, "thoughtsTokenCount": 4}
    events = [
        {"invocationId": "i", "author": "clerk" if at else "user", "content": content, "usageMetadata": usage}
        for at, content in enumerate(_gemini_contents(script))
    ]
    streamed = {**events[-1], "partial": True}
    return {"id": "s-1", "appName": "refunds", "events": [*events[:-1], streamed, events[-1]]}


def bedrock(script):
    messages = [{"role": "user", "content": [{"text": QUESTION}]}]
    for calls, answered in turns(script):
        uses = [{"toolUse": {"toolUseId": id, "name": name, "input": args}} for id, name, args, _ in calls]
        results = [{"toolResult": {"toolUseId": id, "content": [{"text": out}]}} for id, *_, out in answered]
        messages += [{"role": "assistant", "content": uses}, {"role": "user", "content": results}]
    reply = {"output": {"message": {"role": "assistant", "content": [{"text": ANSWER}]}}}
    return {"request": {"system": [{"text": SYSTEM}], "messages": messages}, "response": reply}


def vercel_ai(script):
    messages = []
    for calls, answered in turns(script):
        asks = [
            {"type": "tool-call", "toolCallId": id, "toolName": name, "input": args}
            for id, name, args, _ in calls
        ]
        results = [
            {
                "type": "tool-result",
                "toolCallId": id,
                "toolName": name,
                "output": {"type": "text", "value": out},
            }
            for id, name, _, out in answered
        ]
        messages += [{"role": "assistant", "content": asks}, {"role": "tool", "content": results}]
    answer = {"role": "assistant", "content": [{"type": "text", "text": ANSWER}]}
    result = {
        "content": answer["content"],
        "finishReason": "stop",
        "response": {"messages": [*messages, answer]},
    }
    return {"input": {"system": SYSTEM, "prompt": [{"role": "user", "content": QUESTION}]}, "output": result}


def atif(script):
    steps = [{"source": "system", "message": SYSTEM}, {"source": "user", "message": QUESTION}]
    for calls, answered in turns([*script, []]):
        asks = [{"tool_call_id": id, "function_name": name, "arguments": args} for id, name, args, _ in calls]
        results = [{"source_call_id": id, "content": out} for id, *_, out in answered]
        said = {"source": "agent", "message": "" if calls else ANSWER, "metrics": CHAT_USAGE}
        steps.append({**said, "tool_calls": asks, "observation": {"results": results}})
    return {"schema_version": "ATIF-v1.7", "agent": {"name": "clerk", "model_name": MODEL}, "steps": steps}


def codex(script):
    lines = [
        ("session_meta", {"id": "s-1", "base_instructions": {"text": SYSTEM}}),
        ("turn_context", {"model": MODEL}),
    ]
    lines.append(("response_item", {"type": "message", "role": "user", "content": QUESTION}))
    for number, (calls, answered) in enumerate(turns([*script, []]), 1):
        asks = [
            {"type": "function_call", "call_id": id, "name": name, "arguments": json.dumps(args)}
            for id, name, args, _ in calls
        ]
        said = asks or [{"type": "message", "role": "assistant", "content": ANSWER}]
        outputs = [{"type": "function_call_output", "call_id": id, "output": out} for id, *_, out in answered]
        info = {
            "last_token_usage": {"input_tokens": 100, "cached_input_tokens": 70, "output_tokens": 10},
            "total_token_usage": {"input_tokens": 100 * number, "output_tokens": 10 * number},
        }
        lines += [
            ("response_item", item)
            for item in ({"type": "reasoning"}, *said, *outputs, {"type": "ghost_snapshot"})
        ]
        lines += [("event_msg", {"type": "token_count", "info": info})] * 2
    return [{"type": kind, "payload": payload} for kind, payload in lines]


def pydantic_ai(script):
    history = [
        {
            "kind": "request",
            "instructions": SYSTEM,
            "parts": [{"part_kind": "user-prompt", "content": QUESTION}],
        }
    ]
    for calls, answered in turns([*script, []]):
        asks = [
            {"part_kind": "tool-call", "tool_call_id": id, "tool_name": name, "args": args}
            for id, name, args, _ in calls
        ]
        results = [
            {"part_kind": "tool-return", "tool_call_id": id, "tool_name": name, "content": out}
            for id, name, _, out in answered
        ]
        usage = {"input_tokens": 100, "cache_read_tokens": 70, "output_tokens": 10}
        parts = asks or [{"part_kind": "text", "content": ANSWER}]
        history += [
            {"kind": "response", "parts": parts, "usage": usage},
            {"kind": "request", "parts": results},
        ]
    return history[:-1]


def openhands(script):
    events = [
        {"source": "agent", "action": "system", "args": {"content": SYSTEM}},
        {"source": "user", "action": "message", "args": {"content": QUESTION}},
        {"source": "user", "action": "recall", "args": {"query": QUESTION}},
    ]
    for calls, _ in turns(script):
        response = {"id": f"r{len(events)}", "choices": [{"message": chat_turn(calls)}], "usage": CHAT_USAGE}
        for id, name, _, out in calls:
            metadata = {"function_name": name, "tool_call_id": id, "model_response": response}
            shared = {"source": "agent", "tool_call_metadata": metadata}
            events += [
                {**shared, "action": "run", "args": {}},
                {**shared, "observation": "run", "content": out, "extras": {}},
            ]
    usage = {"accumulated_token_usage": {key: n * (len(script) + 1) for key, n in CHAT_USAGE.items()}}
    answer = {"source": "agent", "action": "message", "args": {"content": ANSWER}, "llm_metrics": usage}
    return [{"id": id, **event} for id, event in enumerate([*events, answer])]


def tau2(script):
    messages = prompt_at(trace_samples.START)
    for calls, answered in turns([*script, []]):
        asks = [{"id": id, "name": name, "arguments": args} for id, name, args, _ in calls]
        messages.append(
            {
                "role": "assistant",
                "content": None if calls else ANSWER,
                "tool_calls": asks,
                "usage": CHAT_USAGE,
            }
        )
        messages += [
            {"role": "tool", "id": id, "content": out, "requestor": "assistant"} for id, *_, out in answered
        ]
    run = {"id": "s-1", "task_id": "7", "termination_reason": "user_stop", "reward_info": {"reward": 1.0}}
    return {"info": {"agent_info": {"llm": MODEL}}, "simulations": [{**run, "messages": messages}]}


def inspect(script):
    usage = {"input_tokens": 30, "input_tokens_cache_read": 70, "output_tokens": 10, "total_tokens": 110}

    def turn(calls):
        asks = [{"id": id, "function": name, "arguments": args} for id, name, args, _ in calls]
        message = {"role": "assistant", "content": "" if calls else "attachment://a1", "tool_calls": asks}
        output = {"choices": [{"message": message}], "usage": usage}
        return {"event": "model", "model": f"openai/{MODEL}", "input_refs": [[0, 2]], "output": output}

    def tool(id, name, args, result):
        return {"event": "tool", "id": id, "function": name, "arguments": args, "result": result}

    events = [
        {"timestamp": iso(start), "completed": iso(end), **(tool(*call) if call else turn(calls))}
        for start, end, calls, call in timed(script)
    ]
    events += [{"event": "span_begin", "id": "s", "type": "scorers"}, {**events[0], "span_id": "s"}]
    sample = {
        "id": 7,
        "epoch": 1,
        "target": "",
        "messages": [],
        "events": events,
        "scores": {"match": {"value": "C"}},
    }
    sample |= {"attachments": {"a1": ANSWER}, "events_data": {"messages": prompt_at(trace_samples.START)}}
    return {"version": 2, "eval": {"task": "refunds", "model": f"openai/{MODEL}"}, "samples": [sample]}


def langfuse(script):
    observations = []
    usage = {"input": 30, "input_cache_read": 70, "output": 6, "output_reasoning": 4, "total": 110}
    for id, (start, end, calls, call) in enumerate(timed(script)):
        if call:
            own = {"type": "TOOL", "name": call[1], "input": json.dumps(call[2]), "output": call[3]}
        else:
            prompt = [*prompt_at(start), {"role": "tool", "content": {"type": "function", "function": {}}}]
            own = {
                "type": "GENERATION",
                "input": prompt,
                "output": json.dumps(chat_turn(calls)),
                "usageDetails": usage,
            }
        observations.append(
            {"id": f"o{id}", "traceId": "t-1", "startTime": iso(start), "endTime": iso(end), **own}
        )
    bare = [{**observation, "input": None, "output": None} for observation in observations]
    header = {
        "id": "t-1",
        "timestamp": iso(0),
        "output": trace_samples.openai_chat(script),
        "observations": bare,
    }
    return {"trace": header, "observations": observations[::-1]}


def mlflow(script):
    spans = []
    for id, (start, end, calls, call) in enumerate(timed(script), 1):
        if call:
            values = {"spanType": "TOOL", "spanInputs": call[2], "spanOutputs": call[3]}
        else:
            usage = {
                "input_tokens": 100,
                "cache_read_input_tokens": 70,
                "output_tokens": 10,
                "total_tokens": 110,
            }
            values = {
                "spanType": "CHAT_MODEL",
                "spanInputs": {"messages": prompt_at(start)},
                "chat.tokenUsage": usage,
            }
            values["spanOutputs"] = {"choices": [{"message": chat_turn(calls)}]}
        attributes = {
            f"mlflow.{key}": json.dumps(value) for key, value in {**values, "traceRequestId": "tr-1"}.items()
        }
        spans.append({**flat([(id, 0, start, end, attributes)])[0], "name": call[1] if call else "chat"})
    return {"info": {"trace_id": "tr-1"}, "data": {"spans": spans}}


WITH_TOKENS = trace_samples.WITH_TOKENS | {
    write.__name__: write
    for write in (adk, atif, codex, pydantic_ai, openhands, tau2, inspect, langfuse, mlflow)
}
FORMATS = (
    trace_samples.FORMATS | WITH_TOKENS | {write.__name__: write for write in (gemini, bedrock, vercel_ai)}
)
