import json
import re
from pathlib import Path
from types import SimpleNamespace

import pytest

import auditcore
from auditcore._inputs.documents import load_document
from auditcore.adapter import by_rules, open_run, rule_file
from support.ruled_shop import Chat
from support.rules import call, messages


def order(n, **fields):
    record = {"order_id": f"A{100 + n}", "customer": f"c{n}", "status": "delivered", "total": 40 + 9 * n}
    return record | {"country": "Norway", "items": [{"sku": f"S{n}{k}"} for k in "123"], **fields}


def refunding(n, refused="Error: not delivered", **fields):
    """The customer has two orders, and every fifth agent tries the one that is not delivered first."""
    good, other = order(n, **fields), order(n + 50, **{"customer": f"c{n}", **fields, "status": "pending"})
    skus = [item["sku"] for item in good["items"][: 1 + n % 2]]
    turns = ["Hello", call("verify", "ok", pin=n)]
    turns += [call("get_order", record, order_id=record["order_id"]) for record in (good, other)]
    if n % 5 == 0:
        turns.append(
            call("zap", refused, order_id=other["order_id"], amount=1, skus=[f"S{n + 50}1"], why=["x"])
        )
    done = good | {"status": "refunded"}
    amount = good["total"] - n % 3
    return [
        *turns,
        call("zap", done, order_id=good["order_id"], amount=amount, skus=skus, why=["x"] * len(skus)),
    ]


def save(conversations):
    Path("runs.jsonl").write_text(
        "".join(json.dumps({"messages": messages(*c)}) + "\n" for c in conversations)
    )


@pytest.fixture
def learn(cli):
    def run(conversations=None):
        if conversations is not None:
            save(conversations)
        finished = cli("learn", *(["runs.jsonl"] if conversations else []), "--force")
        assert finished.code == 0, finished.err
        return load_document("auditcore.yaml").data

    return run


def what(draft):
    return [{k: v for k, v in rule.items() if k not in ("name", "tools", "else")} for rule in draft["rules"]]


def enforce():
    file = Path("auditcore.yaml")
    file.write_text(file.read_text().replace("else: warn", "else: block").replace("    shadow: true\n", ""))
    return rule_file(file)


def live(**functions):
    file = enforce()
    return SimpleNamespace(file=file, tools={name: by_rules(name, file)(f) for name, f in functions.items()})


def test_it_finds_a_write_without_its_name_and_the_laws_but_no_coincidence(learn):
    draft = learn([refunding(n) for n in range(20)])
    assert [tool.pop("shadow") for tool in draft["tools"].values()] == [True, True]
    assert {rule["else"] for rule in draft["rules"]} == {"warn"}
    assert draft["tools"] == {
        "get_order": {"reads": "order:{order_id}"},
        "zap": {
            "writes": "order:{order_id}",
            "relies_on": {"order": "order:{order_id}"},
            "no_effect": 'type(result) == string && result.startsWith("Error")',
        },
    }
    assert what(draft) == [
        {"require": 'state.order.status == "delivered"'},
        {"require": "args.amount <= state.order.total"},
        {"require": "size(args.skus) == size(args.why)"},
        {"require": "args.skus.all(a, state.order.items.exists(x, x.sku == a))"},
        {"after": {"tool": "verify"}},
    ]
    assert '# key: "{order_id}"' in Path("auditcore.yaml").read_text()


def test_the_figures_beside_a_rule_are_those_of_check(learn, cli):
    learn([refunding(n) for n in range(20)])
    beside = re.findall(
        r"Of all (\d+) calls, (\d+) broke it.*\n  - name: (.*)", Path("auditcore.yaml").read_text()
    )
    checked = cli("check", "runs.jsonl", "--format", "json")
    assert checked.code == 0
    assert beside == [(str(r["applied"]), str(r["violations"]), r["name"]) for r in checked.json["rules"]]
    assert beside[0][:2] == ("24", "4")


