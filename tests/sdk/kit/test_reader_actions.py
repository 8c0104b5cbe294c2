"""Reviews, what needs a person, and stores of the first release, as a host reads them."""

import json
import shutil
import sqlite3
import time
from contextlib import closing, suppress
from pathlib import Path

import pytest

import auditcore
from auditcore._log.index import term
from auditcore.adapter import Reader
from support.shop import Shop, chat

FORMAT_1 = Path(__file__).parents[2] / "formats" / "v1" / "log"


@pytest.fixture
def reader():
    with closing(Reader()) as opened:
        yield opened


def held(shop, invoice, conversation="thread", **options):
    with chat(conversation, **options) as agent:
        agent.run.message(f"Pay {invoice}.")
        agent.turn(shop.get_budget, f"read-{invoice}")
        refusal = agent.turn(shop.pay, f"pay-{invoice}", invoice=invoice, amount=10)
        agent.run.message("Is it done?")
    return refusal.review_id


def ids(page):
    return [item.id for item in page.items]


def test_reviews_come_in_pages_that_survive_decisions_and_expiry(store, reader, monkeypatch):
    lasting, brief = Shop(review=True), Shop(review=True, review_ttl=60)
    a, b, c, d = held(lasting, "A"), held(lasting, "B"), held(brief, "C"), held(lasting, "D")
    first = reader.reviews(limit=2)
    assert (ids(first), first.total) == ([a, b], 4)

    auditcore.reject(b, by="Dana")
    auditcore.approve(a, by="Dana")
    assert ids(reader.reviews(after=first.next)) == [c, d]

    later = time.time() + 61
    monkeypatch.setattr(time, "time", lambda: later)
    page = reader.reviews()
    assert ([review.state for review in page.items], page.total) == (["approved", "pending"], 2)
    closed = reader.reviews(closed=True, limit=1)
    assert [*ids(closed), *ids(reader.reviews(closed=True, after=closed.next))] == [c, b]


def test_a_conversation_ends_at_the_held_call_and_stays_within_its_tenant(reader):
    shop = Shop(review=True)
    held(shop, "A", labels={"tenant": "north"})
    held(shop, "B", labels={"tenant": "south"})
    review = held(shop, "C", labels={"tenant": "north"})
    held(shop, "D", labels={"tenant": "north"})
    steps = reader.conversation(review)
    assert [step.result for step in steps if step.kind == "message"] == ["Pay A.", "Is it done?", "Pay C."]
    assert steps[-1].guard.review.id == review
    assert reader.conversation(review, limit=2) == steps[-2:]


def test_what_needs_a_person_until_they_settle_it(store, reader):
    def broken(action, result):
        raise ConnectionError("the bank is closed")

    doubtful, stuck, manual = Shop(), Shop(undo=broken), Shop()
    doubtful.fail_with = TimeoutError("no answer")
    with suppress(TimeoutError):
        doubtful.read_and_pay("A")
    for shop, invoice in ((stuck, "B"), (manual, "C")):
        shop.read_and_pay(invoice)
        with suppress(auditcore.AuditError, ConnectionError):
            auditcore.undo(shop.ids[0], by="Dana")
    auditcore.pause(tool="pay", by="Dana", reason="incident")

    attention = reader.attention()
    assert [(action.needs, action.call.arguments["invoice"]) for action in attention.actions] == [
        ("in_doubt", "A"),
        ("failed_undo", "B"),
        ("reversal", "C"),
    ]
    assert [pause.name for pause in attention.pauses] == ["pay"]
    assert reader.action(stuck.ids[0]) == attention.actions[1]
    assert reader.overview().total.runs == len(reader.runs().items) == 3

    for action, finding in zip(attention.actions, ("happened", "undone", "undone"), strict=True):
        auditcore.resolve(action.id, finding, by="Dana")
    assert reader.attention().actions == []
    assert reader.action(stuck.ids[0]).call.state == "undone"


def test_a_call_that_is_approved_counts_as_held_and_as_run(reader):
    shop = Shop(review=True)
    auditcore.approve(review := held(shop, "A"), by="Dana")
    reader.overview()
    auditcore.execute(review)
    figures = reader.overview().tools["pay"]
    assert {name: figure.calls for name, figure in figures.items() if figure.calls} == {"held": 1, "ran": 1}
    assert len(reader.runs(**figures["ran"].filter).items) == 1


def test_a_spoilt_run_hides_no_other(reader):
    for invoice in "AB":
        Shop().read_and_pay(invoice)
    good, spoilt = (run.id for run in auditcore.runs())
    with closing(sqlite3.connect(".auditcore/log.db")) as store, store:
        store.execute("UPDATE events SET content = ? WHERE run = ? AND kind = 'intent'", [b"[", spoilt])
    first, second = reader.runs().items
    assert (first.id, first.status, second.id, second.status) == (spoilt, "incomplete", good, "ok")
    assert "not a JSON object" in first.notes[0]
    total = reader.overview().total
    assert (total.runs, total.outcomes["ran"].calls) == (2, 1)


def test_an_action_that_is_running_needs_nobody(reader):
    @auditcore.writes("door")
    def lock():
        return reader.attention().actions, reader.action(auditcore.current_action().id).needs

    assert lock() == ([], None)


def test_a_bundle_verifies(store, reader, cli):
    Shop().read_and_pay()
    Path("run.zip").write_bytes(reader.bundle(reader.runs().items[0].id[:8]))
    assert cli("verify", "run.zip").code == 0


@pytest.mark.parametrize("upgraded", [False, True])
def test_figures_of_a_store_of_format_1_lead_to_their_runs(upgraded):
    shutil.copytree(FORMAT_1, "old")
    with closing(sqlite3.connect("old/log.db")) as old, old:  # One call becomes what shadow mode stored.
        seq, content = old.execute("SELECT seq, content FROM events WHERE kind = 'intent'").fetchone()
        shadowed = json.dumps(json.loads(content) | {"shadow": True, "decision": "blocked"}).encode()
        old.execute("UPDATE events SET content = ? WHERE seq = ?", [shadowed, seq])
        old.execute("INSERT INTO terms VALUES (?, ?)", [term("status", "blocked"), seq])
    auditcore.configure(store="old/log.db", secret="old/secret")
    if upgraded:
        Shop(budget=1, shadow=True).read_and_pay("new")
    with closing(Reader()) as reader:
        runs = reader.runs().items
        overview = reader.overview(runs[-1].started_at, runs[0].started_at + 1)
        assert overview.total.runs == len(runs)
        assert overview.total.outcomes["shadow"].runs == 1 + upgraded
        for row in (overview.total.outcomes, *overview.tools.values()):
            for figure in row.values():
                assert len(reader.runs(**figure.filter).items) == figure.runs
