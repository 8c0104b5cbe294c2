"""A store of any number of runs over 30 days: a few are recorded through the gate, and the rest copy them."""

import copy
import random
import sqlite3
import time
from contextlib import closing
from types import SimpleNamespace
from unittest.mock import patch

import psycopg

import auditcore
from auditcore._log.events import Draft, Kind, Link, sign
from auditcore._log.opening import current_log
from auditcore._log.seals import seal_events
from auditcore._log.stores import tables
from auditcore.adapter import ToolRequest
from support.ruled_shop import TOOLS, Chat, Shop

RULES = (
    "name: small, tools: refund, require: args.amount <= 100",
    "name: ask, tools: refund, when: args.amount == 70, review: true",
    "name: trial, tools: refund, require: args.amount != 60, shadow: true",
    "name: no strangers, tools: send, require: args.to != 'stranger'",
)
SHARES = {"paid": 700, "refused": 120, "shadow": 60, "repeated": 60, "rejected": 55, "expired": 3, "died": 2}
"""In a thousand runs."""
COUNTS = {"stranger": 60, "regular": 60, "waiting": 60, "doubt": 10}
"""As many in a store of any size, so that pages are equally full."""
_AMOUNTS = {"refused": 500, "shadow": 60, "rejected": 70, "expired": 70, "waiting": 70}
_DAYS = 29


def _turn(self, *calls, model="gpt-4o"):
    requests = [ToolRequest(f"call-{next(self._ids)}", *call) for call in calls]
    self.run.begin("decision").finish(calls=requests, model=model, tokens_in=900, tokens_out=40)
    return [self._call(request) for request in requests]


def _record(shop, sort, order):
    shop.orders[order] = {"status": "delivered", "total": 100}
    with patch.object(Chat, "turn", _turn), shop.chat(f"chat-{sort}", subject="first") as chat:
        chat.run.message(f"Please refund order {order}.")
        chat.ask("get_order", order=order)
        for _ in range(1 + (sort == "repeated")):
            chat.ask("refund", order=order, amount=_AMOUNTS.get(sort, 10))
        if sort == "stranger":
            chat.ask("send", to="stranger")
    if sort == "rejected":
        auditcore.reject(chat.refusal.review_id, by="Dana")
    left_out = {"died": Kind.RUN_ENDED, "doubt": Kind.COMMITTED}.get(sort)
    auditcore.runs(last=1)  # All is stored.
    return [event for event in current_log().events(run=chat.run.run_id) if event.kind != left_out]


def _copied(events, sort, chance, signer, clock):
    ids = {name: chance.randbytes(size).hex() for name, size in (("run", 16), ("action", 16), ("review", 8))}
    subject = "regular" if sort == "regular" else f"customer-{chance.randrange(10**6)}"
    link = Link()
    for event in events:
        content, envelope = copy.copy(event.content), event.envelope
        if "labels" in content:
            content.update(labels={"subject": subject}, conversation=f"chat-{ids['run']}")
        if content.get("tokens_in"):
            content.update(tokens_in=chance.randrange(500, 5000), tokens_out=chance.randrange(10, 200))
        if event.kind == Kind.REVIEW and sort == "expired":
            content["expires_at"] = clock.ns / 1e9
        named = [envelope.get(name) and ids[name] for name in ("action", "review")]
        draft = Draft(Kind(event.kind), ids["run"], content, event.step, *named, envelope.get("keys", ()))
        clock.ns += 10**6
        yield (made := sign(draft, signer, link))
        link = Link(made.row.run_seq, made.hash)


def build(path, runs):
    """Only the runs that a page verifies are signed: the latest, and those with a review or a doubt."""
    auditcore.configure(store=str(path))
    shop, chance = Shop(*RULES, tools=TOOLS + '    key: "{order}"\n'), random.Random(runs)
    now = time.time_ns()
    clock = SimpleNamespace(ns=now - int(_DAYS * 86400e9))
    with patch("time.time_ns", lambda: clock.ns):
        recorded = {sort: _record(shop, sort, 10 + n) for n, sort in enumerate({**SHARES, **COUNTS})}
    sorts = chance.choices(list(SHARES), list(SHARES.values()), k=runs - len(recorded) - sum(COUNTS.values()))
    for sort, count in COUNTS.items():
        for _ in range(count):
            sorts.insert(chance.randrange(len(sorts)), sort)
    log = current_log()
    signer = log.identity.signer
    unsigned = SimpleNamespace(id=signer.id, sign=lambda message: bytes(64))
    with closing(sqlite3.connect(path)) as session, session, patch("time.time_ns", lambda: clock.ns):
        session.execute("PRAGMA cache_size = -1000000")
        seq = log.store.size()
        for place, sort in enumerate(sorts):
            clock.ns = now - int((1 - place / len(sorts)) * _DAYS * 86400e9)
            verified = place > len(sorts) - 200 or sort in ("rejected", "expired", "waiting", "doubt")
            events = list(_copied(recorded[sort], sort, chance, signer if verified else unsigned, clock))
            for event in events:
                event.row = event.row._replace(seq=(seq := seq + 1))
            tables.insert(session, events)
    _seal(log)


def copy_to_postgres(path, url):
    auditcore.configure(store=url)
    current_log().store.size()  # This makes the schema.
    with closing(sqlite3.connect(path)) as source, psycopg.connect(url, autocommit=True) as target:
        for table in ("events", "terms", "unfinished"):
            with target.cursor().copy(f"COPY auditcore.{table} FROM STDIN") as copying:
                for row in source.execute(f"SELECT * FROM {table}"):
                    copying.write_row(row)
        sequence = "pg_get_serial_sequence('auditcore.events', 'seq')"
        target.execute(f"SELECT setval({sequence}, max(seq)) FROM auditcore.events")
        target.execute("VACUUM ANALYZE")
    _seal(current_log())


def _seal(log):
    seal_events(log.store, log.identity.signer, log.identity.trust)
    log.store.close()
