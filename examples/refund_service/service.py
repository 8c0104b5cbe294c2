"""One worker. Start as many as you like on the same store. It has no login: put yours in front of it."""

import asyncio
import os
from contextlib import asynccontextmanager

import agent
from fastapi import Body, FastAPI, HTTPException, Request

import auditcore


def open_checkpointer():
    """LangGraph keeps its own copy of each chat, beside the log."""
    if (store := os.environ.get("AUDITCORE_STORE", "")).startswith("postgres"):
        from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver

        return AsyncPostgresSaver.from_conn_string(store)
    from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver

    return AsyncSqliteSaver.from_conn_string("chats.db")


def tell_a_person(review):
    print(f"  [to the approvers] {review.tool} {review.arguments} waits as review {review.id}", flush=True)


@asynccontextmanager
async def lifespan(app):
    auditcore.configure(on_review=tell_a_person)
    async with open_checkpointer() as checkpointer:
        await checkpointer.setup()
        app.state.checkpointer, app.state.agent = checkpointer, agent.build(checkpointer)
        yield


app = FastAPI(lifespan=lifespan)


@app.post("/chats/{tenant}/{customer}")
async def chat(tenant: str, customer: str, request: Request, text: str = Body(embed=True)):
    config = agent.config_for(tenant, customer)
    turn = asyncio.create_task(app.state.agent.ainvoke({"messages": [("user", text)]}, config))
    hung_up = asyncio.create_task(request.receive())
    done, pending = await asyncio.wait([turn, hung_up], return_when=asyncio.FIRST_COMPLETED)
    for task in pending:
        task.cancel()
    return {"answer": turn.result()["messages"][-1].text} if turn in done else None


@app.delete("/chats/{tenant}/{customer}")
async def forget(tenant: str, customer: str):
    """`auditcore erase` reaches only the log."""
    await app.state.checkpointer.adelete_thread(
        agent.config_for(tenant, customer)["configurable"]["thread_id"]
    )


@app.post("/reviews/{review_id}/execute")
async def execute(review_id: str):
    """Anyone may ask: it runs only if an approver's key has signed, and then only once."""
    try:
        labels = (await asyncio.to_thread(auditcore.review, review_id)).labels
        config = agent.config_for(labels.get("tenant"), labels.get("subject"))
        return {"answer": await auditcore.aexecute(review_id, injected={"config": config})}
    except auditcore.Refusal as refusal:
        raise HTTPException(409, str(refusal)) from refusal
    except auditcore.InputError as error:
        raise HTTPException(404, "there is no such review to execute") from error


@app.post("/webhooks/refund-failed")
def refund_failed(key: str = Body(), cause: str = Body()):
    """The idempotency key is the action's id. Correcting its outcome frees the order for a new refund."""
    return {"state": auditcore.resolve(key, "not_happened", by="payment provider", reason=cause)}
