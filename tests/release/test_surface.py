import json
import os
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

import auditcore
from release.surface import ADAPTERS, attributes, flags, json_fields, python_names
from support.shop import Shop, chat

SNAPSHOT = Path(__file__).with_name("surface.txt")
PLAN = {"nodes": [{"idx": 0, "agent": "a", "kind": "tool_call", "writes": ["order"]}]}
ADDED_COMMANDS = {"$ auditcore serve ": "auditcore_console", "$ auditcore mcp ": "auditcore_mcp"}
COMMANDS = [
    "runs",
    "show",
    "rank",
    "compare base.db .auditcore/log.db",
    "report",
    "verify",
    "key",
    "checkpoint",
    "status",
    "review list",
    "sweep --app json",
    "erase --subject customer-1",
    "prune --before 0s",
    "lint plan.json",
    "suite suite.json",
    "diff base.db .auditcore/log.db",
]


def record_a_bit_of_everything(amount):
    shop = Shop(review=lambda action: action.cost > 5000, still_holds=lambda state, action: False)
    with chat(labels={"subject": "customer-1"}, task="pay") as agent:
        agent.run.message("Pay INV-2041.")
        agent.turn(shop.get_budget)
        agent.turn(shop.pay, invoice="INV-2041", amount=amount)
        agent.turn(shop.pay, invoice="INV-2042", amount=6000)
        shop.fail_with = TimeoutError()
        with suppress(TimeoutError):
            agent.turn(shop.pay, invoice="INV-2043", amount=1)
    return shop


def test_the_public_surface_is_the_one_that_was_promised(cli):
    Path("plan.json").write_text(json.dumps(PLAN))
    Path("suite.json").write_text(json.dumps({"tasks": [{"id": "pay"}]}))
    auditcore.configure(store="base.db")
    record_a_bit_of_everything(50)
    auditcore.configure(store=None)
    record_a_bit_of_everything(500)
    today = {*python_names(), *flags()}
    for result in (auditcore.analyze_plan(PLAN), auditcore.analyze_run(auditcore.runs()[0])):
        today.update(attributes(result))
    for command in COMMANDS:
        result = cli(*command.split(), "--format", "json")
        assert result.code in (0, 1), result.err
        today.update(json_fields(f"json {command.split()[0]} ", result.json))

    homes = {name: name for name in ADAPTERS} | ADDED_COMMANDS
    absent = tuple(start for start, package in homes.items() if not find_spec(package))
    listed = set(SNAPSHOT.read_text().splitlines())
    if os.environ.get("UPDATE_SURFACE"):
        listed |= today
        SNAPSHOT.write_text("".join(f"{line}\n" for line in sorted(listed)))
    assert sorted(line for line in listed - today if not line.startswith(absent)) == [], (
        "a promise was broken"
    )
    assert sorted(today - listed) == [], "if these are to be kept for good, run UPDATE_SURFACE=1 make test"
