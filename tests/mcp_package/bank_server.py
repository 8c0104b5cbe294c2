"""A bank that speaks MCP in both eras with no SDK, so that it starts at once and can misbehave.

It is steered by books.json in its folder, and adds each message that it gets to heard.jsonl.
"""

import json
import os
import sys
import threading
import time
from pathlib import Path

FOLDER = Path(sys.argv[1])
TEXT = {"type": "string"}
TOOLS = {
    "get_budget": {"team": TEXT},
    "pay": {"team": TEXT, "invoice": TEXT, "amount": {"type": "number"}},
    "send": {"to": TEXT},
    "look_up": {"city": TEXT},
}
OPTIONAL = {"note": {"type": "string", "default": "none"}, "extra": {"anyOf": [True]}}
mutex = threading.Lock()


def books():
    return json.loads((FOLDER / "books.json").read_text())


def append(name, line):
    with mutex, (FOLDER / name).open("a") as file:
        file.write(json.dumps(line) + "\n")


def emit(**message):
    with mutex:
        print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def text(said, **more):
    return {"content": [{"type": "text", "text": said}], **more}


def listed(params):
    names, start = list(TOOLS), int(params.get("cursor", 0))
    tools = [
        {
            "name": name,
            "description": books().get("descriptions", {}).get(name, f"Does {name}."),
            "inputSchema": {
                "type": "object",
                "properties": TOOLS[name] | OPTIONAL,
                "required": [*TOOLS[name]],
            },
            "x-vendor": [1, None],
        }
        for name in names[start : start + 2]
    ]
    return {"tools": tools, **({"nextCursor": "2"} if not start else {})}


def called(params):
    name, arguments = params["name"].lower(), params.get("arguments", {})
    how = books().get(name, {})
    if token := params.get("_meta", {}).get("progressToken"):
        emit(method="notifications/progress", params={"progressToken": token, "progress": 1, "message": name})
    if how.get("asks") and "inputResponses" not in params:
        asked = {"method": "elicitation/create", "params": {"message": "Sure?", "requestedSchema": {}}}
        return {"resultType": "input_required", "inputRequests": {"sure": asked}, "requestState": "s1"}
    if name in ("pay", "send") and not how.get("declines"):
        append("effects.jsonl", arguments)
    while books().get(name, {}).get("waits") in (True, *arguments.values()):
        time.sleep(0.01)
    if how.get("dies"):
        os._exit(1)
    if "result" in how or "error" in how:
        return how.get("result") or how
    if name == "get_budget":
        return text(json.dumps(books()["budget"]), structuredContent={"result": books()["budget"]})
    if name == "look_up":
        return text({"Oslo": "snow", "Lima": "fog"}[arguments["city"]])
    receipt = {"type": "resource_link", "uri": f"bank://{time.time_ns()}", "name": "receipt", "size": 1.5}
    return {"content": [*text('{"done":  true}')["content"], receipt], "_meta": {"bank/é": None}, "x": 1}


def answer(request):
    method, params = request["method"], request.get("params", {})
    if method == "server/discover" and books().get("only_stateless"):
        result = {"supportedVersions": ["2026-07-28"], "capabilities": {"tools": {}}}
    elif method == "initialize" and not books().get("only_stateless"):
        about = {"name": "bank", "version": "1"}
        result = {"protocolVersion": params["protocolVersion"], "capabilities": {}, "serverInfo": about}
    elif method == "subscriptions/listen":
        meta = {"io.modelcontextprotocol/subscriptionId": request["id"]}
        return emit(method="notifications/subscriptions/acknowledged", params={"_meta": meta})
    else:
        handlers = {"tools/list": listed, "tools/call": called, "bank/env": lambda _: dict(os.environ)}
        unknown = {"error": {"code": -32601, "message": "No such method", "data": params}}
        result = handlers.get(method, lambda _: unknown)(params)
    if "error" in result:
        return emit(id=request["id"], error=result["error"])
    if "io.modelcontextprotocol/protocolVersion" in params.get("_meta", {}):
        cached = {"ttlMs": 0, "cacheScope": "private"} if method in ("server/discover", "tools/list") else {}
        result = {"resultType": "complete", **cached, **result}
    return emit(id=request["id"], result=result)


print("A banner that is no message.", flush=True)
for line in sys.stdin:
    append("heard.jsonl", message := json.loads(line))
    if "id" in message and "method" in message:
        threading.Thread(target=answer, args=[message], daemon=True).start()
