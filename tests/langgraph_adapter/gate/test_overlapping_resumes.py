"""Two calls that go on from one pause, as after a double click, have each effect once."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.func import entrypoint, task
from langgraph.types import Command, Send, interrupt

import auditcore
from auditcore_langgraph import instrument
from support.bank import Bank, payment
from support.graphs import THREAD, agent, build, user
from support.processes import together
from support.scripts import Script, asks, call, says

YES = Command(resume=True)


def keyless(**options):
    return Bank(key=None, relies_on=None, policy=None, **options)


def paying(bank, *invoices):
    return lambda _: {"log": [bank.pay("ops", invoice, 1) for invoice in invoices]}


def asking(_):
    interrupt("Pay?")


def meeting():
    """A node that neither call leaves before the other has come. So no lock is held across a call."""
    both = threading.Barrier(2, timeout=60)

    def meet(_=None):
        both.wait()

    return meet


def twice_at_once(invoke, app, resume):
    with ThreadPoolExecutor(2) as pool:
        return list(pool.map(lambda _: invoke(app, resume, THREAD), range(2)))


@pytest.mark.parametrize("nested", [False, True])
def test_equal_writes_are_each_made_once_and_both_callers_get_the_results(nested, invoke):
    bank = keyless()
    builder = build(ask=asking, meet=meeting(), pay=paying(bank, "A", "A"), again=paying(bank, "A"))
    app = instrument((build(inner=builder.compile()) if nested else builder).compile(InMemorySaver()))
    invoke(app, {}, THREAD)

    states = twice_at_once(invoke, app, YES)

    assert (bank.payments, [state["log"] for state in states]) == ([("A", 1)] * 3, [["paid A"] * 3] * 2)


def test_a_second_call_that_starts_some_checkpoints_later(invoke):
    bank, meet, first_is_on_its_way = keyless(), meeting(), threading.Event()
    builder = build(
        ask=asking, on=lambda _: {}, meet=lambda _: meet(first_is_on_its_way.set()), pay=paying(bank, "A")
    )
    app = instrument(builder.compile(InMemorySaver()))
    invoke(app, {}, THREAD)

    with ThreadPoolExecutor(1) as pool:
        first = pool.submit(invoke, app, YES, THREAD, durability="sync")
        first_is_on_its_way.wait(60)
        invoke(app, YES, THREAD)

    assert (bank.payments, first.result()["log"]) == ([("A", 1)], ["paid A"])


def test_after_a_breakpoint_and_an_edit(invoke):
    bank = keyless()
    builder = build(plan=lambda _: {}, meet=meeting(), pay=paying(bank, "A"))
    app = instrument(builder.compile(InMemorySaver(), interrupt_before=["meet"]))
    invoke(app, {}, THREAD)
    app.update_state(THREAD, {"a": 1})

    twice_at_once(invoke, app, None)

    assert bank.payments == [("A", 1)]


def test_a_model_that_is_asked_by_both_and_gives_each_a_call_of_its_own(invoke):
    bank, meet = keyless(), meeting()

    def confirm() -> str:
        """Ask the user."""
        answer = interrupt("Pay?")
        meet()
        return answer

    turns = [asks(payment(), before=meet), asks(payment(), before=meet), says("Paid."), says("Paid.")]
    app = agent(Script(asks(call("confirm")), *turns), [confirm, bank.pay], checkpointer=InMemorySaver())
    invoke(app, user("Pay"), THREAD)

    twice_at_once(invoke, app, YES)

    assert len(bank.payments) == 1


def test_two_approvals_of_one_review(invoke, monkeypatch):
    bank, meet, approve = keyless(review=True), meeting(), auditcore.approve
    app = agent(Script(asks(payment()), *[says("Paid.")] * 2), [bank.pay], checkpointer=InMemorySaver())
    (asked,) = invoke(app, user("Pay"), THREAD)["__interrupt__"]
    monkeypatch.setattr(auditcore, "approve", lambda *given, **how: meet() or approve(*given, **how))

    states = twice_at_once(invoke, app, Command(resume={asked.id: True}))

    assert (len(bank.payments), [state["messages"][-1].text for state in states]) == (1, ["Paid."] * 2)


def test_two_processes_that_share_a_sqlite_checkpointer():
    define = f"""
        import pathlib, sqlite3, sys, time
        sys.path.insert(0, {str(Path(__file__).parents[2])!r})
        from langgraph.checkpoint.sqlite import SqliteSaver
        from langgraph.graph import START, StateGraph
        from langgraph.types import Command, interrupt
        import auditcore
        from auditcore_langgraph import instrument

        @auditcore.writes("invoice:{{invoice}}")
        def pay(invoice):
            with open("payments", "a") as ledger:
                print(invoice, file=ledger)
            return "paid"

        def ask(state):
            interrupt("Pay?")
            pathlib.Path("resumed" + sys.argv[1]).touch()
            while len(list(pathlib.Path().glob("resumed?"))) < 2:
                time.sleep(0.01)

        builder = StateGraph(dict).add_sequence([ask, ("pay", lambda _: {{"told": pay("A")}})])
        saver = SqliteSaver(sqlite3.connect("threads.db", check_same_thread=False, timeout=60))
        app = instrument(builder.add_edge(START, "ask").compile(saver))
    """
    with SqliteSaver.from_conn_string("threads.db") as saver:
        instrument(build(dict, ask=asking, pay=lambda _: {}).compile(saver)).invoke({"told": ""}, THREAD)

    told = together(2, define, f"print(app.invoke(Command(resume=True), {THREAD})['told'])")

    assert (told, Path("payments").read_text()) == (["paid"] * 2, "A\n")


def test_equal_writes_of_later_inputs_and_of_a_thread_id_that_is_used_again_are_new(invoke):
    bank = keyless()
    for _ in range(2):
        app = instrument(build(ask=asking, pay=paying(bank, "A")).compile(InMemorySaver()))
        for _ in range(2):
            invoke(app, {}, THREAD)
            invoke(app, YES, THREAD)

    assert len(bank.payments) == 4


@pytest.mark.parametrize("checkpointer", [None, False, True])
@pytest.mark.parametrize("config", [None, THREAD, {"configurable": {"thread_id": "other"}}], ids=str)
def test_equal_writes_of_a_graph_that_a_node_calls_twice_are_two(checkpointer, config, invoke):
    bank = keyless()
    inner = build(pay=paying(bank, "A")).compile(InMemorySaver() if config and checkpointer else checkpointer)
    app = instrument(
        build(act=lambda _: inner.invoke(inner.invoke({}, config), config)).compile(InMemorySaver())
    )

    invoke(app, {}, THREAD)

    assert len(bank.payments) == 2


def test_equal_writes_of_parallel_sends_are_two(invoke):
    bank = keyless()
    builder = build(
        edges="START>fan", fan=lambda _: Command(goto=[Send("pay", {})] * 2), pay=paying(bank, "A")
    )

    invoke(instrument(builder.compile(InMemorySaver())), {}, THREAD)

    assert len(bank.payments) == 2


def test_equal_tasks_between_the_pauses_of_an_entrypoint_are_each_made():
    bank = keyless()
    pay = task(bank.pay)

    @task
    async def instalment():
        return await asyncio.gather(pay("ops", "A", 1), pay("ops", "A", 1))

    @entrypoint(checkpointer=InMemorySaver())
    async def main(_):
        for _ in range(2):
            interrupt("Pay?")
            await instalment()

    for given in ({}, YES, YES):
        asyncio.run(instrument(main).ainvoke(given, THREAD))

    assert len(bank.payments) == 4
