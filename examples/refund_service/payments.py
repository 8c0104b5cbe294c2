"""Stands in for a payment provider: it honours idempotency keys, and a refund can fail days later."""

import httpx
from fastapi import FastAPI, Header, HTTPException, Request
from pydantic import BaseModel

app = FastAPI()

ORDERS = {
    ("north", "1001"): {"customer": "c-1", "paid": 40},
    ("south", "1001"): {"customer": "c-2", "paid": 25},
    ("north", "1002"): {"customer": "c-1", "paid": 900},
    ("south", "1003"): {"customer": "c-2", "paid": 60},
}
NEVER_ANSWERED = ("south", "1003")
refunds: dict[str, dict] = {}


class Refund(BaseModel):
    tenant: str
    order: str
    amount: int


@app.get("/orders/{tenant}/{order}")
async def read_order(tenant: str, order: str):
    if (tenant, order) not in ORDERS:
        raise HTTPException(404, "no such order")
    own = (r for r in refunds.values() if (r["tenant"], r["order"], r["state"]) == (tenant, order, "sent"))
    return {**ORDERS[tenant, order], "refunded": sum(refund["amount"] for refund in own)}


@app.post("/refunds")
async def make_refund(refund: Refund, request: Request, idempotency_key: str = Header()):
    made = {"id": f"re_{len(refunds) + 1}", "state": "sent", "key": idempotency_key, **refund.model_dump()}
    made = refunds.setdefault(idempotency_key, made)
    if (refund.tenant, refund.order) == NEVER_ANSWERED:
        await request.receive()  # The money has moved, and the caller gives up before it hears so.
    return made


@app.get("/refunds")
async def list_refunds():
    return list(refunds.values())


@app.get("/refunds/{key}")
async def read_refund(key: str):
    if key not in refunds:
        raise HTTPException(404, "no such refund")
    return refunds[key]


@app.post("/refunds/{key}/bounce")
async def bounce(key: str, webhook: str):
    """The customer's bank sends the money back."""
    refunds[key]["state"] = "failed"
    async with httpx.AsyncClient(trust_env=False, timeout=60) as client:
        return (await client.post(webhook, json={"key": key, "cause": "account closed"})).json()
