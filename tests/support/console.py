"""A console on loopback, the people who use it, and an agent that gives them work."""

import re
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from html import unescape
from pathlib import Path
from typing import Literal

import httpx2

import auditcore
from auditcore.adapter import ToolRequest, open_run
from auditcore_console import _server
from auditcore_console._config import Config, Provider, parse_roles

TOKEN = "a-token-for-the-tests"
ROLES = {
    "ann": ["finance"],
    "bob": ["Finance", "everyone"],
    "cleo": ["finance", "legal"],
    "lee": ["legal"],
    "otto": ["operator"],
    "vera": ["viewer"],
    "sam": ["everyone"],
}
RULES = """
rules:
  - {name: never above 5000, tools: refund, require: args.amount <= 5000}
  - {name: finance approves, tools: refund, when: args.amount > 100, review: {role: finance}}
  - {name: four eyes, tools: refund, when: args.amount > 1000, review: {role: finance, people: 2}}
  - {name: legal too, tools: refund, when: args.method == "cheque", review: {role: legal}}
  - {name: round sums, tools: refund, require: args.amount != 13, shadow: true}
"""
orders, paid, faults = {}, [], set()


@auditcore.reads("order:{order}")
def get_order(order: str) -> dict:
    return dict(orders.setdefault(order, {"status": "delivered", "total": 9000}))


def _take_back(action):
    if "undo" in faults:
        raise ConnectionError("the bank is closed")
    paid.remove((action.arguments["order"], action.arguments["amount"]))


@auditcore.writes(
    "order:{order}",
    relies_on={"order": "order:{order}"},
    policy=lambda state, action: (True, ""),
    key="{order}",
    undo=_take_back,
    lookup=lambda action: auditcore.Outcome(True, "found") if "lookup" not in faults else None,
)
def refund(order: str, amount: int, method: Literal["card", "cheque"] = "card") -> str:
    paid.append((order, amount))
    if "refund" in faults:
        raise TimeoutError("the bank did not answer")
    return f"refunded {amount}"


@auditcore.writes("mail:{to}", review=True)
def send_mail(to: str, body: str) -> str:
    return "sent"


def aside(function, *arguments, **options):
    """In another thread, since Playwright keeps an event loop running in this one."""
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function, *arguments, **options).result()


def ask(amount, order="A-1", *, says="Please refund my order.", method="card", **labels):
    """One run of an agent that refunds. Returns the step of that call."""

    def converse():
        run = open_run("support", conversation=order, labels={"subject": "c-1", **labels}, rules="rules.yaml")
        run.message(says)
        for tool, given in [
            (get_order, {"order": order}),
            (refund, {"order": order, "amount": amount, "method": method}),
        ]:
            request = ToolRequest(f"{run.run_id}-{tool.__name__}", tool.__name__, given)
            run.begin("decision").finish("One moment.", calls=[request], cost_usd=0.25)
            step = run.begin("tool_call", request.name, given, call_id=request.id, function=tool)
            try:
                with step.active():
                    step.finish(tool(**given))
            except (auditcore.Refusal, TimeoutError) as error:
                step.finish(error=error)
        run.end("Done.")
        return next(trace for trace in auditcore.runs() if trace.id == run.run_id).steps[-1].guard

    return aside(converse)


def hold(tool, **arguments):
    """The id of the review that holds this call."""
    try:
        aside(tool, **arguments)
    except auditcore.ReviewRequired as held:
        return held.review_id
    raise AssertionError("it was not held")


def wait_until(happened, every=0.05):
    deadline = time.monotonic() + 60
    while not happened():
        assert time.monotonic() < deadline
        time.sleep(every)


def hidden_fields(html):
    found = re.findall(r'type="hidden" name="(\w+)" value="([^"]*)"', html)
    return {name: unescape(value) for name, value in found}


class Console(ExitStack):
    def __init__(self, issuer=None, provider=None, roles=("finance", "legal"), **options):
        super().__init__()
        for kept in (orders, paid, faults):
            kept.clear()
        Path("rules.yaml").write_text(RULES)
        listener = self.enter_context(_server.listen("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        sign_in = issuer and Provider(issuer=issuer, client_id="console", client_secret="s", **provider or {})
        options = {"url": self.url, "token": TOKEN, **options}
        self.config = Config(provider=sign_in, roles=parse_roles(roles), **options)
        self.app = _server.build(self.config)
        server = _server.server_for(self.app)
        (thread := threading.Thread(target=server.run, args=([listener],))).start()
        self.callback(thread.join)
        self.callback(setattr, server, "should_exit", True)

    def client(self, token=None, **headers):
        headers |= {"Authorization": f"Bearer {token}"} if token else {}
        options = {
            "trust_env": False,
            "verify": False,
            "timeout": 60,
        }  # It speaks no TLS; certificates load slowly.
        return self.enter_context(httpx2.Client(base_url=self.url, headers=headers, **options))

    def callback_for(self, client, name, then="/"):
        """Goes to the provider as `name`. Returns the address that the provider sends them back to."""
        provider = client.get("/sign-in", params={"next": then}).headers["location"]
        return self.client().post(provider, data={"sub": name}).headers["location"]

    def person(self, name=None):
        """A client with a session, which sends its CSRF token. With no name, by the local link."""
        client = self.client()
        answer = client.get(self.callback_for(client, name) if name else f"/?token={TOKEN}")
        assert answer.status_code == 303, answer.text
        client.headers["X-CSRF-Token"] = client.get("/api/me").json()["csrf"]
        return client
