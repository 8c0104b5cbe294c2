"""Copies of an app, and other tracers that wrap and unwrap the same functions."""

import asyncio
import copy
import pickle
from contextlib import contextmanager
from inspect import unwrap
from pathlib import Path

import pytest
from crewai import Agent, BaseLLM, Crew, Flow, Task
from crewai.flow.flow import start
from crewai.flow.runtime import Flow as RuntimeFlow
from openinference.instrumentation.crewai import CrewAIInstrumentor
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

import auditcore
from auditcore_crewai import instrument
from support.bank import Bank, payment, read_budget
from support.crews import agent, only_run, solo, steps
from support.processes import python
from support.scripts import Script, asks, fails, says

COPIES = {
    "copy": copy.copy,
    "model_copy": lambda app: app.model_copy(),
    "own": lambda app: app.copy(),
    "deepcopy": copy.deepcopy,
    "pickle": lambda app: pickle.loads(pickle.dumps(app)),
}

ENTRIES = [
    (Crew, "kickoff"),
    (Task, "_execute_core"),
    (Agent, "kickoff"),
    (RuntimeFlow, "kickoff_async"),
    (RuntimeFlow, "_execute_method"),
]


class Hello(BaseLLM):
    def call(self, messages, **_):
        return "Final Answer: Hello."


def retrying_crew(bank, kickoffs=1):
    paying = [asks(read_budget()), asks(payment())]
    return solo(Script(*[*paying, fails(), *paying, says("Paid.")] * kickoffs), bank.functions)


class Greet(Flow):
    @start()
    def greet(self):
        return "Hello."


@pytest.mark.parametrize("how", ["copy", "model_copy", "own"])  # CrewAI's crews hold a lock.
def test_a_copy_of_a_crew_pays_once_when_its_task_restarts(how):
    bank = Bank(key=None)

    COPIES[how](instrument(retrying_crew(bank), labels={"tenant": "north"})).kickoff()

    assert (len(bank.payments), only_run().labels) == (1, {"tenant": "north"})


def test_so_does_each_item_of_kickoff_for_each():
    bank = Bank(key=None)

    instrument(retrying_crew(bank, 2)).model_copy().kickoff_for_each([{"n": 1}, {"n": 2}])

    assert (len(bank.payments), len(auditcore.runs())) == (2, 2)


@pytest.mark.parametrize("how", COPIES)
def test_a_copy_of_an_agent_is_recorded(how):
    COPIES[how](instrument(agent(Hello(model="x")), name="greeter")).kickoff("Hi")

    assert only_run().name == "greeter"


@pytest.mark.parametrize("how", ["copy", "model_copy"])
def test_a_copy_of_a_flow_is_recorded_and_has_its_own_options(how):
    flow = instrument(Greet(), name="first")
    instrument(COPIES[how](flow), name="second")

    COPIES[how](flow).kickoff()

    assert only_run().name == "first"


def test_a_pickle_is_recorded_by_a_process_that_instruments_nothing(tmp_path):
    (tmp_path / "agent.pickle").write_bytes(pickle.dumps(instrument(agent(Hello(model="x")), name="greeter")))

    python(f"""
        import pickle, sys
        sys.path[:0] = {[str(folder) for folder in Path(__file__).parents[1:3]]!r}
        pickle.load(open("agent.pickle", "rb")).kickoff("Hi")
    """)

    assert only_run().name == "greeter"


@pytest.fixture
def unwrapped(monkeypatch):
    """CrewAI as it is before the first `instrument`."""
    for name in ("kickoff", "kickoff_async", "_execute_method"):  # A tracer leaves these on the subclass.
        monkeypatch.setattr(Flow, name, getattr(Flow, name))
        delattr(Flow, name)
    for owner, name in ENTRIES:
        monkeypatch.setattr(owner, name, unwrap(getattr(owner, name)))


@contextmanager
def traced():
    provider, spans = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(spans))
    CrewAIInstrumentor().instrument(tracer_provider=provider)
    try:
        yield spans
    finally:
        CrewAIInstrumentor().uninstrument()


@pytest.mark.usefixtures("unwrapped")
@pytest.mark.parametrize("ours_first", [True, False])
@pytest.mark.parametrize("kind", ["crew", "flow", "agent"])
def test_openinference_can_be_switched_on_and_off(kind, ours_first):
    bank = Bank(key=None)
    app = {"crew": retrying_crew(bank, 2), "flow": Greet(), "agent": agent(Hello(model="x"))}[kind]
    given = ["Hi"] if kind == "agent" else []
    if ours_first:
        instrument(app)

    with traced() as spans:
        instrument(app).kickoff(*given)
    app.kickoff(*given)

    assert spans.get_finished_spans()
    assert [len(steps(run, "node")) for run in auditcore.runs()] == [2 if kind == "crew" else 1] * 2
    assert len(bank.payments) == (2 if kind == "crew" else 0)


@pytest.mark.usefixtures("unwrapped")
def test_a_kickoff_that_cannot_start_over_is_stopped_and_the_next_is_recorded():
    with traced():
        flow = instrument(Greet())

    with pytest.raises(auditcore.AuditError, match="kick off again"):
        asyncio.run(flow.kickoff_async())
    asyncio.run(flow.kickoff_async())

    assert only_run().final_output == "Hello."


def test_a_kickoff_around_the_wrapper_is_stopped_before_its_first_task():
    bank = Bank(key=None)

    with pytest.raises(auditcore.AuditError, match="went around"):
        unwrap(Crew.kickoff)(instrument(retrying_crew(bank)))

    assert bank.reads == 0


def test_a_wrapper_that_hides_ours_does_not_double_the_run(monkeypatch):
    crew, ours = instrument(solo(Script(says("Hello.")))), Crew.kickoff
    monkeypatch.setattr(Crew, "kickoff", lambda *args, **kwargs: ours(*args, **kwargs))

    instrument(crew).kickoff()

    assert [step.name for step in steps(only_run(), "node")] == ["job"]
