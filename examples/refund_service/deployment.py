"""What a process manager and an operator's shell would do: start servers on loopback, and run commands."""

import os
import shlex
import socket
import subprocess
import sys
import textwrap
from contextlib import ExitStack
from pathlib import Path

import httpx

HERE = Path(__file__).parent.resolve()


class Server:
    def __init__(self, module, folder, environment):
        with socket.create_server(("127.0.0.1", 0)) as listener:
            self.port, descriptor = listener.getsockname()[1], listener.fileno()
            options = ["--fd", str(descriptor), "--app-dir", HERE, "--log-level", "warning"]
            self._process = subprocess.Popen(
                [sys.executable, "-m", "uvicorn", f"{module}:app", *options],
                cwd=folder,
                env=environment,
                pass_fds=[descriptor],
            )
        self.url = f"http://127.0.0.1:{self.port}"

    def call(self, method, path, **options):
        response = httpx.request(method, self.url + path, trust_env=False, timeout=120, **options)
        if response.is_server_error:
            response.raise_for_status()
        return response.json()

    def stop(self):
        self._process.terminate()
        try:
            self._process.wait(30)
        except subprocess.TimeoutExpired:
            self._process.kill()


class Deployment(ExitStack):
    def __init__(self, folder, store):
        super().__init__()
        self.folder = folder
        self.environment = {
            **os.environ,
            "LANGSMITH_TRACING": "false",
            "LANGCHAIN_TRACING_V2": "false",
            "AUDITCORE_STORE": store,
            "AUDITCORE_TRUST": "keys/trust.toml",
            "AUDITCORE_SECRET": "keys/secret",
        }

    def start(self, module, key="worker"):
        server = Server(module, self.folder, self._with(key))
        self.callback(server.stop)
        server.call("GET", "/openapi.json")  # It is answered once the server is ready.
        return server

    def console(self):
        """Only this process has the approver's key. Returns its link, which holds its token."""
        process = subprocess.Popen(
            [Path(sys.executable).with_name("auditcore"), "serve", "--port", "0"],
            cwd=self.folder,
            env=self._with("approver"),
            stdout=subprocess.PIPE,
            text=True,
        )
        self.enter_context(process)
        self.callback(process.terminate)
        return httpx.URL(process.stdout.readline().split()[-1])

    def auditcore(self, line, *, key="worker", expect=0, show=True):
        done = subprocess.run(
            [Path(sys.executable).with_name("auditcore"), *shlex.split(line)],
            cwd=self.folder,
            env=self._with(key),
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        if show or done.returncode != expect:
            print(f"  {key}$ auditcore {line}\n{textwrap.indent(done.stdout, '    ')}", end="", flush=True)
        if done.returncode != expect:
            raise SystemExit(f"that exited with {done.returncode}, not {expect}")
        return done.stdout

    def _with(self, key):
        return {**self.environment, "AUDITCORE_KEY": f"keys/{key}.pem"}
