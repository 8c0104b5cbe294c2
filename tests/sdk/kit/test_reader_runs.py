"""Searching runs, and the overview's figures, each of which leads to exactly its runs."""

import random
import time
from datetime import UTC, datetime
from decimal import Decimal
from itertools import count
from zoneinfo import ZoneInfo

import pytest

import auditcore
from auditcore._log.stores import run_queries
from auditcore.adapter import Reader
from support.ruled_shop import TOOLS, Shop

RULES = (
    "name: small, tools: refund, require: args.amount <= 100",
    "name: ask, tools: refund, when: args.amount == 70, review: true",
    "name: trial, tools: refund, require: args.amount != 60, shadow: true",
    "name: no strangers, tools: send, require: args.to != 'stranger'",
)
_orders = count(10)


def refund(shop, chat, amount):
    shop.orders[order := next(_orders)] = {"total": 100}
    chat.ask("get_order", order=order)
    chat.ask("refund", order=order, amount=amount)
    return order


def served(shop, *amounts, **labels):
    with shop.chat(f"chat-{next(_orders)}", **labels) as chat:
        for amount in amounts:
            refund(shop, chat, amount)
    return chat.run.run_id


def found(reader, limit=2, **where):
    ids, after = [], None
    while True:
        page = reader.runs(**where, after=after, limit=limit)
        ids += [run.id for run in page.items]
        if not (after := page.next):
            return ids


def figures(overview):
    rows = [period.outcomes for period in (overview.total, *overview.periods)]
    return [f for row in (*rows, *overview.tools.values(), *overview.rules.values()) for f in row.values()]


def calls(row):
    return {outcome: figure.calls for outcome, figure in row.items() if figure.calls}


@pytest.fixture
def shop(store):
    return Shop(*RULES, tools=TOOLS + '    key: "{order}"\n')


@pytest.fixture
def reader():
    yield (opened := Reader())
    opened.close()


@pytest.fixture
def clock(monkeypatch):
    """Sets the time with which events are signed."""

    def set_to(text):
        at = datetime.fromisoformat(text).timestamp()
        monkeypatch.setattr(time, "time_ns", lambda: int(at * 1e9))

    return set_to


def test_an_outcome_ties_the_tool_and_the_rule_to_one_call(shop, reader):
    plain, large, held, tried = (served(shop, amount, subject="ann") for amount in (10, 500, 70, 60))
    with shop.chat(subject="bo") as chat:
        order = refund(shop, chat, 10)
        chat.ask("refund", order=order, amount=10)
        chat.ask("send", to="stranger")
    mixed = chat.run.run_id

    assert found(reader) == [mixed, tried, held, large, plain]
    assert found(reader, labels={"subject": "bo"}) == [mixed]
    assert found(reader, outcome="refused") == [mixed, large]
    assert found(reader, outcome="refused", tool="refund") == [large]
    assert found(reader, status="blocked", tool="refund") == [mixed, large]
    assert found(reader, outcome="held", rule="ask") == found(reader, rule="ask") == [held]
    assert found(reader, outcome="shadow") == [tried]
    assert found(reader, outcome="deduplicated") == [mixed]
    assert found(reader, outcome="ran", labels={"subject": "ann"}) == [tried, plain]
    assert [run.id for run in auditcore.runs(rule="small")] == [large]

    summary = reader.runs(limit=1).items[0]
    assert (summary.tools, summary.status) == (["get_order", "refund", "send"], "ok")
    assert summary.outcomes == {"ran": 1, "deduplicated": 1, "refused": 1}

    overview = reader.overview()
    assert calls(overview.total.outcomes) == {
        "ran": 3,
        "refused": 2,
        "held": 1,
        "deduplicated": 1,
        "shadow": 1,
    }
    assert calls(overview.tools["send"]) == {"refused": 1}
    assert {name: calls(row) for name, row in overview.rules.items()} == {
        "trial": {"ran": 1, "shadow": 1},
        "ask": {"held": 1},
        "no strangers": {"refused": 1},
        "small": {"refused": 1},
    }


def test_the_command_filters_by_rule(cli):
    shop = Shop(*RULES)
    _, large = served(shop, 10), served(shop, 500)
    assert [run["id"] for run in cli("runs", "--rule", "small", "--format", "json").json["runs"]] == [large]
    mistyped = cli("check", "--rule", "auditcore.yaml")
    assert (mistyped.code, "write --rules auditcore.yaml" in mistyped.err) == (2, True)


