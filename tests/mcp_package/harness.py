"""The real command in real processes, and clients that show each message as it is on the wire."""

import json
import multiprocessing
import os
import re
import shutil
import socket
import sys
import time
from itertools import count
from multiprocessing import forkserver
from pathlib import Path
from unittest.mock import patch

import httpx2
import pytest

import auditcore

HERE = Path(__file__).parent
PATIENCE = 60
STATELESS = "2026-07-28"
ENVELOPE = {
    "io.modelcontextprotocol/protocolVersion": STATELESS,
    "io.modelcontextprotocol/clientCapabilities": {},
}
HELLO = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
TOOLS = """
tools:
  get_budget: {reads: "budget:{team}"}
  pay: {writes: "invoice:{invoice}", key: "{invoice}", relies_on: {budget: "budget:{team}"}}
  send: {writes: "mail:{to}"}
"""
PAYMENT = {"team": "ops", "invoice": "INV-1", "amount": 4200}

# Each proxy is forked from one process that has done the imports, which saves two seconds a test.
_forks = multiprocessing.get_context("forkserver")
_forks.set_forkserver_preload(["mcp_package.preloaded", "mcp_package.harness"])


def _command(arguments, environment, folder, wire, errors):
    from auditcore._cli.app import main

    os.environ.clear()
    os.environ.update(environment)
    os.chdir(folder)
    os.dup2(wire.fileno(), 0)
    os.dup2(wire.fileno(), 1)
    os.dup2(os.open(errors, os.O_WRONLY | os.O_APPEND), 2)
    wire.close()
    sys.stdout = os.fdopen(1, "w", closefd=False)
    main(arguments)


def until(condition):
    deadline = time.monotonic() + PATIENCE
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return found


def node_package(name):
    path = HERE / "node" / "node_modules" / "@modelcontextprotocol" / name
    if not (shutil.which("node") and path.exists()):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs Node, and `make node-packages`")
    return path


def rule_file(*rules, tools=TOOLS):
    path = Path("rules.yaml").absolute()
    path.write_text(tools + ("rules:\n" if rules else "") + "".join(f"  - {{{rule}}}\n" for rule in rules))
    return path


def said(reply):
    return reply["result"]["content"][0]["text"]


def refused(reply):
    assert reply["result"].get("isError"), reply
    return said(reply)


def conversations():
    return sorted((run for run in auditcore.runs() if not run.name.startswith("tools of")), key=_start)


def _start(run):
    return run.steps[0].started_at


def statuses():
    return [(step.name, step.status) for run in conversations() for step in run.tool_calls]


class Bank:
    def __init__(self, folder):
        self.folder, self._books = folder, {}
        self.command = [sys.executable, "-IS", str(HERE / "bank_server.py"), str(folder)]
        folder.mkdir()
        self.set(budget=5000)

    def set(self, **books):
        self._books |= books
        (self.folder / "next.json").write_text(json.dumps(self._books))
        (self.folder / "next.json").replace(self.folder / "books.json")

    def _lines(self, name):
        path = self.folder / name
        return [json.loads(line) for line in path.read_text().split("\n")[:-1]] if path.exists() else []

    @property
    def effects(self):
        return self._lines("effects.jsonl")

    def heard(self, method):
        return [message for message in self._lines("heard.jsonl") if message.get("method") == method]


class Caller:
    stateless = False

    def message(self, method, params, number):
        if self.stateless:
            params = {**params, "_meta": ENVELOPE | params.get("_meta", {})}
        return {"jsonrpc": "2.0", "id": number, "method": method, "params": params}

    def call(self, name, arguments, **more):
        return self.ask("tools/call", {"name": name, "arguments": arguments, **more})

    def read(self, **more):
        return self.call("get_budget", {"team": "ops"}, **more)

    def pay(self, **more):
        return self.call("pay", PAYMENT, **more)


class Proxy(Caller):
    """`auditcore mcp proxy`, and its client over standard input and output."""

    def __init__(self, arguments, environment, folder, errors):
        self._socket, theirs = socket.socketpair()
        self._socket.settimeout(PATIENCE)
        self._lines, self._numbers, self._errors = self._socket.makefile("rb"), count(1), errors
        self.unclaimed = []
        errors.touch()
        with patch.dict(os.environ, PYTHONPATH=str(HERE.parent)):
            forkserver.ensure_running()
        arguments = ["mcp", *map(str, arguments)]
        self.process = _forks.Process(target=_command, args=[arguments, environment, folder, theirs, errors])
        self.process.start()
        theirs.close()

    @property
    def errors(self):
        return self._errors.read_text()

    @property
    def url(self):
        until(lambda: "/mcp\n" in self.errors or not self.process.is_alive())
        return re.search(r"listening on (\S+)", self.errors)[1]

    def write(self, message):
        self._socket.sendall(json.dumps(message).encode() + b"\n")

    def notify(self, method, **params):
        self.write({"jsonrpc": "2.0", "method": method, "params": params})

    def post(self, method, params, number=None):
        self.write(self.message(method, params, number := number or next(self._numbers)))
        return number

    def begin(self, name, arguments, number=None):
        return self.post("tools/call", {"name": name, "arguments": arguments}, number)

    def next(self, fits):
        while not (found := [message for message in self.unclaimed if fits(message)]):
            line = self._lines.readline()
            assert line, self.errors
            self.unclaimed.append(json.loads(line))
        self.unclaimed.remove(found[0])
        return found[0]

    def reply(self, number):
        return self.next(lambda message: message.get("id") == number and "method" not in message)

    def ask(self, method, params):
        return self.reply(self.post(method, params))

    def wait(self):
        self.process.join(PATIENCE)
        return self.process.exitcode

    def leave(self):
        self._socket.shutdown(socket.SHUT_WR)
        assert self.wait() == 0, self.errors

    def stop(self):
        self.process.terminate()
        code = self.wait()
        self.process.kill()
        self._lines.close()
        self._socket.close()
        return code


class Http(Caller):
    def __init__(self, url, *, stateless=False, **headers):
        self.url, self.stateless, self._numbers = url, stateless, count(1)
        self.headers = {"accept": "application/json, text/event-stream", **headers}
        self.client = httpx2.Client(timeout=PATIENCE, trust_env=False, verify=False)
        self.told = []
        if not stateless:
            self.ask("initialize", HELLO)
            self.headers["mcp-session-id"] = self.response.headers["mcp-session-id"]
            self.client.post(
                url, json={"jsonrpc": "2.0", "method": "notifications/initialized"}, headers=self.headers
            )

    def stream(self, method, params, number=None, **headers):
        if self.stateless:
            named = {"mcp-name": params["name"]} if "name" in params else {}
            headers = {"mcp-protocol-version": STATELESS, "mcp-method": method, **named, **headers}
        message = self.message(method, params, number or next(self._numbers))
        return self.client.stream("POST", self.url, json=message, headers=self.headers | headers)

    def ask(self, method, params, number=None, **headers):
        with self.stream(method, params, number, **headers) as self.response:
            text = self.response.read().decode()
        *told, reply = map(json.loads, re.findall("^data: (.+)$", text, re.MULTILINE) or [text])
        self.told += told
        return reply
