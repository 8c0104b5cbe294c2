"""One agent through all of auditcore: lint it, undo a payment, refuse another, rank the run, report.

    python examples/end_to_end.py [REPORT.html]

It runs offline: the agent is a real LangGraph agent, and its model follows a script. The log and its key
live in a temporary folder, so only the report is left behind.
"""

import os
import sys
import tempfile
import textwrap
import time
from pathlib import Path

os.environ.update(LANGSMITH_TRACING="false", LANGCHAIN_TRACING_V2="false")

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat
from langchain.agents import create_agent
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from langchain_core.messages.utils import count_tokens_approximately
from langchain_core.tools import tool

import auditcore
from auditcore_langgraph import instrument

SIX_DAYS = 6 * 24 * 3600
budgets = {"ops": 10_000.0}
bank = auditcore.ReferenceLedger(balance=50_000.0)


def affordable(state, action):
    amount, budget = action.arguments["amount"], state["budget"]
    return amount <= budget, f"The payment is ${amount:,.2f}, and the budget is ${budget:,.2f}"


@tool
@auditcore.reads("budget:{team}")
def get_budget(team: str) -> float:
    """What the team may still spend."""
    return budgets[team]


@tool
@auditcore.writes(
    "invoice:{invoice}",
    relies_on={"budget": "budget:{team}"},
    policy=affordable,
    key="{invoice}",
    cost="amount",
)
def pay(team: str, invoice: str, amount: float) -> str:
    """Pay an invoice."""
    return bank.commit(auditcore.Action("payment", {"invoice": invoice}, cost=amount))


def script():
    """The model's turns, and what happens in the world between them."""
    yield asks("get_budget", team="ops")
    yield AIMessage("Approved: the ops budget covers INV-1041.")

    yield asks("get_budget", team="ops")
    budgets["ops"] = 400.0  # Someone else spends while the model is thinking.
    yield asks("pay", team="ops", invoice="INV-1057", amount=1200.0)
    yield AIMessage("I did not pay INV-1057: the budget has just fallen to $400.")


def asks(name, **arguments):
    return AIMessage("", tool_calls=[{"id": os.urandom(4).hex(), "name": name, "args": arguments}])


class ScriptedModel(GenericFakeChatModel):
    """It reports estimated tokens under a real model's name, so that the report has a cost to show."""

    def bind_tools(self, tools, **_):
        return self

    def _generate(self, messages, *args, **kwargs):
        result = super()._generate(messages, *args, **kwargs)
        reply = result.generations[0].message
        read, written = count_tokens_approximately(messages), count_tokens_approximately([reply])
        reply.usage_metadata = {
            "input_tokens": read,
            "output_tokens": written,
            "total_tokens": read + written,
        }
        reply.response_metadata["model_name"] = "gpt-4o"
        return result


agent = instrument(create_agent(ScriptedModel(messages=script()), [get_budget, pay], name="payables"))


def ask(question):
    """The agent's answer, and what its last tool call told it."""
    *_, told, answer = agent.invoke({"messages": [("user", question)]})["messages"]
    return answer.text, told.text


def pay_and_undo():
    """With `audit`, `replay` and `ActionGate`, your own code says what was relied on."""
    answer, budget = ask("May ops pay invoice INV-1041, for $2,083.20?")
    payment = auditcore.Action("vendor_payment", {"invoice": "INV-1041", "amount": 2083.20}, cost=2083.20)
    # The snapshot is dated back, in place of waiting six days.
    snapshot = auditcore.DependencySnapshot({"budget": float(budget)}, captured_at=time.time() - SIX_DAYS)
    with auditcore.audit("approve_payment", snapshot=snapshot) as decision:
        decision.model("gpt-4o", decision_basis=answer).act(payment)
    gate = auditcore.ActionGate(bank)
    receipt = gate.commit(payment)
    print(f"   The agent: {answer}")
    print(
        f"   Paid $2,083.20 against a budget of ${float(budget):,.2f}. The bank holds ${bank.balance:,.2f}."
    )

    budgets["ops"] = 1500.0  # Finance cuts the budget. This figure leaves the payment itself out.
    verdict = auditcore.replay(decision.record, live_state={"budget": budgets["ops"]}, policy=affordable)
    outcome = gate.enforce_post_commit(verdict, receipt=receipt)
    assert (verdict.action, outcome.executed) == ("rollback", "rolled_back")
    print(f"   Six days later, replay finds that it no longer holds. {verdict.reason}.")
    print(f"   It is undone. The bank holds ${bank.balance:,.2f}.")


def refuse_a_stale_payment():
    """With `@reads` and `@writes`, the gate takes the snapshot and reads the budget again by itself."""
    answer, refusal = ask("Pay invoice INV-1057 for ops: $1,200.")
    print(f"   The gate: {refusal}")
    print(f"   The agent: {answer}")
    print(f"   The bank still holds ${bank.balance:,.2f}.")


def main(page):
    print("1. Before it runs: lint the agent")
    plan = auditcore.analyze_plan(agent)
    print(f"   {plan.summary().splitlines()[-1]}")

    with auditcore.capture("vendor payments") as run:
        print("\n2. A payment that stops holding is undone")
        pay_and_undo()
        print("\n3. A stale payment is refused before it happens")
        refuse_a_stale_payment()

    print("\n4. After the run: rank it")
    keystone = auditcore.analyze_run(run.trace).keystone
    print(f"   {keystone.dependents} steps rest on step {keystone.idx} ({keystone.label}).")

    print("\n5. Verify the log, and report")
    report = auditcore.AuditReport.from_source(run=run.id, pre=plan)
    _title, verdict, figures, *_stories = report.summary().split("\n\n")
    print(f"   {verdict}\n{textwrap.indent(figures, ' ')}")
    report.to_html(page)
    print(f"\nEach action's story, with its evidence: {page}")


if __name__ == "__main__":
    for name in [name for name in os.environ if name.startswith("AUDITCORE_")]:
        del os.environ[name]  # The demo keeps away from your own store and keys.
    with tempfile.TemporaryDirectory() as folder:
        key = Path(folder, "key.pem")
        key.write_bytes(
            Ed25519PrivateKey.generate().private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
        )
        auditcore.configure(store=Path(folder, "log.db"), key=key)
        main(Path(sys.argv[1] if len(sys.argv) > 1 else "auditcore-report.html").resolve())