@pytest.mark.parametrize("rare", [0, 1000], ids=["probing runs", "following terms"])
def test_figures_kept_up_to_date_equal_a_fresh_count_and_their_searches(shop, reader, cli, monkeypatch, rare):
    """Runs overlap, so their events are not in the order of their starts."""
    monkeypatch.setattr(run_queries, "_RARE", rare)
    monkeypatch.setattr(run_queries, "_FIRST_PAGE", 1)
    chance, chats, started = random.Random(rare), [], []
    for _ in range(16):
        if len(chats) < 4:
            chats.append(shop.chat(f"chat-{next(_orders)}", subject=chance.choice(["ann", "bo"])))
            refund(shop, chats[-1], 10)
            started.append(chats[-1].run.run_id)
        refund(shop, chat := chance.choice(chats), chance.choice([10, 500, 500, 70, 60]))
        if chance.random() < 0.3:
            chats.remove(chat)
            chat.run.end()
        reader.overview()
    for chat in chats:
        chat.run.end()

    def check():
        overview, fresh = reader.overview("1h"), Reader()
        assert overview == fresh.overview("1h")
        fresh.close()
        for figure in figures(overview):
            ids = found(reader, 4, **figure.filter)
            assert len(ids) == figure.runs
            assert ids == [run for run in reversed(started) if run in ids]
        return overview.total

    before = check()
    assert before.runs == len(started)
    assert cli("erase", "--subject", "ann", "--apply").code in (0, 1)
    after = check()
    assert 0 < after.outcomes["refused"].calls < before.outcomes["refused"].calls
    assert after.outcomes["ran"].calls == before.outcomes["ran"].calls


def test_days_are_those_of_the_zone_and_a_run_counts_where_it_began(clock, reader):
    shop, zone = Shop(*RULES), ZoneInfo("Europe/Berlin")
    clock("2026-03-28T23:59:59+01:00")
    with shop.chat() as late:
        late.ask("get_order", order=1)
        auditcore.runs()  # Its start is stored.
        clock("2026-03-29T00:00:00+01:00")
        late.ask("refund", order=1, amount=500)
    short_day = served(shop, 10)
    clock("2026-03-30T00:00:00+02:00")
    served(shop, 10)

    recent = reader.overview("2026-03-30T01:00+02:00", "2026-03-30T02:00+02:00", zone=zone)
    days = reader.overview("2026-03-28T12:00Z", "2026-03-30T12:00Z", zone=zone).periods
    assert [(day.until - day.since) / 3600 for day in days] == [24, 23, 24]
    assert [calls(day.outcomes) for day in days] == [{"refused": 1}, {"ran": 1}, {"ran": 1}]
    assert recent.periods == days[2:]
    assert found(reader, **days[0].outcomes["refused"].filter) == [late.run.run_id]
    assert found(reader, **days[1].filter) == [short_day]

    nepal = reader.overview(
        "2026-03-28T22:30Z", "2026-03-28T23:30Z", by="hour", zone=ZoneInfo("Asia/Kathmandu")
    )
    assert [(hour.filter["since"], hour.runs) for hour in nepal.periods] == [
        ("2026-03-28T22:15:00Z", 2),
        ("2026-03-28T23:15:00Z", 0),
    ]


def test_cost_adds_what_has_a_price_and_counts_what_has_none(reader):
    with Shop().chat() as chat:
        chat.run.begin("decision").finish(model="gpt-4o", tokens_in=1000, tokens_out=100)
        chat.run.begin("decision").finish(model="ours", cost_usd=0.25)
    priced = reader.runs().items[0].cost_usd
    with Shop().chat() as chat:
        chat.run.begin("decision").finish(model="ours", tokens_in=5, tokens_out=5)
    total = reader.overview().total
    assert priced > 0.25
    assert (total.cost_usd, total.unpriced_turns) == (pytest.approx(priced), 1)


def test_a_store_that_does_not_exist_yet_is_empty_and_is_not_made(reader, tmp_path):
    revision = reader.revision()
    assert (reader.runs().items, reader.reviews().total, reader.attention().actions) == ([], 0, [])
    assert (reader.overview().total.runs, reader.status().alerts) == (0, [])
    assert not (tmp_path / ".auditcore").exists()
    run = served(Shop(), 10)
    assert found(reader) == [run]
    assert revision != reader.revision() == reader.revision()


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda reader: reader.runs(outcome="refuse"), "unknown outcome 'refuse'; did you mean 'refused'"),
        (lambda reader: reader.runs(limit=0), "from 1 to 500"),
        (lambda reader: reader.runs(after="f00"), "there is no run 'f00'"),
        (lambda reader: reader.overview("2y", by="hour"), "more than 1,000 hours"),
        (lambda reader: reader.overview("1h", "2h"), "later than"),
        (lambda reader: reader.overview(-1e18), "outside the calendar"),
        (lambda reader: reader.overview(datetime.now(UTC), by="week"), "by hour or by day"),
        (lambda reader: Reader("nowhere.db"), "nowhere.db"),
    ],
)
def test_bad_questions(reader, ask, message):
    with pytest.raises(auditcore.InputError, match=message):
        ask(reader)


def test_each_figure_adds_up_the_cost_of_its_calls():
    @auditcore.writes(
        "payee:{payee}", cost="amount", review=lambda action: action.arguments["payee"] == "new"
    )
    def wire(payee, amount):
        return "sent"

    reader = Reader()
    for amount in (0.1, Decimal("0.20"), 3, float("inf")):
        wire("known", amount)
        reader.overview()
    with pytest.raises(auditcore.ReviewRequired):
        wire("new", 500)
    figures = reader.overview().tools["wire"]
    assert [figures[outcome].cost for outcome in ("ran", "held", "refused")] == [3.3, 500, 0]
