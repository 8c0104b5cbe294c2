"""`make console`, which is also the real command in a process of its own."""

import signal
import subprocess
import sys

import httpx2

from support.console import wait_until
from support.pages import ROOT


def test_the_demo_has_a_past_live_traffic_and_a_worker_and_leaves_your_store_alone(tmp_path, monkeypatch):
    monkeypatch.setenv("AUDITCORE_CONSOLE_TOKEN", "chosen")
    monkeypatch.setenv("AUDITCORE_STORE", str(tmp_path / "real.db"))
    command = [sys.executable, ROOT / "examples/console/main.py", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as demo:
        try:
            link = httpx2.URL(demo.stdout.readline().split()[-1])
            assert (link.host, link.params["token"]) == ("127.0.0.1", "chosen")
            options = {"headers": {"Authorization": "Bearer chosen"}, "trust_env": False, "timeout": 60}
            with httpx2.Client(base_url=link.join("/api"), **options) as api:
                newest = api.get("/runs?limit=1").json()["next"]
                path = f"/reviews/{api.get('/reviews').json()['reviews'][0]['id']}"
                api.post(f"{path}/approve", json={"reason": "fine", "arguments": {"amount": 150}})
                wait_until(lambda: api.get(path).json()["review"]["state"] == "executed", every=0.2)
                total = api.get("/overview").json()["total"]
                assert all(figure["calls"] for figure in total["outcomes"].values()) and total["cost_usd"]
                wait_until(lambda: api.get("/runs?limit=1").json()["next"] != newest, every=0.2)
        finally:
            demo.send_signal(signal.SIGINT)
        assert (demo.stderr.read(), demo.wait()) == ("", 0)
    assert not (tmp_path / "real.db").exists()
