"""The two functions of the quick start, over a bank in memory."""

import auditcore
from support.scripts import call


def affordable(state, action):
    return action.arguments["amount"] <= state["budget"], f"the budget is {state['budget']}"


class Bank:
    """`options` replace those of `writes`."""

    def __init__(self, **options):
        self.budget = 5000.0
        self.payments = []
        self.reads = 0
        options = {
            "relies_on": {"budget": "budget:{team}"},
            "policy": affordable,
            "key": "{invoice}",
            **options,
        }

        @auditcore.reads("budget:{team}")
        def get_budget(team: str) -> float:
            """What the team may still spend."""
            self.reads += 1
            return self.budget

        @auditcore.writes("invoice:{invoice}", **options)
        def pay(team: str, invoice: str, amount: float) -> str:
            """Pay an invoice."""
            self.payments.append((invoice, amount))
            return f"paid {invoice}"

        self.get_budget, self.pay = get_budget, pay
        self.functions = [get_budget, pay]

    def drops_to(self, budget):
        return lambda: setattr(self, "budget", float(budget))


def read_budget(team="ops"):
    return call("get_budget", team=team)


def payment(invoice="INV-1", amount=4200, team="ops"):
    return call("pay", team=team, invoice=invoice, amount=amount)
