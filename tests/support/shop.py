"""A budget and its payments, and a stand-in for a model's turns, for tests of the gate."""

from contextlib import contextmanager

import auditcore
from auditcore import adapter


def affordable(state, action):
    return action.arguments["amount"] <= state["budget"], f"the budget is {state['budget']}"


class Shop:
    def __init__(self, budget=10_000, **options):
        self.budget, self.paid, self.ids = budget, [], []
        self.fail_with = self.read_fails_with = None

        @auditcore.reads("budget:{team}")
        def get_budget(team: str = "ops") -> float:
            if self.read_fails_with:
                raise self.read_fails_with
            return self.budget

        defaults = {"relies_on": {"budget": "budget:{team}"}, "policy": affordable, "key": "{invoice}"}

        @auditcore.writes("invoice:{invoice}", cost="amount", **defaults | options)
        def pay(invoice: str, amount: float, team: str = "ops") -> str:
            self.paid.append((invoice, amount))
            self.ids.append(auditcore.current_action().id)
            self.budget -= amount
            if self.fail_with:
                raise self.fail_with
            return f"receipt {len(self.ids)}"

        self.get_budget, self.pay = get_budget, pay

    def refund(self, action, result):
        self.paid.remove((action.arguments["invoice"], action.arguments["amount"]))
        self.budget += action.arguments["amount"]

    def read_and_pay(self, invoice="A", amount=100):
        with auditcore.capture("test"):
            self.get_budget()
            return self.pay(invoice, amount)


class Chat:
    """Drives the adapter kit as a framework would."""

    def __init__(self, run):
        self.run = run

    def decide(self, *calls):
        requests = [adapter.ToolRequest(call_id, tool.__name__, args) for call_id, tool, args in calls]
        self.run.begin("decision", "model").finish(calls=requests)

    def dispatch(self, call_id, tool, args):
        step = self.run.begin("tool_call", tool.__name__, args, call_id=call_id)
        try:
            with step.active():
                return tool(**args)
        except auditcore.Refusal as refusal:
            return refusal
        finally:
            step.finish()

    def turn(self, tool, call_id="call_0", **args):
        self.decide((call_id, tool, args))
        return self.dispatch(call_id, tool, args)


@contextmanager
def chat(conversation="thread", **options):
    run = adapter.open_run("agent", conversation=conversation, **options)
    try:
        yield Chat(run)
    finally:
        run.end()


def tool_calls(name=None):
    """Every recorded tool call, oldest first."""
    return [step for run in auditcore.runs() for step in run.tool_calls if name in (None, step.name)]


def statuses(name="pay"):
    return [step.status for step in tool_calls(name)]
