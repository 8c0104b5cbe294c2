"""800 async writes that rely on one budget, queued by the gate and queued by the program."""

import asyncio
from contextlib import nullcontext
from itertools import count

from measuring import interleaved, row, scratch

import auditcore

WRITES = 800
numbers = count()
budgets = {}


@auditcore.reads("budget:{team}")
async def get_budget(team):
    return budgets[team]


@auditcore.writes(
    "invoice:{invoice}", key="{invoice}", relies_on={"b": "budget:{team}"}, policy=lambda s, a: s["b"] > 0
)
async def pay(team, invoice):
    left = budgets[team]
    await asyncio.sleep(0)
    budgets[team] = left - 1


async def batch(queue):
    async def one():
        async with queue:
            await pay("ops", next(numbers))

    budgets["ops"] = WRITES
    async with auditcore.capture("bench"):
        await get_budget("ops")
        await asyncio.gather(*(one() for _ in range(WRITES)))
    assert budgets["ops"] == 0


with scratch():
    gate, program = interleaved(
        3, 1, lambda: asyncio.run(batch(nullcontext())), lambda: asyncio.run(batch(asyncio.Lock()))
    )
    row(f"{WRITES} async writes on one budget", gate, "behind an asyncio.Lock", program, 1.5)
