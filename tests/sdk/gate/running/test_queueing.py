"""Busy resources, deadlocks, and exceptions at any moment."""

import asyncio
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import count
from pathlib import Path

import pytest

import auditcore
from auditcore import ActionBlocked


def test_a_line_that_moves_is_served_in_order_however_long_it_is():
    auditcore.configure(lock_timeout=1)
    served = []

    @auditcore.writes("budget")
    async def pay(number):
        served.append(number)
        await asyncio.sleep(0.04)

    async def main():
        await pay(-1)
        await asyncio.gather(*map(pay, range(30)))

    asyncio.run(main())
    assert served == list(range(-1, 30))


def test_a_waiter_that_is_cancelled_leaves_the_line():
    async def main():
        inside, leave = asyncio.Event(), asyncio.Event()

        @auditcore.writes("budget")
        async def pay(number):
            inside.set()
            await leave.wait()
            return number

        first, second, third = (asyncio.create_task(pay(number)) for number in range(3))
        await inside.wait()
        second.cancel()
        leave.set()
        return await first, await third

    assert asyncio.run(main()) == (0, 2)


CROSSING = """
import auditcore

@auditcore.writes("{name}")
def inner(name):
    return "done"

@auditcore.writes("{mine}", injected="meet")
def outer(mine, other, meet):
    meet()
    try:
        return inner(other)
    except auditcore.ActionBlocked as refusal:
        return "deadlock" if "deadlock" in str(refusal) else str(refusal)
"""


def test_a_deadlock_between_nested_writes_is_found_and_one_goes_on():
    exec(CROSSING, app := {"__name__": "app"})
    both = threading.Barrier(2)
    with ThreadPoolExecutor(2) as pool:
        assert sorted(pool.map(app["outer"], "ab", "ba", [both.wait] * 2)) == ["deadlock", "done"]


def test_a_deadlock_between_two_processes_is_found():
    exec(CROSSING, app := {"__name__": "app"})
    app["inner"]("first")
    script = CROSSING + "print(outer('b', 'a', lambda: print(flush=True) or input()))"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", script], **pipes) as other:
        other.stdout.readline()
        here = app["outer"]("a", "b", lambda: print(file=other.stdin, flush=True))
        assert sorted([here, other.stdout.read().strip()]) == ["deadlock", "done"]


def test_reads_still_count_after_an_interrupt_as_the_second_read_begins():
    get = auditcore.reads("budget:{team}", name="get")(lambda team: 100)
    pay = auditcore.writes("bill", name="pay", relies_on={"budget": "budget:{team}"})(lambda team: "paid")

    def interrupt(frame, event, called):
        if event == "c_return" and (frame.f_code.co_name, called.__name__) == ("read_afresh", "set"):
            raise KeyboardInterrupt

    with auditcore.capture("payables"):
        get("ops")
        sys.setprofile(interrupt)
        try:
            with pytest.raises(KeyboardInterrupt):
                pay("ops")
        finally:
            sys.setprofile(None)
        get("sales")
        assert pay("sales") == "paid"


@pytest.mark.parametrize("moment", [("return", "_take_turn"), ("call", "_send"), ("call", "_end_turn")])
def test_an_interrupt_while_events_are_stored_does_not_stop_later_writes(moment):
    auditcore.configure(lock_timeout=1)
    get = auditcore.reads("budget", name="get")(lambda: 100)
    pay = auditcore.writes("bill", name="pay", relies_on={"budget": "budget"})(lambda: "paid")

    def interrupt(frame, event, _):
        if (event, frame.f_code.co_name) == moment:
            raise KeyboardInterrupt

    with auditcore.capture("payables"):
        sys.setprofile(interrupt)
        try:
            with suppress(KeyboardInterrupt):
                get()
        finally:
            sys.setprofile(None)
        get()
        assert pay() == "paid"


def test_an_exception_at_any_line_of_locking_leaks_no_lock():
    """As a signal handler raises one. It is aimed at each call and return of the locking code in turn."""
    auditcore.configure(lock_timeout=1)
    pay = auditcore.writes("account:{number}", name="pay", key="{number}")(lambda number: None)
    hit = True
    for target in count(1):
        if not hit:
            break
        lines, hit = count(1), False

        def trace(frame, event, _, target=target, lines=lines):
            nonlocal hit
            if Path(frame.f_code.co_filename).stem not in ("holding", "queueing", "locking"):
                return None
            if event in ("call", "return") and next(lines) == target:
                hit = True
                raise KeyboardInterrupt
            return trace

        sys.settrace(trace)
        try:
            with suppress(KeyboardInterrupt):
                pay(target)
        finally:
            sys.settrace(None)
        try:
            pay(target)
        except ActionBlocked as refusal:
            pytest.fail(f"interrupted at {target}: {refusal}")
    assert target > 20
