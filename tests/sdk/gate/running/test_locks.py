import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

import auditcore
from auditcore import ActionBlocked
from support.processes import start
from support.shop import Shop, statuses


def test_threads_racing_on_one_key_have_one_effect():
    shop = Shop()
    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(lambda _: shop.read_and_pay(), range(16))) == {"receipt 1"}


def test_a_daily_cap_holds_when_refunds_race():
    refunded = []

    @auditcore.reads("refunded:{customer}")
    async def today(customer):
        return sum(refunded)

    @auditcore.writes(
        "order:{order}", checks={"today": today}, policy=lambda s, a: (s["today"] + 60 <= 130, "cap")
    )
    async def refund(customer, order):
        await asyncio.sleep(0.01)
        refunded.append(60)

    async def race():
        await asyncio.gather(*(refund("c1", order) for order in range(6)), return_exceptions=True)

    asyncio.run(race())
    assert (refunded, sorted(statuses("refund"))) == ([60, 60], ["blocked"] * 4 + ["ok"] * 2)


def test_unrelated_writes_do_not_wait_for_each_other():
    both_inside = threading.Barrier(2, timeout=60)
    write = auditcore.writes("account:{name}")(lambda name: both_inside.wait())
    with ThreadPoolExecutor(2) as pool:
        assert sorted(pool.map(write, "ab")) == [0, 1]


def test_waiting_for_another_process_leaves_the_loop_free_and_ends_with_its_death():
    holder = start("""
        import auditcore
        with auditcore.capture("test"):
            auditcore.reads("budget")(lambda: 1)()
            auditcore.writes("other", relies_on={"b": "budget"})(lambda: input("inside\\n"))()
    """)
    assert holder.stdout.readline() == "inside\n"

    @auditcore.writes("budget")
    async def top_up():
        return "done"

    async def main():
        waiting = asyncio.create_task(top_up())
        await asyncio.sleep(0.2)
        assert not waiting.done()
        holder.kill()
        return await waiting

    assert asyncio.run(main()) == "done"
    holder.communicate()


def test_a_lock_held_too_long_refuses_the_write():
    auditcore.configure(lock_timeout=0.5)
    inside, leave = threading.Event(), threading.Event()
    write = auditcore.writes("x")(lambda: (inside.set(), leave.wait()))
    with ThreadPoolExecutor(1) as pool:
        pool.submit(write)
        inside.wait()
        try:
            with pytest.raises(ActionBlocked, match="lock_timeout"):
                write()
        finally:
            leave.set()


def test_a_guarded_function_may_call_another_on_the_same_resource():
    inner = auditcore.writes("account", name="inner")(lambda: "inner done")
    assert auditcore.writes("account", name="outer")(lambda: inner())() == "inner done"
    assert statuses(None) == ["ok", "ok"]


def test_calls_inside_a_guarded_function_still_exclude_each_other():
    order = []

    @auditcore.writes("account")
    async def inner(name):
        order.append(name)
        await asyncio.sleep(0.01)
        order.append(name)

    @auditcore.writes("account")
    async def outer():
        await asyncio.gather(inner("a"), inner("b"))

    asyncio.run(outer())
    assert "".join(order) in ("aabb", "bbaa")


def test_two_writers_without_locks_cannot_both_record_an_intent(monkeypatch):
    """The fence alone, as after a lost connection has dropped a lock unnoticed."""
    from auditcore._log.opening import current_log

    monkeypatch.setattr("auditcore._gate.running.queueing.Ticket._lines", lambda ticket: [])
    monkeypatch.setattr("auditcore._gate.running.queueing._lines", {})
    locks = current_log().store.locks
    monkeypatch.setattr(locks, "take", len)
    monkeypatch.setattr(locks, "release", lambda *names: None)
    monkeypatch.setattr(locks, "confirm", lambda names: None)
    both_judged, effects = threading.Barrier(2, timeout=60), []
    write = auditcore.writes("x", key="k", policy=lambda s, a: (both_judged.wait() >= 0, ""))(
        lambda: effects.append(1)
    )

    def attempt(_):
        with suppress(auditcore.ActionInDoubt):
            write()

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(attempt, range(2)))
    assert effects == [1]


def test_a_task_that_outlives_the_write_that_began_it_keeps_the_locks():
    order = []

    @auditcore.writes("account")
    async def slow(name, started):
        order.append(name)
        started.set()
        await asyncio.sleep(0.05)
        order.append(name)

    @auditcore.writes("account")
    async def begin(tasks):
        tasks.append(asyncio.create_task(slow("fee", started := asyncio.Event())))
        await started.wait()

    async def main():
        await begin(tasks := [])
        await asyncio.gather(slow("next", asyncio.Event()), *tasks)

    asyncio.run(main())
    assert order == ["fee", "fee", "next", "next"]


def test_a_sync_write_on_the_loop_that_holds_its_lock_is_refused_at_once():
    async def main():
        inside, leave = asyncio.Event(), asyncio.Event()

        @auditcore.writes("x")
        async def hold():
            inside.set()
            await leave.wait()

        task = asyncio.create_task(hold())
        await inside.wait()
        with pytest.raises(ActionBlocked, match="event loop"):
            auditcore.writes("x")(lambda: None)()
        leave.set()
        await task

    asyncio.run(main())