@pytest.mark.parametrize(("breaches", "kept"), [(1, True), (2, False)])
def test_a_rule_must_hold_for_98_in_100(learn, breaches, kept):
    runs = [refunding(n) for n in range(50)]
    for run in runs[:breaches]:
        run[-1][1]["amount"] = 10_000
    assert ({"require": "args.amount <= state.order.total"} in what(learn(runs))) is kept


@pytest.mark.parametrize(
    "refused",
    ["Sorry, not yet", "That order is on its way", {"error": "no"}, {"success": False}, {"status": "error"}],
)
def test_each_way_to_refuse_becomes_no_effect(learn, refused):
    draft = learn([refunding(n, refused) for n in range(11)])
    assert what(draft)[0] == {"require": 'state.order.status == "delivered"'}
    answers = [refused, order(1)]
    shop = live(
        verify=lambda: "ok",
        get_order=lambda order_id: order(1),
        zap=lambda order_id, amount, skus, why: answers.pop(0),
    )
    with Chat(shop, open_run("live", rules=shop.file)) as chat:
        chat.turn(("verify", {}), ("get_order", {"order_id": "A101"}))
        for amount in (1, 2):
            chat.ask("zap", order_id="A101", amount=amount, skus=["S11"], why=["x"])
    [trace] = auditcore.runs()
    assert [step.guard.state for step in trace.steps if step.guard] == ["no_effect", "committed"]


def test_a_failed_call_of_a_tool_that_is_left_out_satisfies_no_rule(learn):
    runs = [refunding(n) for n in range(10)]
    runs[0].insert(1, call("verify", "Invalid PIN", pin=9))
    assert learn(runs)["tools"]["verify"] == {
        "no_effect": 'type(result) == string && result.startsWith("Invalid")'
    }


def test_a_timeout_stays_in_doubt(learn):
    draft = learn([refunding(n, "Error: timed out") for n in range(11)])
    assert "!result.matches" in draft["tools"]["zap"]["no_effect"]


def test_an_available_item_a_source_and_an_order_of_tools(learn):
    def swapping(n):
        variants = {f"V{n}0{k}": {"in_stock": k != 2, "price": k} for k in range(3)}
        return [
            f"Send it to u{n}@example.com",
            *(call("get_product", {"variants": variants}, product_id=f"P{n}{k}") for k in "12"),
            call("add_item", variant_id=f"V{n}01", to=f"u{n}@example.com"),
            call("close_ticket"),
        ]

    found = what(learn([swapping(n) for n in range(10)]))
    in_stock = "args.variant_id in x.variants && x.variants[args.variant_id].in_stock"
    assert {"require": f"seen.get_product.exists(x, {in_stock})"} in found
    assert {"sourced": "to"} in found
    assert {"after": {"tool": "add_item"}} in found
    assert {"not_after": {"tool": "close_ticket"}} in found


def test_a_record_that_is_only_mostly_read_is_not_relied_on(learn):
    runs = [refunding(n) for n in range(16)]
    del runs[1][2], runs[2][2]
    draft = learn(runs)
    assert "relies_on" not in draft["tools"]["zap"]
    same = "seen.get_order.filter(r, r.order_id == args.order_id)"
    assert what(draft)[0] == {"require": f'{same}.all(r, r.status == "delivered")'}


def test_a_list_of_ids_and_an_optional_argument(learn, cli):
    def shipping(n):
        parcels = {f"P{n}0{k}": {"packed": k < 2, "kg": n + k} for k in range(3)}
        reads = [call("get_parcel", parcel, id=name) for name, parcel in parcels.items()]
        return [
            "Hi",
            *reads,
            call("send_all", ids=list(parcels)[:2], **({"van_id": f"V{n}"} if n % 2 else {})),
        ]

    draft = learn([shipping(n) for n in range(12)])
    relies_on = {"parcel": "parcel:{ids[*]}"}
    assert draft["tools"]["send_all"] == {"writes": "send_all", "relies_on": relies_on, "shadow": True}
    assert what(draft) == [{"require": "state.parcel.all(r, r.packed == true)"}]
    assert cli("check", "runs.jsonl", "--format", "json").json["unknown"] == []


