"""Recording and the gate while the server is away, silent or slow."""

import asyncio
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

import auditcore
from auditcore._capture import journal
from auditcore._gate.call import effects
from auditcore._log import outbox
from auditcore._log.events import Kind
from auditcore._log.opening import current_log
from auditcore._log.stores.postgres.connections import Link as Connection
from auditcore._log.stores.postgres.connections import Server
from auditcore._model import threads
from auditcore.adapter import open_run
from support import graphs, sdk_agents
from support.bank import Bank, payment, read_budget
from support.refunds import get_order, paid, process, refund, serve
from support.scripts import Script, asks, says

pytestmark = pytest.mark.filterwarnings("ignore::auditcore.AuditWarning")


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr(effects, "_PATIENCE_SECONDS", 0.05)
    monkeypatch.setattr(outbox, "_GLANCE_SECONDS", 0.01)


def eventually(condition):
    """The background writer has to get there by itself, so this asks the store and nothing else."""
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def kinds():
    return [event.kind for event in current_log().events()]


def test_a_run_with_a_read_and_a_keyed_write_takes_nine_round_trips(link):
    serve("c-1", "Ada", "A1")
    before = link.round_trips
    serve("c-1", "Ada", "A2")
    assert link.round_trips - before <= 9


def test_calls_that_want_locks_at_once_share_a_round_trip(link):
    locks = current_log().store.locks
    assert locks.take(["first"]) == 1
    struck = threading.Event()
    stall = link.plan("stall", 1, outage=False, on_strike=struck.set)
    with ThreadPoolExecutor(11) as pool:
        pool.submit(locks.confirm, ["first"])
        assert struck.wait(60)
        taken = [pool.submit(locks.take, [f"{n}a", f"{n}b", "first", f"{n}c"]) for n in range(10)]
        eventually(lambda: len(locks._asks) == 11)
        stall.mend()
    assert [count.result() for count in taken] == [2] * 10 and link.round_trips == stall.at + 1


def test_a_run_that_ends_in_an_outage_is_stored_afterwards(link):
    serve("c-1", "Ada", "A1")
    with link.outage(), auditcore.capture("in the dark") as run:
        get_order("A2", "Ada")
    eventually(lambda: kinds().count(Kind.RUN_ENDED) == 2)
    assert (run.trace.status, [step.name for step in run.trace.steps]) == ("ok", ["get_order"])


def test_an_outcome_outlasts_an_outage_and_frees_its_resource(link, cli):
    pay = auditcore.writes("account", key="{number}", name="pay")(
        lambda number: number == 1 and link.go_down()
    )
    with pytest.warns(auditcore.AuditWarning, match="stays in doubt in the log for now"):
        pay(1)
    link.come_back()
    eventually(lambda: Kind.COMMITTED in kinds())
    pay(2)
    assert cli("status").code == 0


def test_an_outcome_that_someone_settled_otherwise_meanwhile_is_shown_and_changes_nothing(link, cli):
    @auditcore.writes("account", key="one")
    def pay():
        link.go_down()
        return auditcore.current_action().id

    action = pay()
    with process(
        f"auditcore.resolve({action!r}, 'not_happened', by='Bo')", AUDITCORE_STORE=link.direct
    ) as person:
        assert person.wait() == 0
    link.come_back()
    eventually(lambda: Kind.LATE_OUTCOME in kinds())
    assert Kind.COMMITTED not in kinds()
    assert [alert["kind"] for alert in cli("status", "--format", "json").json["alerts"]] == ["late_outcome"]


def test_an_outcome_is_stored_though_a_restore_has_lost_its_intent(postgres_store, postgres_server, cli):
    serve("c-1", "Ada", "A1")
    size = current_log().store.size()

    @auditcore.writes("account", key="one")
    def pay():
        for table in ("events", "terms"):
            postgres_server.sql(f"DELETE FROM auditcore.{table} WHERE seq > {size}", url=postgres_store)
        postgres_server.sql("DELETE FROM auditcore.unfinished", url=postgres_store)

    pay()
    serve("c-1", "Ada", "A2")
    assert paid() == ["A1", "A2"]
    assert "no_intent" in [alert["kind"] for alert in cli("status", "--format", "json").json["alerts"]]


def test_a_full_buffer_drops_events_counts_them_and_refuses_the_write(link, cli, monkeypatch):
    monkeypatch.setattr(outbox, "MOST_BYTES", 50_000)
    serve("c-1", "Ada", "A1")
    look = auditcore.reads("page:{number}", name="look")(lambda number: "word " * 2000)
    with auditcore.capture("support") as run:
        get_order("A2", "Ada")
        with link.outage():
            for number in range(10):
                look(number)
        eventually(lambda: Kind.CONTEXT in kinds())
        with pytest.raises(auditcore.ActionBlocked, match="could not be recorded"):
            refund("A2", "Ada", 10)
    kept = [e for e in current_log().events(run=run.id) if len(e.row.content) > 10_000]
    assert 30_000 < sum(len(event.row.content) for event in kept) <= 50_000
    status = cli("status", "--format", "json").json
    assert (status["ok"], status["dropped"], run.trace.status) == (False, 20 - len(kept), "incomplete")
    serve("c-1", "Ada", "A3")
    assert paid() == ["A1", "A3"]


