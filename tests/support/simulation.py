"""A worker on a failing link, against rivals in another process on a good one.

A trial takes one scenario, and one fault at one of its round trips. While the fault lasts, a second worker,
an approver and a sweeper go for the same order. Afterwards the bank's own file is compared with the log.
"""

import asyncio
import os
import random
import threading
import warnings
from collections import Counter
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import count
from pathlib import Path

import auditcore
from auditcore._log.events import Kind
from auditcore._log.integrity.verify import verify
from auditcore._log.opening import current_log
from auditcore._log.outbox import outbox_of
from auditcore._log.reading.actions import attempts
from support.processes import start


def book(order, entry, action):
    with Path(f"{order}.bank").open("a") as bank:
        print(entry, action, file=bank)


def booked(order):
    bank = Path(f"{order}.bank")
    return [tuple(line.split()) for line in bank.read_text().splitlines()] if bank.exists() else []


def is_marked(order, mark):
    return Path(f"{order}.{mark}").exists()


def mark(order, name):
    Path(f"{order}.{name}").touch()


def refund(action):
    book(action.arguments["order"], "refunded", action.id)


def ask_the_bank(action):
    """It answers only where the scenario leaves a doubt: elsewhere it would hide a lost outcome."""
    order = action.arguments["order"]
    return auditcore.Outcome(("paid", action.id) in booked(order)) if is_marked(order, "doubted") else None


@auditcore.reads("order:{order}")
def get_order(order):
    return 100


@auditcore.writes(
    "payment:{order}",
    relies_on={"order": "order:{order}"},
    key="{order}",
    review=lambda action: is_marked(action.arguments["order"], "large"),
    still_holds=lambda state, action: (not is_marked(action.arguments["order"], "cancelled"), "cancelled"),
    undo=refund,
    lookup=ask_the_bank,
)
def pay(order):
    book(order, "paid", auditcore.current_action().id)
    if is_marked(order, "hangs up"):
        Path(f"{order}.hangs up").unlink()
        raise ConnectionError


@auditcore.writes("payment:{order}", key="{order}")
async def pay_later(order):
    book(order, "paid", auditcore.current_action().id)


class Rail:
    """The gate's action ids are not a rail's to know, so it books under none."""

    def commit(self, action):
        book(action.arguments["order"], "paid", "rail")
        return action.arguments["order"]

    def compensate(self, receipt):
        book(receipt, "refunded", "rail")


def serve(order):
    with auditcore.capture("serve", conversation=order):
        get_order(order)
        pay(order)


async def serve_later(order):
    async with auditcore.capture("serve", conversation=order):
        get_order(order)
        await pay_later(order)


def serve_later_and_wait(order):
    asyncio.run(serve_later(order))


def approve(order):
    for review in auditcore.reviews(conversation=order):
        if review.state == "pending":
            auditcore.approve(review.id, by="approver")
        auditcore.execute(review.id)


def began_at(order):
    return datetime.fromtimestamp(float(Path(f"{order}.began").read_text()), UTC)


def sweep(order):
    auditcore.sweep(since=began_at(order), apply=True)


async def sweep_later(order):
    await auditcore.asweep(since=began_at(order), apply=True)


def resolve(order):
    auditcore.resolve(booked(order)[0][1], "happened", by="a person")


def decided(order):
    with auditcore.audit("pay", snapshot=auditcore.DependencySnapshot({"open": True})) as decision:
        decision.act(action := auditcore.Action("pay", {"order": order}))
    return decision.record, action


def commit_and_compensate(order):
    auditcore.ActionGate(Rail()).commit(decided(order)[1])
    compensate(order)


def compensate(order):
    if booked(order):
        verdict = auditcore.replay(
            decided(order)[0], live_state={"open": False}, policy=lambda state, _: (state["open"], "closed")
        )
        auditcore.ActionGate(Rail()).enforce_post_commit(verdict, receipt=order)


@dataclass(frozen=True)
class Scenario:
    work: object
    """An async one is cancelled when the fault strikes."""
    marks: tuple = ()
    served_before: bool = False
    rivals: tuple = (serve, approve, sweep)


SCENARIOS = {
    "pay": Scenario(serve),
    "pay, cancelled": Scenario(serve_later, rivals=(serve_later_and_wait,)),
    "pay what is swept": Scenario(serve, ("cancelled",)),
    "undo": Scenario(sweep, ("cancelled",), served_before=True),
    "undo, cancelled": Scenario(sweep_later, ("cancelled",), served_before=True),
    "ask for review": Scenario(serve, ("large",)),
    "approve and execute": Scenario(approve, ("large",), served_before=True),
    "look up": Scenario(serve, ("doubted", "hangs up"), served_before=True),
    "resolve": Scenario(resolve, ("doubted", "hangs up"), served_before=True, rivals=(serve,)),
    "audit and ActionGate": Scenario(commit_and_compensate, rivals=(compensate,)),
}
_EXPECTED = (auditcore.AuditError, ConnectionError, asyncio.CancelledError)


def be_the_rivals():
    """They do not wait for a lock that the stalled worker holds."""
    warnings.simplefilter("ignore", auditcore.AuditWarning)
    auditcore.configure(lock_timeout=0.05)
    with suppress(EOFError):
        while True:
            order, *names = input().split()
            for name in names:
                with suppress(*_EXPECTED):
                    globals()[name](order)
            _flush()
            print("done", flush=True)


def _flush():
    for last in (*[False] * 100, True):
        try:
            return outbox_of(current_log()).flush()
        except auditcore.StoreError:
            if last:
                raise
    return None


