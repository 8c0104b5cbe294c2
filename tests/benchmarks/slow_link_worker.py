"""A worker of slow_link.py. It uses only public names, so that any release can run it."""

import asyncio
import json
import sys
import time
from uuid import uuid4

import auditcore


@auditcore.reads("order:{order}")
def get_order(order):
    return 100


@auditcore.writes("refund:{order}", relies_on={"order": "order:{order}"}, key="{order}")
def refund(order):
    return "refunded"


@auditcore.reads("order:{order}")
async def fetch_order(order):
    return 100


@auditcore.writes("refund:{order}", relies_on={"order": "order:{order}"}, key="{order}")
async def send_refund(order):
    return "refunded"


def in_turn(seconds):
    runs, end = 0, time.perf_counter() + seconds
    while not runs or time.perf_counter() < end:
        with auditcore.capture("support"):
            get_order(order := uuid4().hex)
            refund(order)
        runs += 1
    return {"runs": runs}


def at_once(count):
    """Each of `count` tasks begins one run after another for three seconds."""
    report = {"runs": 0, "refused": 0, "stall": 0}

    async def serve(end):
        while time.perf_counter() < end:
            try:
                async with auditcore.capture("support"):
                    await fetch_order(order := uuid4().hex)
                    await send_refund(order)
                report["runs"] += 1
            except auditcore.ActionBlocked:
                report["refused"] += 1

    async def watch():
        serving = asyncio.gather(*(serve(time.perf_counter() + 3) for _ in range(int(count))))
        while not serving.done():
            before = time.perf_counter()
            await asyncio.sleep(0.005)
            report["stall"] = max(report["stall"], time.perf_counter() - before - 0.005)
        await serving

    asyncio.run(watch())
    return report


for line in sys.stdin:
    job, amount = line.split()
    began, busy = time.perf_counter(), time.process_time()
    done = {"in_turn": in_turn, "at_once": at_once}[job](float(amount))
    took = {"seconds": time.perf_counter() - began, "busy": time.process_time() - busy}
    print(json.dumps(done | took), flush=True)
