"""A CrewAI crew that pays an invoice once, although its task restarts, and is stopped when the budget drops.

It runs offline: a scripted model stands in for `LLM("openai/gpt-4o-mini")`.
"""

import json
import os
import uuid

os.environ.update(
    CREWAI_DISABLE_TELEMETRY="true", CREWAI_DISABLE_VERSION_CHECK="true", CREWAI_TRACING_ENABLED="false"
)

from crewai import Agent, BaseLLM, Crew, Task
from crewai.tools import tool

import auditcore
from auditcore_crewai import instrument, playback

budgets = {"ops": 5000.0}
payments = []


def affordable(state, action):
    return action.arguments["amount"] <= state["budget"], f"the budget is {state['budget']}"


@tool
@auditcore.reads("budget:{team}")
def get_budget(team: str) -> float:
    """What the team may still spend."""
    return budgets[team]


@tool
@auditcore.writes(
    "invoice:{invoice}", relies_on={"budget": "budget:{team}"}, policy=affordable, key="{invoice}"
)
def pay(team: str, invoice: str, amount: float) -> str:
    """Pay an invoice."""
    budgets[team] -= amount
    payments.append(invoice)
    return f"paid {invoice}"


class ScriptedModel(BaseLLM):
    turns: list

    def call(self, messages, **_):
        turn = self.turns.pop(0)
        return turn(messages) if callable(turn) else turn

    def supports_function_calling(self):
        return True

    def get_input_tokens_count(self, *_, **__):
        return 0


def ask(name, **arguments):
    return [
        {"id": "call", "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
    ]


def provider_fails(_):
    raise ConnectionError("the provider is down")


def repeat_the_result(messages):
    return messages[-1]["content"]


def build(turns=()):
    model = ScriptedModel(model="scripted", turns=list(turns))
    payer = Agent(role="Payer", goal="Pay invoices", backstory="Careful.", llm=model, tools=[get_budget, pay])
    task = Task(name="settle", description="Pay {invoice} for ops.", expected_output="A receipt", agent=payer)
    return instrument(Crew(name="payables", agents=[payer], tasks=[task]))


def show(invoice, turns):
    answer = build(turns).kickoff(inputs={"invoice": invoice})
    run = next(run for run in auditcore.runs() if run.input == {"invoice": invoice})
    print("  calls: ", ", ".join(f"{step.name} {step.status}" for step in run.tool_calls))
    print("  answer:", answer.raw)
    return run


crew = build()


def main():
    print("Lint:", auditcore.analyze_plan(crew).status)
    # Keys last as long as the store does, so each run of this example has its own invoices.
    first, second = (f"INV-{uuid.uuid4().hex[:6]}" for _ in range(2))
    read = ask("get_budget", team="ops")

    print("The provider fails after the payment, and CrewAI starts the task again:")
    payment = ask("pay", team="ops", invoice=first, amount=4200)
    show(first, [read, payment, provider_fails, read, payment, repeat_the_result])

    def decide_while_someone_else_spends(_):
        budgets["ops"] = 100.0
        return ask("pay", team="ops", invoice=second, amount=500)

    print("The budget drops between the read and the payment:")
    incident = show(second, [read, decide_while_someone_else_spends, repeat_the_result])

    print("Playback of that run matches:", playback(crew, incident).matches)
    print("Payments made:", len(payments))


if __name__ == "__main__":
    main()
