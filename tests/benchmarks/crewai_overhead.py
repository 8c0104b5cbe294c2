"""The CPU time that recording adds to a CrewAI kickoff, beside OpenInference exporting to memory.

    .venv-crewai/bin/python tests/benchmarks/crewai_overhead.py [ROUNDS]

The crew has one task, five model turns and four tool calls. CrewAI's own work is many times what either adds,
so each round runs every setup once, in a shuffled order, and the figure is the median difference from that
round's bare kickoff, with a 95% interval. Use a quiet machine.
"""
# ruff: noqa: E402

import gc
import logging
import os
import random
import statistics
import sys
import tempfile
import time
import warnings
from contextlib import contextmanager, nullcontext
from pathlib import Path
from pkgutil import resolve_name

FOLDER = tempfile.TemporaryDirectory()
# CREWAI_DISABLE_TELEMETRY is enough for CrewAI. OTEL_SDK_DISABLED would switch the peer off too.
os.environ.pop("OTEL_SDK_DISABLED", None)
os.environ.update(
    CREWAI_DISABLE_TELEMETRY="true",
    CREWAI_DISABLE_VERSION_CHECK="true",
    CREWAI_TRACING_ENABLED="false",
    CREWAI_STORAGE_DIR=FOLDER.name,
    HOME=FOLDER.name,
    XDG_CONFIG_HOME=FOLDER.name,
    AUDITCORE_STORE=f"{FOLDER.name}/log.db",
)
sys.path.insert(0, str(Path(__file__).parents[1]))

from crewai.events import crewai_event_bus
from openinference.instrumentation.crewai import CrewAIInstrumentor
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

import auditcore
from auditcore_crewai import _instrument, instrument
from support.crews import ScriptedLLM, agent, crew_of, task
from support.scripts import Script, asks, call, says

CALLS = 4
OURS = "auditcore, signed and stored"
SPANS = InMemorySpanExporter()
PROVIDER = TracerProvider()
PROVIDER.add_span_processor(SimpleSpanProcessor(SPANS))


def look_up(city: str) -> str:
    """The weather in a city."""
    return f"Light snow in {city}, with a north wind."


def build():
    turns = [asks(call("look_up", city=f"City {number}")) for number in range(CALLS)]
    return crew_of(task(agent(ScriptedLLM(Script(*turns, says("Snow everywhere.")), emits=True), [look_up])))


class Wrappers:
    """auditcore's wrappers stay once they are installed. The other setups must not pay for them."""

    def __init__(self):
        places = [(resolve_name(seam.owner), seam.name) for seam in _instrument._SEAMS]
        places = [(owner, name) for owner, name in places if name in vars(owner)]
        places.append((ScriptedLLM, "call"))
        self._off = [(owner, name, vars(owner)[name]) for owner, name in places]
        _instrument.install()
        self._on = [(owner, name, vars(owner)[name]) for owner, name in places]
        self._set(self._off)

    def _set(self, functions):
        for place in functions:
            setattr(*place)

    @contextmanager
    def on(self):
        self._set(self._on)
        yield
        self._set(self._off)


@contextmanager
def openinference(**options):
    CrewAIInstrumentor().instrument(tracer_provider=PROVIDER, **options)
    yield
    CrewAIInstrumentor().uninstrument()


def kickoff(name, setup):
    """Milliseconds of CPU in all threads, and how many spans it made."""
    SPANS.clear()
    with setup():
        crew = instrument(build()) if name == OURS else build()
        crewai_event_bus.flush()
        started = time.process_time()
        crew.kickoff()
        crewai_event_bus.flush()
        spent = time.process_time() - started
    gc.collect(0)
    return spent * 1000, len(SPANS.get_finished_spans())


def median_with_interval(values):
    ordered, reach = sorted(values), round(0.98 * len(values) ** 0.5)
    middle = len(ordered) // 2
    return statistics.median(ordered), ordered[middle - reach], ordered[min(middle + reach, len(ordered) - 1)]


def main(rounds):
    warnings.simplefilter("ignore", DeprecationWarning)
    logging.disable(logging.WARNING)
    setups = {
        "bare": nullcontext,
        OURS: Wrappers().on,
        "OpenInference, default (no model spans)": openinference,
        "OpenInference, event listener": lambda: openinference(use_event_listener=True),
    }
    recorded = {name: kickoff(name, setup)[1] for name, setup in setups.items()}
    (run,) = auditcore.runs()
    recorded[OURS] = len(run.steps)
    assert all(count for name, count in recorded.items() if name != "bare")
    gc.disable()
    times, shuffler = {name: [] for name in setups}, random.Random(0)
    for _ in range(rounds):
        for name in shuffler.sample(list(setups), len(setups)):
            times[name].append(kickoff(name, setups[name])[0])
    bare = times.pop("bare")
    added = {
        name: median_with_interval([with_it - without for with_it, without in zip(spent, bare, strict=True)])
        for name, spent in times.items()
    }
    print(f"A bare kickoff takes {statistics.median(bare):.1f} ms of CPU ({rounds} rounds).")
    for name, (middle, low, high) in added.items():
        ratio = "" if name == OURS else f"  auditcore / this = {added[OURS][0] / middle:.2f}"
        print(f"{name:41}{middle:+6.2f} ms ({low:+.2f} to {high:+.2f}), {recorded[name]:2} steps{ratio}")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 120)
