"""Under a default `langgraph dev`, which raises on blocking calls in its event loop."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import httpx
import pytest
from langgraph_sdk import get_sync_client

import auditcore
from support.graphs import calls

GRAPHS = ("with_async_tools", "with_sync_tools", "as_a_subgraph")
OFFLINE = {"LANGGRAPH_CLI_NO_ANALYTICS": "1", "LANGGRAPH_NO_VERSION_CHECK": "1"}


@pytest.fixture
def client(tmp_path):
    shutil.copy(Path(__file__).with_name("served.py"), tmp_path)
    graphs = {name: f"./served.py:{name}" for name in GRAPHS}
    Path("langgraph.json").write_text(json.dumps({"dependencies": ["."], "graphs": graphs}))
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [Path(sys.executable).with_name("langgraph"), "dev", "--no-browser", "--port", str(port)]
    # With no LangSmith key it reports nothing.
    inherited = {name: value for name, value in os.environ.items() if not name.endswith("_KEY")}
    url, log = f"http://127.0.0.1:{port}", tmp_path / "server.log"
    with log.open("w") as output:
        server = subprocess.Popen(
            command, env={**inherited, **OFFLINE}, stdout=output, stderr=output, start_new_session=True
        )
    try:
        while not is_up(url):
            assert server.poll() is None, log.read_text()
            time.sleep(0.2)
        with get_sync_client(url=url, api_key=None) as connected:
            yield connected
    finally:
        with suppress(ProcessLookupError):
            os.killpg(server.pid, signal.SIGKILL)
        server.wait()
    complaints = [
        line for line in log.read_text().splitlines() if "Blocking" in line or "AuditWarning" in line
    ]
    assert not complaints


def is_up(url):
    with suppress(httpx.TransportError):
        return httpx.get(f"{url}/ok", trust_env=False).is_success
    return False


def test_async_and_sync_writes_are_gated_paused_and_resumed(client):
    for graph in GRAPHS:
        small, large = {"invoice": f"{graph}-1", "amount": 50}, {"invoice": f"{graph}-2", "amount": 500}
        too_large = {"invoice": "never", "amount": 5000}
        todo = [("budget", {}), *(("pay", args) for args in (small, small, too_large, large))]
        thread = client.threads.create()["thread_id"]

        state = client.runs.wait(thread, graph, input={"messages": [("user", json.dumps(todo))]})
        (paused,) = auditcore.runs(conversation=thread)
        (asked,) = state["__interrupt__"]
        answer = {asked["id"]: {**asked["value"], "approve": True}}
        # Studio asks for events, which the server gets from the graph in another way.
        list(
            client.runs.stream(thread, graph, command={"resume": answer}, stream_mode=["events", "messages"])
        )

        (run,) = auditcore.runs(conversation=thread)
        assert (paused.status, run.status) == ("paused", "ok")
        assert [status for _, status in calls(run)] == ["ok", "ok", "duplicate", "blocked", "held", "ok"]
        assert client.threads.get_state(thread)["values"]["messages"][-2]["content"] == f"paid {graph}-2"

    assert Path("payments").read_text().split() == [f"{graph}-{n}" for graph in GRAPHS for n in (1, 2)]
