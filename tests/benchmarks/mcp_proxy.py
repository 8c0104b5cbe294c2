"""What the MCP proxy adds to a call over standard input, beside a bare pass-through on the same SDK."""

import json
import os
import statistics
import subprocess
import sys
import time
from contextlib import ExitStack
from itertools import count
from pathlib import Path

from measuring import scratch

import auditcore

ROUNDS, CALLS = 15, 100
SERVER = """
import json, sys
tools = [{"name": name, "inputSchema": {"type": "object"}} for name in ("look_up", "read", "write")]
order = json.dumps({"status": "delivered", "items": [{"sku": f"A-{n}", "price": 9.5} for n in range(10)]})
for line in sys.stdin:
    asked = json.loads(line)
    result = {"content": [{"type": "text", "text": order}]}
    result = {"tools": tools} if asked["method"] == "tools/list" else result
    print(json.dumps({"jsonrpc": "2.0", "id": asked["id"], "result": result}), flush=True)
"""
BARE = """
import sys, anyio
from mcp.client.stdio import StdioServerParameters, stdio_client
from mcp.server.stdio import stdio_server

async def pump(source, sink):
    async with sink:
        async for message in source:
            await sink.send(message)

async def main():
    server = StdioServerParameters(command=sys.argv[1], args=sys.argv[2:])
    async with stdio_server() as client, stdio_client(server) as behind, anyio.create_task_group() as tasks:
        tasks.start_soon(pump, behind[0], client[1])
        await pump(client[0], behind[1])
        tasks.cancel_scope.cancel()

anyio.run(main)
"""
RULES = """
tools:
  read: {reads: "order:{id}"}
  write: {writes: "refund:{n}", key: "{n}", relies_on: {order: "order:{id}"}}
"""
numbers = count()


def call(process, tool):
    params = {"name": tool, "arguments": {"id": "W1", "n": (number := next(numbers))}}
    print(
        json.dumps({"jsonrpc": "2.0", "id": number, "method": "tools/call", "params": params}),
        file=process.stdin,
    )
    process.stdin.flush()
    assert "delivered" in (reply := process.stdout.readline()), reply


def cpu(process):
    """Seconds, in all its threads, so that the signing which follows a reply counts too. Linux only."""
    fields = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def main():
    server = [sys.executable, "-c", SERVER]
    proxy = [Path(sys.executable).with_name("auditcore"), "mcp", "proxy", "--store", "log.db"]
    sides = {
        "a bare pass-through": ([sys.executable, "-c", BARE, *server], "look_up"),
        "recorded, with no rule file": ([*proxy, "--", *server], "look_up"),
        "recorded, with a rule file": ([*proxy, "--rules", "rules.yaml", "--", *server], "look_up"),
        "a guarded write with a second read": ([*proxy, "--rules", "rules.yaml", "--", *server], "write"),
    }
    with scratch() as folder:
        (folder / "rules.yaml").write_text(RULES)
        os.utime(folder / "rules.yaml", (0, 0))  # A file that has just been written is read for each call.
        with ExitStack() as stack:
            processes, times = {}, {side: [] for side in sides}
            for side, (command, _) in sides.items():
                pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
                processes[side] = stack.enter_context(subprocess.Popen(command, **pipes))
                call(processes[side], "read")
            before = {side: cpu(process) for side, process in processes.items()}
            for _ in range(ROUNDS):
                for side, (_, tool) in sides.items():
                    start = time.perf_counter()
                    for _ in range(CALLS):
                        call(processes[side], tool)
                    times[side].append((time.perf_counter() - start) / CALLS)
            spent = {side: (cpu(p) - before[side]) / (ROUNDS * CALLS) for side, p in processes.items()}
        recorded = sum(len(run.tool_calls) for run in auditcore.runs("log.db"))
        assert recorded == (len(sides) - 1) * (ROUNDS * CALLS + 1), recorded
    for side in sides:
        print(f"{side}: {statistics.median(times[side]) * 1e6:,.0f} µs; CPU {spent[side] * 1e6:,.0f} µs")
    print("Goal: a recorded call adds at most 1,000 µs.")


if __name__ == "__main__":
    main()
