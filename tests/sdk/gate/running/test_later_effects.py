"""Writes whose effects come after their function has returned."""

import asyncio
import functools
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
import tenacity

import auditcore


def plainly_wrapped(function):
    return functools.wraps(function)(lambda *args, **kwargs: function(*args, **kwargs))


def statuses():
    return [step.status for run in auditcore.runs() for step in run.tool_calls]


@pytest.mark.parametrize("lazily", [map, lambda send, names: (send(name) for name in names)])
def test_an_iterator_is_run_to_its_end_inside_the_gate(lazily):
    sent = []

    @auditcore.writes("list", key="monday")
    def mail(names):
        return lazily(lambda name: sent.append(auditcore.current_action().id) or name.upper(), names)

    first = mail("ab")
    assert len(sent) == 2
    assert [next(first), next(first)] == [next(again := mail("ab")), next(again)] == ["A", "B"]
    assert (len(sent), statuses()) == (2, ["ok", "duplicate"])


def test_a_generator_that_fails_halfway_is_in_doubt():
    @auditcore.writes("list")
    @plainly_wrapped
    def mail():
        yield "sent"
        raise ConnectionError

    with pytest.raises(ConnectionError):
        mail()
    assert statuses() == ["in_doubt"]


def test_coroutines_behind_a_decorator_queue_on_the_callers_loop_and_repeat_as_coroutines():
    loops = []

    @auditcore.writes("account", key="{invoice}")
    @plainly_wrapped
    async def pay(invoice):
        await asyncio.sleep(0)
        loops.append(asyncio.get_running_loop())
        return invoice

    async def main():
        assert await asyncio.gather(pay("A"), pay("B"), pay("A")) == ["A", "B", "A"]
        assert loops == [asyncio.get_running_loop()] * 2

    asyncio.run(main())
    assert pay("C") == "C"


def test_a_decorator_that_runs_its_own_loop_stays_sync():
    def blocking(function):
        return functools.wraps(function)(
            lambda: ThreadPoolExecutor(1).submit(asyncio.run, function()).result()
        )

    @auditcore.writes("account")
    @blocking
    async def pay():
        return "paid"

    async def main():
        return pay()

    assert asyncio.run(main()) == "paid"


def test_a_task_is_awaited_before_the_outcome():
    async def fail():
        await asyncio.sleep(0)
        raise ConnectionError

    @auditcore.writes("{account}", key="{account}")
    async def pay(account):
        return asyncio.create_task(fail() if account == "bad" else asyncio.sleep(0, "paid"))

    async def main():
        task = await pay("good")
        assert (task.result(), await (await pay("good"))) == ("paid", "paid")
        with pytest.raises(ConnectionError):
            await pay("bad")

    asyncio.run(main())
    assert statuses() == ["ok", "duplicate", "in_doubt"]


def test_a_threads_future_is_waited_for():
    with ThreadPoolExecutor(1) as pool:
        pay = auditcore.writes("account", key="once", name="pay")(lambda: pool.submit(str, 5))
        assert [pay().result(0), pay().result(0)] == ["5", "5"]


def test_an_async_generator_is_collected_or_refused():
    async def lines():
        yield 1

    @auditcore.writes("file")
    async def write():
        return lines()

    async def main():
        return [line async for line in await write()]

    assert asyncio.run(main()) == [1]
    with pytest.raises(auditcore.InputError, match="async generator"):
        auditcore.writes("file")(plainly_wrapped(lines))


def test_what_cannot_be_waited_for_is_refused_before_its_effect():
    effects = []

    async def effect():
        effects.append("task")

    @auditcore.writes("session")
    @contextmanager
    def session():
        effects.append("session")
        yield

    async def main():
        with pytest.raises(auditcore.InputError, match="make it async"):
            auditcore.writes("account", name="pay")(lambda: asyncio.ensure_future(effect()))()
        await asyncio.sleep(0)

    asyncio.run(main())
    with pytest.raises(auditcore.InputError, match="context manager"):
        session()
    assert not effects


@pytest.mark.parametrize("mark", [auditcore.reads("user"), auditcore.writes("user", no_effect=StopIteration)])
def test_stop_iteration_reaches_the_caller_as_itself(mark):
    with auditcore.capture("admin") as run, pytest.raises(StopIteration):
        mark(lambda: next(iter([])))()
    assert [(step.status, step.error) for step in run.trace.steps] == [("error", "StopIteration")]


def test_a_retry_warns_inside_the_gate_and_acts_once_around_it():
    retry, sent = tenacity.retry(stop=tenacity.stop_after_attempt(3), reraise=True), []

    def send():
        sent.append("mail")
        raise TimeoutError

    with pytest.warns(auditcore.AuditWarning, match="put @retry above @writes"):
        auditcore.writes("mail")(retry(send))
    with pytest.raises(auditcore.ActionInDoubt):
        retry(auditcore.writes("mail")(send))()
    assert sent == ["mail"]


def test_a_cached_read_warns():
    with pytest.warns(auditcore.AuditWarning, match="cannot see a change"):
        auditcore.reads("budget")(functools.cache(lambda: 100))
