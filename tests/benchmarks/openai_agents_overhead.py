"""Time added to an OpenAI Agents run: stored and signed, beside OpenInference exporting to memory.

    python tests/benchmarks/openai_agents_overhead.py [--profile]

The model answers at once, so all that is timed is the SDK and its recorder. Each setting has a process of
its own, the processes take turns, and the best round counts. OpenInference needs the SDK's tracing, so it is
measured against the SDK with tracing on and no processor, which leaves the spans' own cost out of its figure.
"""

import asyncio
import cProfile
import multiprocessing
import os
import pstats
import sys
import tempfile
import time

import agents
from agents import Agent, Model, ModelResponse, Runner, Usage, function_tool
from agents.testing import assistant_message, function_call
from openai.types.responses import Response

TOOL_CALLS, RUNS, ROUNDS = 5, 8, 25
STEPS = 2 * TOOL_CALLS + 1


class Instant(Model):
    """Like the SDK's own client, it opens a response span that holds the input and the response."""

    model = "gpt-4o-mini"

    def __init__(self):
        calls = [
            function_call("look_up", {"order": f"A-{n}"}, call_id=f"call_{n}") for n in range(TOOL_CALLS)
        ]
        fields = {"id": "resp", "created_at": 1, "model": self.model, "object": "response", "tools": []}
        self.responses = [
            Response(output=[item], parallel_tool_calls=True, tool_choice="auto", **fields)
            for item in [*calls, assistant_message("All five orders have shipped.")]
        ]

    async def get_response(self, system_instructions, input, *_, tracing, **__):
        response = self.responses[len(input) // 2]
        with agents.tracing.response_span(disabled=tracing.is_disabled()) as span:
            span.span_data.response, span.span_data.input = response, input
        return ModelResponse(response.output, Usage(requests=1, input_tokens=100, output_tokens=10), None)

    def stream_response(self, *_, **__):
        raise NotImplementedError


@function_tool
async def look_up(order: str) -> dict:
    """An order's status."""
    return {"order": order, "status": "shipped", "note": "left with the neighbour at number twelve"}


def prepare(setting):
    """The agent, and a function that counts what has been recorded."""
    agents.set_trace_processors([])
    agents.set_tracing_disabled(setting in ("plain", "auditcore"))
    agent = Agent(
        "support", instructions="You answer questions about orders.", model=Instant(), tools=[look_up]
    )
    if setting == "auditcore":
        import auditcore
        from auditcore_openai_agents import instrument

        return instrument(agent), lambda: sum(len(run.steps) for run in auditcore.runs())
    if setting == "openinference":
        from openinference.instrumentation.openai_agents import OpenAIAgentsInstrumentor
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import SimpleSpanProcessor
        from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

        provider, exporter = TracerProvider(), InMemorySpanExporter()
        provider.add_span_processor(SimpleSpanProcessor(exporter))
        OpenAIAgentsInstrumentor().instrument(tracer_provider=provider)
        return agent, lambda: len(exporter.get_finished_spans())
    return agent, lambda: 0


async def one_round(agent):
    """Microseconds a step, on the clock and of CPU."""
    config = agents.RunConfig()
    clock, cpu = time.perf_counter(), time.process_time()
    for _ in range(RUNS):
        await Runner.run(agent, "Where are my orders?", run_config=config)
    return [spent / RUNS / STEPS * 1e6 for spent in (time.perf_counter() - clock, time.process_time() - cpu)]


def serve(setting, pipe):
    agent, recorded = prepare(setting)
    with asyncio.Runner() as loop:
        while pipe.recv():
            pipe.send(loop.run(one_round(agent)))
    pipe.send(recorded())


def compare():
    pipes, rounds = {}, {}
    for setting in ("plain", "auditcore", "traced", "openinference"):
        pipes[setting], theirs = multiprocessing.Pipe()
        multiprocessing.Process(target=serve, args=(setting, theirs), daemon=True).start()
    for _ in range(ROUNDS):
        for setting, pipe in pipes.items():
            pipe.send(True)
            rounds.setdefault(setting, []).append(pipe.recv())
    print(f"{STEPS} steps a run, {TOOL_CALLS} of them tool calls; best of {ROUNDS} rounds")
    for setting, pipe in pipes.items():
        pipe.send(False)
        if count := pipe.recv():
            print(f"{setting} kept {count / ROUNDS / RUNS:g} records a run")
    for place, measure in enumerate(("clock", "CPU")):
        best = {setting: min(times[place] for times in taken) for setting, taken in rounds.items()}
        ours, peer = best["auditcore"] - best["plain"], best["openinference"] - best["traced"]
        print(
            f"{measure:5}  the SDK {best['plain']:.0f} µs a step ({best['traced']:.0f} with tracing);  "
            f"auditcore adds {ours:.0f} µs, OpenInference {peer:.0f} µs;  ratio {ours / peer:.2f}"
        )


def profile():
    agent, _ = prepare("auditcore")
    asyncio.run(one_round(agent))
    with cProfile.Profile(time.process_time) as profiler:
        for _ in range(5):
            asyncio.run(one_round(agent))
    pstats.Stats(profiler).sort_stats("cumulative").print_stats("auditcore", 45)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(AUDITCORE_STORE=f"{folder}/log.db", XDG_CONFIG_HOME=folder)
        profile() if "--profile" in sys.argv else compare()