@pytest.mark.parametrize("name", ["in", "Net Total", 'a: "b" #c', "it's {x}", "größe", "*x", "a\\b", "no"])
def test_odd_names_stay_text(learn, cli, name):
    def paying(n):
        record = {"id": f"A{n}", name: 50 + 9 * n, "x\nshadow: false": 50 + 9 * n}
        tool = "pay " + name.strip("*")
        return [
            "Hi",
            call("get-bill", record, **{"bill-id": f"A{n}"}),
            call(tool, **{"bill-id": f"A{n}", name: 49 + 9 * n}),
        ]

    draft = learn([paying(n) for n in range(10)])
    assert [rule["name"] for rule in draft["rules"]] == [f"{name} is at most the bill's {name}"]
    [tally] = cli("check", "runs.jsonl", "--format", "json").json["rules"]
    assert (tally["applied"], tally["violations"], tally["unknown"]) == (10, 0, 0)


def test_nothing_of_a_customer_is_copied(learn):
    own = {"customer": "ann", "plan": "platinum", "city": "Bergen", "cards": {"visa_4417": {"limit": 900}}}
    runs = [refunding(n, "Error: ann may not", **own) for n in range(20)]
    for run in runs:
        run[3][2].update(plan="basic", city="Oslo")
    learn(runs)
    assert not re.search(
        r"\bann\b|platinum|Bergen|4417|Norway|A1\d\d|S\d\d", Path("auditcore.yaml").read_text()
    )


def test_a_personal_field_is_no_rule_even_if_customers_share_it(learn):
    runs = [refunding(n, city="Bergen", diagnosis="asthma", kunde="Mueller", kind="goods") for n in range(20)]
    for run in runs:
        run[3][2].update(city="Oslo", diagnosis="gout", kunde="Meier", kind="gift")
    learn(runs)
    text = Path("auditcore.yaml").read_text()
    assert not re.search("Bergen|asthma|Mueller", text)
    assert 'state.order.kind == "goods"' in text


def test_a_field_that_is_new_at_each_read_is_ignored(learn):
    def twice(n):
        return ["Hi", *(call("get_order", order(n, fetched=k), order_id=f"A{n}") for k in (1, 2))]

    assert learn([twice(n) for n in range(10)])["tools"]["get_order"]["ignore"] == "fetched"


@pytest.mark.parametrize("decorated_write", [True, False])
def test_the_draft_agrees_with_decorators(learn, decorated_write):
    orders = {f"A{n}": {"total": 10 * n} for n in range(1, 12)}
    get = auditcore.reads("bill/{ref}", name="get_order")(lambda ref: orders[ref])

    def refund(order_id, amount):
        return "refunded"

    if decorated_write:
        refund = auditcore.writes("money:{order_id}", relies_on={"it": "bill/{order_id}"})(refund)
    shop = SimpleNamespace(tools={"get_order": get, "refund": refund})
    for name, record in orders.items():
        with Chat(shop, open_run("support")) as chat:
            chat.ask("get_order", ref=name)
            chat.ask("refund", order_id=name, amount=record["total"])
    assert learn()["tools"]["get_order"] == {}
    file = enforce()
    refund = refund if decorated_write else by_rules("refund", file)(refund)
    with auditcore.capture("support", rules=file):
        get("A2")
        assert refund("A2", 20) == "refunded"
        with pytest.raises(auditcore.ActionBlocked, match="amount is at most"):
            refund("A2", 21)


