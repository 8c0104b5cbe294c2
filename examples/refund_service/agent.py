"""The agent: two tools, one policy, and a scripted model in place of a real one."""

import os
import re
from uuid import uuid4

import httpx
from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import tool

import auditcore
from auditcore_langgraph import instrument

payments = httpx.AsyncClient(base_url=os.environ["PAYMENTS_URL"], trust_env=False, timeout=60)


@tool
@auditcore.reads("order:{labels.tenant}/{order}")
async def get_order(order: str, config: RunnableConfig) -> dict:
    """What was paid for one of this customer's orders, and what has been refunded."""
    asker = config["configurable"]
    response = await payments.get(f"/orders/{asker['tenant']}/{int(order)}")
    if response.status_code == 404 or response.raise_for_status().json()["customer"] != asker["customer"]:
        return {"paid": 0, "refunded": 0}
    return response.json()


def refundable(state, action):
    left = state["order"]["paid"] - state["order"]["refunded"]
    return 0 < action.arguments["amount"] <= left, f"{left} can be refunded"


async def find_refund(action):
    """After a crash or a cancellation, the provider knows whether the money moved."""
    response = await payments.get(f"/refunds/{action.id}")
    if response.status_code == 404:
        return auditcore.Outcome(happened=False)
    found = response.raise_for_status().json()
    return auditcore.Outcome(found["state"] == "sent", f"Refund {found['id']} is on its way.")


@tool
@auditcore.writes(
    "order:{labels.tenant}/{order}",
    relies_on={"order": "order:{labels.tenant}/{order}"},
    policy=refundable,
    key="{labels.tenant}/{order}",  # Each tenant has an order 1001.
    cost="amount",
    review=lambda action: action.arguments["amount"] > 100,
    lookup=find_refund,
)
async def refund(order: str, amount: int, config: RunnableConfig) -> str:
    """Send money back for an order, once."""
    response = await payments.post(
        "/refunds",
        json={"tenant": config["configurable"]["tenant"], "order": order, "amount": amount},
        headers={"Idempotency-Key": auditcore.current_action().id},
    )
    return f"Refund {response.raise_for_status().json()['id']} is on its way."


class ScriptedModel(BaseChatModel):
    """Told "refund 40 for order 1001", it reads the order, asks for the refund, and repeats the answer."""

    @property
    def _llm_type(self):
        return "scripted"

    def bind_tools(self, tools, **_):
        return self

    def _generate(self, messages, stop=None, run_manager=None, **_):
        said = next(message.text for message in reversed(messages) if message.type == "human")
        wish, last = re.search(r"refund (\d+) for order (\d+)", said), messages[-1]
        if not wish:
            answer = AIMessage("Noted, thank you.")
        elif last.type == "human":
            answer = _calling("get_order", order=wish[2])
        elif last.name == "get_order":
            answer = _calling("refund", order=wish[2], amount=int(wish[1]))
        else:
            answer = AIMessage(last.text)
        return ChatResult(generations=[ChatGeneration(message=answer)])


def _calling(name, **arguments):
    return AIMessage("", tool_calls=[{"id": uuid4().hex, "name": name, "args": arguments}])


def config_for(tenant, customer):
    return {"configurable": {"thread_id": f"{tenant}/{customer}", "tenant": tenant, "customer": customer}}


def labels(config):
    return {"tenant": config["configurable"]["tenant"], "subject": config["configurable"]["customer"]}


def build(checkpointer):
    """With review="queue" the turn ends while a refund waits, so the customer can keep typing."""
    agent = create_agent(ScriptedModel(), [get_order, refund], checkpointer=checkpointer, name="refunds")
    return instrument(agent, labels=labels, review="queue", undeclared="block")
