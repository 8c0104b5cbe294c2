"""An OpenAI Agents SDK agent whose payment waits for a person, and goes stale while it waits.

It runs offline, with a scripted model. Afterwards, try `auditcore show`.
"""

import asyncio
import uuid

from agents import Agent, Runner, RunState, function_tool, set_tracing_disabled
from agents.testing import ScriptedModel, assistant_message, function_call

import auditcore
from auditcore_openai_agents import apply_reviews, instrument, playback

set_tracing_disabled(True)
budgets = {"ops": 5000.0}


def affordable(state, action):
    return action.arguments["amount"] <= state["budget"], f"the budget is {state['budget']}"


@function_tool
@auditcore.reads("budget:{team}")
def get_budget(team: str) -> float:
    """What the team may still spend."""
    return budgets[team]


@function_tool
@auditcore.writes(
    "invoice:{invoice}",
    relies_on={"budget": "budget:{team}"},
    policy=affordable,
    key="{invoice}",
    review=lambda action: action.arguments["amount"] > 1000,
)
def pay(team: str, invoice: str, amount: float) -> str:
    """Pay an invoice."""
    budgets[team] -= amount
    return f"paid {invoice}"


invoice = f"INV-{uuid.uuid4().hex[:6]}"  # A key is used once for good, so each run of this file has its own.
model = ScriptedModel(
    [
        [function_call("get_budget", {"team": "ops"}, call_id="1")],
        [function_call("pay", {"team": "ops", "invoice": invoice, "amount": 4200}, call_id="2")],
        [assistant_message("The budget no longer covers it, so I did not pay.")],
    ]
)
agent = instrument(Agent("payer", instructions="You pay invoices.", model=model, tools=[get_budget, pay]))


async def main():
    print("Lint findings:", len(auditcore.analyze_plan(agent).findings))

    saved = (await Runner.run(agent, f"Pay {invoice}")).to_state().to_string()

    # Later, and perhaps in another process.
    state = await RunState.from_string(agent, saved)
    (review,) = apply_reviews(state)
    print("Waiting:", review.reason)
    budgets["ops"] = 300.0
    auditcore.approve(review.id, by="finance")
    apply_reviews(state)
    result = await Runner.run(agent, state)

    played = playback(agent, review.run)
    print("The gate:", played.trace.tool_calls[-1].error)
    print("It answered:", result.final_output)
    print("Playback matches:", played.matches)


if __name__ == "__main__":
    asyncio.run(main())
