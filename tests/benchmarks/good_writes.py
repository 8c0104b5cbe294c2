"""How many of tau-bench's recorded writes the gate refuses when nobody else writes.

Give it tau-bench's result files. Each write relies on the record that it writes, with no policy. The backend
is a dict that follows the recorded results, so it does not show what a write does to other records.
"""

import json
import sys
from collections import Counter
from itertools import pairwise
from pathlib import Path

from measuring import scratch

import auditcore

READS = ("get_user_details", "get_order_details", "get_reservation_details")
WRITES = ("book_", "cancel_", "exchange_", "modify_", "return_", "send_", "update_")
RETURN_NO_USER = ("book_reservation", "send_certificate")
records = {}


def failed(result):
    return result.startswith("Error")


@auditcore.reads("record:{record}")
def read(record):
    return records[record]


@auditcore.writes(
    "record:{record}", relies_on={"record": "record:{record}"}, no_effect=failed, injected=["result"]
)
def write(record, tool, arguments, result):
    if not failed(result):
        records[record] = {**records[record], tool: result} if tool in RETURN_NO_USER else json.loads(result)
    return result


def calls(messages):
    for asked, answer in pairwise(messages):
        if answer["role"] == "tool":
            (call,) = asked["tool_calls"]
            yield call["function"]["name"], json.loads(call["function"]["arguments"]), answer["content"]


def outcomes(messages):
    records.clear()
    done = []
    for tool, arguments, result in calls(messages):
        record = next(filter(None, map(arguments.get, ("order_id", "reservation_id", "user_id"))), None)
        if tool in READS:
            records[record] = {"error": result} if failed(result) else json.loads(result)
            read(record)
        elif tool.startswith(WRITES):
            try:
                write(record, tool, arguments, result)
            except auditcore.ActionBlocked as refusal:
                if record not in records:
                    yield "refused, never read"
                elif (tool, arguments) in done:
                    yield "stale, equal to a call that ran"
                else:
                    yield "stale"
                    print(f"  {tool}: {refusal!s:.150}", file=sys.stderr)
            else:
                yield "ran"
                done += [] if failed(result) else [(tool, arguments)]


files = {Path(name).name: json.loads(Path(name).read_bytes()) for name in sys.argv[1:]}
with scratch():
    for name, conversations in files.items():
        counts = Counter()
        for number, conversation in enumerate(conversations):
            with auditcore.capture("replay", f"{name}/{number}"):
                counts.update(outcomes(conversation["traj"]))
        print(f"{name}: {len(conversations)} conversations, {counts.total()} writes: {dict(counts)}")