class Simulation:
    def __init__(self, link, rivals, seed):
        self._link, self._rivals, self._seed = link, rivals, seed
        self._orders = count()
        self.trials = 0

    def every_round_trip(self, name, kind, *, outage, every=1):
        """Yields what went wrong. With `every`, it takes only each so-manieth round trip."""
        first = random.Random(f"{self._seed} {name} {kind}").randint(1, every)
        for at in count(first, every):
            if (problems := self.trial(name, kind, at, outage=outage)) is None:
                return
            where = f"{name}: {kind} at round trip {at}, {outage=}, seed {self._seed}"
            yield from (f"{where}: {problem}" for problem in problems)

    def trial(self, name, kind, at, *, outage):
        """What went wrong. None if the scenario has fewer round trips."""
        scenario, order = SCENARIOS[name], f"order-{next(self._orders)}"
        chance, log = random.Random(f"{self._seed} {name} {kind} {at}"), current_log()
        Path(f"{order}.began").write_text(str(datetime.now(UTC).timestamp()))
        for each in scenario.marks:
            mark(order, each)
        size = log.store.size()
        if scenario.served_before:
            self._let_rivals(order, [serve])
        # Half of the trials begin with no connection, so that faults strike while it connects too.
        if random.Random(f"{self._seed} {name} {kind} {outage}").random() < 0.5:
            log.store.close()

        changed = threading.Event()
        worker = _Worker(scenario.work, order, changed.set)
        fault = self._link.plan(kind, at, outage=outage, on_strike=lambda: (worker.cancel(), changed.set()))
        worker.start()
        assert changed.wait(120)
        self._link.fault = None
        if fault.has_struck:
            self._let_rivals(order, chance.sample(scenario.rivals, chance.randint(0, len(scenario.rivals))))
            fault.mend()
            if chance.random() < 0.5:
                fault.deliver()
        worker.finish()
        if fault.has_struck:
            fault.deliver()
        _flush()
        problems = [*worker.surprises, *_problems(order, log.events(after=size), "doubted" in scenario.marks)]
        self._let_rivals(order, scenario.rivals)
        problems += _problems(order, log.events(after=size), may_be_in_doubt=False)
        self.trials += fault.has_struck
        assert fault.has_struck or not problems, problems
        return list(dict.fromkeys(problems)) if fault.has_struck else None

    def _let_rivals(self, order, works):
        print(order, *(work.__name__ for work in works), file=self._rivals.stdin, flush=True)
        assert self._rivals.stdout.readline() == "done\n", self._rivals.stderr.read()


class _Worker(threading.Thread):
    def __init__(self, work, order, on_end):
        super().__init__(daemon=True)
        self._work, self._order, self._on_end, self._task = work, order, on_end, None
        self.surprises = []

    def run(self):
        try:
            if asyncio.iscoroutine(result := self._work(self._order)):
                asyncio.run(self._as_task(result))
        except _EXPECTED:
            pass
        except Exception as error:
            self.surprises.append(f"the worker raised {error!r}")
        finally:
            self._on_end()

    async def _as_task(self, coroutine):
        self._task = asyncio.current_task()
        await coroutine

    def cancel(self):
        if self._task:
            with suppress(RuntimeError):
                self._task.get_loop().call_soon_threadsafe(self._task.cancel)

    def finish(self):
        """A cancelled call leaves its last work on the store to a thread. Its locks go last."""
        self.join(120)
        assert not self.is_alive()
        locks, pause = current_log().store.locks, threading.Event()
        while locks._held or locks._sender:
            pause.wait(0.005)


def _problems(order, events, may_be_in_doubt):
    bank, events = booked(order), list(events)
    paid = [action for entry, action in bank if entry == "paid"]
    in_turn = [(entry, action) for action in paid for entry in ("paid", "refunded")]
    if bank != in_turn[: len(bank)] or len(set(paid)) < len(paid):
        yield f"an effect repeated: {bank}"
    if doubled := [e.kind for e in events if Counter(o.envelope["id"] for o in events)[e.envelope["id"]] > 1]:
        yield f"events were doubled: {doubled}"
    if any(event.kind == Kind.LATE_OUTCOME for event in events):
        yield "an action was settled against what its worker knew"
    kinds = Counter(event.kind for event in events)
    if kinds[Kind.RUN_STARTED] != kinds[Kind.RUN_ENDED]:
        yield "a run lost its start or its end"
    logged = {}
    for action in {event.action for event in events if event.kind == Kind.INTENT}:
        attempt = attempts([event for event in events if event.action == action])[-1]
        logged["rail" if attempt.call.rail else action] = attempt
    for action in {*logged, *paid}:
        truth = "undone" if ("refunded", action) in bank else "committed" if action in paid else "no_effect"
        attempt = logged.get(action)
        state = attempt and ("committed" if attempt.in_effect else attempt.state)
        if state != truth and not (may_be_in_doubt and state == "in_doubt"):
            yield f"an outcome was lost: the bank has {truth}, and the log {state}"


@contextmanager
def simulation(link, seed=0):
    """In the working folder, whose store must be set to `link.url`. The log is verified at the end."""
    current_log().store.size()
    tests = str(Path(__file__).parents[1])
    environment = {**os.environ, "AUDITCORE_STORE": link.direct, "PYTHONPATH": tests}
    with (
        start("from support.simulation import *; be_the_rivals()", env=environment) as rivals,
        warnings.catch_warnings(action="ignore", category=auditcore.AuditWarning),
    ):
        yield Simulation(link, rivals, seed)
    assert (verified := verify(link.direct)).ok, verified
