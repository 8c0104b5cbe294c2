"""A loopback server that speaks OpenAI's Chat Completions and Responses, streamed or not, from a `Script`.

with openai_server(script) as server:
    client = OpenAI(base_url=server.url, api_key="none", max_retries=0)
"""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from support.scripts import MODEL, ModelDown

SERVED_MODEL = f"{MODEL}-2024-07-18"


@contextmanager
def openai_server(script):
    """The server has `.url`, and `.requests`: the JSON body of each."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.script, server.requests = script, []
        server.url = f"http://127.0.0.1:{server.server_port}/v1"
        thread = threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True)
        thread.start()
        try:
            yield server
        finally:
            server.shutdown()
            thread.join()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(request)
        number = len(self.server.requests)
        shown = [request.get(name) for name in ("instructions", "input", "messages")]
        try:
            turn = self.server.script.answer(json.dumps(shown, ensure_ascii=False))
        except (ModelDown, AssertionError) as error:
            self._send(500, "application/json", json.dumps({"error": {"message": str(error)}}))
            return
        chat = self.path.endswith("/chat/completions")
        if not request.get("stream"):
            self._send(200, "application/json", json.dumps((_completion if chat else response)(turn, number)))
        elif chat:
            with_usage = (request.get("stream_options") or {}).get("include_usage")
            chunks = [*map(json.dumps, _chunks(_completion(turn, number), with_usage)), "[DONE]"]
            self._send(200, "text/event-stream", "".join(f"data: {chunk}\n\n" for chunk in chunks))
        else:
            events = enumerate(_events(response(turn, number)))
            lines = (
                f"event: {e['type']}\ndata: {json.dumps({**e, 'sequence_number': n})}\n\n" for n, e in events
            )
            self._send(200, "text/event-stream", "".join(lines))

    def _send(self, status, kind, text):
        body = text.encode()
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


def _completion(turn, number):
    message = {"role": "assistant", "content": turn.text or None}
    if turn.calls:
        message["tool_calls"] = [
            {"id": c.id, "type": "function", "function": {"name": c.name, "arguments": json.dumps(c.args)}}
            for c in turn.calls
        ]
    choice = {"index": 0, "message": message, "finish_reason": "tool_calls" if turn.calls else "stop"}
    body = {"id": f"chatcmpl-{number}", "object": "chat.completion", "created": 1, "model": SERVED_MODEL}
    if turn.tokens_in is not None:
        body["usage"] = {
            "prompt_tokens": turn.tokens_in,
            "completion_tokens": turn.tokens_out,
            "total_tokens": turn.tokens_in + turn.tokens_out,
            "prompt_tokens_details": {"cached_tokens": turn.tokens_cached},
        }
    return {**body, "choices": [choice]}


def _chunks(completion, with_usage):
    (choice,) = completion.pop("choices")
    usage, head = completion.pop("usage", None), {**completion, "object": "chat.completion.chunk"}
    deltas = [{"role": "assistant", "content": ""}]
    deltas += [{"content": piece} for piece in _halves(choice["message"]["content"])]
    for index, asked in enumerate(choice["message"].get("tool_calls", ())):
        function = asked["function"]
        deltas.append({"tool_calls": [{**asked, "index": index, "function": {**function, "arguments": ""}}]})
        for piece in _halves(function["arguments"]):
            deltas.append({"tool_calls": [{"index": index, "function": {"arguments": piece}}]})
    for delta in deltas:
        yield {**head, "choices": [{"index": 0, "delta": delta, "finish_reason": None}]}
    yield {**head, "choices": [{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}]}
    if usage and with_usage:
        yield {**head, "choices": [], "usage": usage}


def response(turn, number):
    """A turn as the Responses API words it."""
    output = [
        {
            "type": "function_call",
            "id": f"fc_{number}_{place}",
            "call_id": asked.id,
            "name": asked.name,
            "arguments": json.dumps(asked.args),
            "status": "completed",
        }
        for place, asked in enumerate(turn.calls)
    ]
    if turn.text:
        content = [{"type": "output_text", "text": turn.text, "annotations": []}]
        message = {"type": "message", "id": f"msg_{number}", "role": "assistant", "status": "completed"}
        output.insert(0, {**message, "content": content})
    body = {"id": f"resp_{number}", "object": "response", "created_at": 1, "model": SERVED_MODEL}
    body.update(status="completed", output=output, parallel_tool_calls=True, tool_choice="auto", tools=[])
    if turn.tokens_in is not None:
        body["usage"] = {
            "input_tokens": turn.tokens_in,
            "output_tokens": turn.tokens_out,
            "total_tokens": turn.tokens_in + turn.tokens_out,
            "input_tokens_details": {"cached_tokens": turn.tokens_cached, "cache_write_tokens": 0},
            "output_tokens_details": {"reasoning_tokens": 0},
        }
    return body


def _events(body):
    yield {
        "type": "response.created",
        "response": {**body, "status": "in_progress", "output": [], "usage": None},
    }
    for index, item in enumerate(body["output"]):
        place = {"output_index": index, "item_id": item["id"]}
        if item["type"] == "message":
            (part,) = item["content"]
            place["content_index"] = 0
            yield {
                "type": "response.output_item.added",
                "output_index": index,
                "item": {**item, "content": []},
            }
            yield {"type": "response.content_part.added", **place, "part": {**part, "text": ""}}
            for piece in _halves(part["text"]):
                yield {"type": "response.output_text.delta", **place, "delta": piece, "logprobs": []}
        else:
            yield {
                "type": "response.output_item.added",
                "output_index": index,
                "item": {**item, "arguments": ""},
            }
            for piece in _halves(item["arguments"]):
                yield {"type": "response.function_call_arguments.delta", **place, "delta": piece}
        yield {"type": "response.output_item.done", "output_index": index, "item": item}
    yield {"type": "response.completed", "response": body}


def _halves(text):
    return [text[: len(text) // 2], text[len(text) // 2 :]] if text else []