def test_an_event_that_the_database_refuses_holds_up_no_other(postgres_store):
    serve("c-1", "Ada", "A1")
    odd = open_run("odd", resume="no\0such")
    with odd.active():
        get_order("A2", "Ada")
        with pytest.raises(auditcore.ActionBlocked, match="could not be recorded"):
            refund("A2", "Ada", 10)
    serve("c-1", "Ada", "A3")
    assert paid() == ["A1", "A3"]


def test_a_fault_in_recording_one_outcome_holds_up_no_other(postgres_store):
    outbox.outbox_of(current_log()).insist(lambda: [][0])
    serve("c-1", "Ada", "A1")
    assert paid() == ["A1"]


def test_a_read_survives_a_killed_process(postgres_store):
    code = "with auditcore.capture('support', 'chat'): get_order('A1', 'Ada'); os.kill(os.getpid(), 9)"
    with process(code) as killed:
        assert killed.wait() == -9
    with auditcore.capture("support", "chat"):
        refund("A1", "Ada", 10)
    assert paid() == ["A1"]


_READS_AND_ENDS = """
from auditcore._log import outbox
outbox.EXIT_SECONDS = {}
with auditcore.capture("support"):
    get_order("A1", "Ada")
import atexit, warnings
warnings.showwarning = lambda message, *_: print(message)
atexit.register(print, "ending", flush=True)
"""


def test_a_process_that_ends_waits_out_a_short_outage(link):
    link.go_down()
    with process(_READS_AND_ENDS.format(60)) as worker:
        assert worker.stdout.readline() == "ending\n"
        time.sleep(0.3)
        link.come_back()
        assert (worker.stdout.read(), worker.wait()) == ("", 0)
    assert [run.status for run in auditcore.runs()] == ["ok"]


def test_a_process_that_ends_in_a_long_outage_says_what_is_lost(link):
    with link.outage(), process(_READS_AND_ENDS.format(0.2)) as worker:
        assert "could not store its last events, 4 in all" in worker.stdout.read()
        assert worker.wait() == 0


@contextmanager
def never_on_a_loop(monkeypatch):
    """Neither a call of the server, nor a wait for another thread's."""
    calls, offences = [], []

    def watch(owner, name, is_call):
        original = getattr(owner, name)

        def watched(*arguments, **options):
            calls.extend([name] * is_call)
            if threads.on_event_loop():
                offences.append(name)
            return original(*arguments, **options)

        monkeypatch.setattr(owner, name, watched)

    watch(Connection, "run", is_call=True)
    watch(Server, "connect", is_call=True)
    watch(outbox.Outbox, "_take_turn", is_call=False)
    for module in (outbox, journal, effects):
        watch(module, "wait", is_call=False)
    yield
    assert calls and not offences


@auditcore.writes("refund:{order}", relies_on={"order": "order:{order}"}, key="{order}")
async def refund_later(order):
    return "refunded"


async def serve_later(order):
    async with auditcore.capture("support", f"chat-{order}"):
        get_order(order, "Ada")
        return await refund_later(order)


def test_a_silent_server_and_a_cancelled_caller_block_no_loop(link, monkeypatch, cli):
    monkeypatch.setattr("auditcore._gate.running.runners._TIDYING_SECONDS", 0.01)
    monkeypatch.setattr(outbox, "PATIENCE_SECONDS", 0.05)

    async def main():
        assert await serve_later("A1") == "refunded"
        link.is_silent, before = True, link.round_trips
        task = asyncio.create_task(serve_later("A2"))
        while link.round_trips < before + 2:
            await asyncio.sleep(0.01)
        task.cancel()
        await asyncio.wait([task])
        assert task.cancelled()

    with never_on_a_loop(monkeypatch):
        asyncio.run(main())
    link.come_back()
    eventually(lambda: kinds().count(Kind.RUN_ENDED) == 2 and not current_log().store.locks._held)
    assert kinds().count(Kind.INTENT) == 1 and cli("verify").code == 0


def through_langgraph(script, functions):
    graphs.call_async(
        graphs.agent(script, functions), graphs.user("Pay"), {"configurable": {"thread_id": "t"}}
    )


def through_the_agents_sdk(script, functions):
    from auditcore_openai_agents import instrument

    sdk_agents.run(instrument(sdk_agents.agent(script, functions)))


@pytest.mark.parametrize("run", [through_langgraph, through_the_agents_sdk])
def test_an_adapter_never_calls_the_store_on_its_loop(run, postgres_store, monkeypatch):
    bank = Bank()
    with never_on_a_loop(monkeypatch):
        run(Script(asks(read_budget()), asks(payment()), says("Paid.")), bank.functions)
    assert bank.payments == [("INV-1", 4200)]


def test_a_crowd_of_runs_lets_the_loop_turn_between_them(monkeypatch):
    monkeypatch.setattr(threads, "SLICE_SECONDS", 0)
    order = []

    async def run(number):
        async with auditcore.capture("support"):
            order.append(number)

    async def other_work():
        while len(order) < 6:
            order.append("other")
            await asyncio.sleep(0)

    async def main():
        await asyncio.gather(*map(run, range(3)), other_work())

    asyncio.run(main())
    assert order == [0, "other", 1, "other", 2, "other"]