@pytest.mark.parametrize("unguarded", [0, 8])
def test_runs_that_were_recorded_under_a_draft_give_its_tools_again(learn, unguarded):
    first = learn([refunding(n) for n in range(10)])
    orders = {record["order_id"]: record for record in map(order, range(10))}

    def zap(order_id, amount, skus, why):
        orders[order_id] = orders[order_id] | {"status": "refunded"}
        return orders[order_id]

    bare = {"verify": lambda: "ok", "get_order": lambda order_id: orders[order_id], "zap": zap}
    shops = [SimpleNamespace(file=None, tools=bare)] * unguarded + [live(**bare)] * (10 - unguarded)
    for shop, (name, record) in zip(shops, list(orders.items()), strict=True):
        with Chat(shop, open_run("live", rules=shop.file)) as chat:
            chat.turn(("verify", {}), ("get_order", {"order_id": name}))
            chat.ask(
                "zap", order_id=name, amount=record["total"], skus=[record["items"][0]["sku"]], why=["x"]
            )
    second = learn()
    del first["tools"]["zap"]["no_effect"]  # No call has failed since.
    assert second["tools"] == first["tools"]
    assert what(second)[:2] == what(first)[:2]


@pytest.mark.parametrize("decorated", ["get_order", "refund"])
def test_under_a_rule_file_only_tools_with_no_decorator_are_declared_again(learn, decorated):
    options = {"get_order": {"reads": "order:{order_id}"}, "refund": {"writes": "order:{order_id}"}}
    Path("old.yaml").write_text(json.dumps({"tools": options}))
    file = rule_file("old.yaml")
    marks = {name: by_rules(name, file) for name in options}
    marks[decorated] = getattr(auditcore, *options[decorated])("order:{order_id}", name=decorated)
    shop = SimpleNamespace(tools={name: mark(lambda order_id: "ok") for name, mark in marks.items()})
    for n in range(10):
        with Chat(shop, open_run("live", rules=file)) as chat:
            chat.ask("get_order", order_id=f"A{n}")
            chat.ask("refund", order_id=f"A{n}")
    assert [name for name, said in learn()["tools"].items() if not said] == [decorated]


def editing(n):
    path = f"/{'ab'[n % 2]}.md"
    edits = [call("edit_file", "Edited", path=path, old=old) for old in "xy"]
    return ["Hi", call("read_file", "xy", path=path, limit=n), *edits, call("write_file", "Saved", path=path)]


def test_a_path_names_a_resource_for_every_tool_that_takes_it(learn):
    tools = learn([editing(n) for n in range(10)])["tools"]
    assert {said.get("reads") or said["writes"] for said in tools.values()} == {"file:{path}"}


def test_the_evidence_for_a_tool_counts_what_speaks_against_it(learn):
    learn([editing(n) for n in range(10)])
    text = Path("auditcore.yaml").read_text()
    assert "# Held in 10 of 20 successful calls; 10 unknown." in text
    assert '# key: "{path}"  # It would have stopped 8 of 10 successful calls.' in text


def test_it_overwrites_only_when_told(cli):
    save([refunding(n) for n in range(10)])
    Path("auditcore.yaml").write_text("mine")
    finished = cli("learn", "runs.jsonl")
    assert (finished.code, Path("auditcore.yaml").read_text()) == (2, "mine")
    assert "--force" in finished.err
    assert "must end in .yaml" in cli("learn", "runs.jsonl", "--out", "runs.jsonl", "--force").err


def test_too_little_data_is_said(cli):
    save([refunding(n) for n in range(12)])
    finished = cli("learn", "runs.jsonl", "--limit", 4)
    assert finished.code == 2
    assert "a rule needs 10 conversations with tool calls, and these runs have 4" in finished.err
    assert not Path("auditcore.yaml").exists()
    assert cli("learn", "runs.jsonl", "--limit", 4, "--min-conversations", 4).code == 0
    save([["Hi", call("ponder"), call("execute_query", sql="DROP TABLE t")]] * 10)
    assert "no tool that succeeded is known to read or write" in cli("learn", "runs.jsonl", "--force").err


def test_the_order_of_the_runs_does_not_matter(learn):
    runs = [refunding(n) for n in range(12)]
    learn(runs)
    first = Path("auditcore.yaml").read_text()
    learn(runs[::-1])
    assert Path("auditcore.yaml").read_text() == first
