import pytest

from auditcore_langgraph._context.frames import frames, lingering
from support.graphs import call_async, call_sync


@pytest.fixture(params=[call_sync, call_async], ids=["sync", "async"])
def invoke(request):
    return request.param


@pytest.fixture(autouse=True)
def nothing_stays_open():
    frames.clear()
    lingering.clear()
    yield
    assert not frames
