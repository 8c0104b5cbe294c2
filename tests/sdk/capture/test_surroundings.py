"""Recording inside other people's programs: streamed responses, large values and secret labels."""

import gc
import tracemalloc

import pytest
from fastapi import FastAPI
from fastapi.responses import StreamingResponse
from fastapi.testclient import TestClient

import auditcore

look = auditcore.reads("page:{number}", name="look")(lambda number: str(number))


def chunks():
    with auditcore.capture("stream"):
        for number in range(3):
            yield look(number)


async def async_chunks():
    async with auditcore.capture("stream"):
        for number in range(3):
            yield look(number)


@pytest.mark.parametrize("body", [chunks, async_chunks])
def test_a_capture_inside_a_streamed_response_keeps_its_steps(body):
    app = FastAPI()
    app.get("/")(lambda: StreamingResponse(body()))
    assert TestClient(app).get("/").text == "012"
    (run,) = auditcore.runs()
    assert (run.status, [step.result for step in run.steps]) == ("ok", ["0", "1", "2"])


def test_large_values_are_not_kept_after_their_runs():
    fetch = auditcore.reads("page:{number}", name="fetch")(lambda number: str(number) * 2_000_000 + "x")
    auditcore.configure(max_value_bytes=1000)
    tracemalloc.start()
    try:
        for number in range(10, 20):
            with auditcore.capture("crawl"):
                fetch(number)
        gc.collect()
        assert tracemalloc.get_traced_memory()[0] < 24 * 2**20
    finally:
        tracemalloc.stop()


def test_a_label_with_a_secret_name_is_masked_and_can_still_be_searched():
    with auditcore.capture("sync", labels={"api_key": "plain-words", "team": "ops"}):
        pass
    (run,) = auditcore.runs(labels={"api_key": "plain-words"})
    assert run.labels["team"] == "ops"
    assert "plain-words" not in run.labels["api_key"]
