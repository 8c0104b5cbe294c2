"""The lints with a rule file, and what declaring more does to their findings."""

import json
import random
import re
from pathlib import Path

import pytest

from auditcore import InputError, analyze_plan, configure
from auditcore.adapter import Declaration, PlanBuilder, PlanTool
from support.plans import by_name, node
from support.rules import rule_file


def taking(*names):
    return {"properties": {name: {"type": "string"} for name in names}, "required": names}


def payer(*tools, rules=None):
    plan = PlanBuilder("test", rules=rules)
    plan.edge(plan.start, plan.agent("payer", tools))
    return plan.build()


def file_of(tools=None, rules=None, name="rules.json", **top):
    return rule_file(json.dumps({"tools": tools, "rules": rules, **top}), name)


INBOX, SEND = PlanTool("inbox", takes=taking()), PlanTool("send", takes=taking("to"))
MAIL = {
    "inbox": {"reads": "inbox", "untrusted": True, "volatile": False},
    "send": {"writes": "mail:{to}", "key": "{to}"},
}
BARE, STEERED = ["unguarded_write", "untrusted_input_reaches_write"], ["untrusted_input_reaches_write"]


@pytest.mark.parametrize(
    ("rule", "top", "lints"),
    [
        ({"sourced": "to"}, {}, []),
        ({"require": "args.to.endsWith('.org')"}, {}, []),
        ({"review": True}, {}, []),
        ({"forbid": True}, {}, []),
        ({"forbid": True, "else": "review"}, {}, []),
        ({"limit": {"max": 3, "within": "run"}}, {}, STEERED),
        ({"after": "user"}, {}, STEERED),
        ({"sourced": "to", "else": "warn"}, {}, BARE),
        ({"sourced": "to", "shadow": True}, {}, BARE),
        ({"sourced": "to", "tools": "inbox"}, {}, BARE),
        ({"sourced": "to"}, {"shadow": True}, ["write_with_no_prior_read", *BARE]),
    ],
)
def test_a_rule_counts_as_a_guard_where_it_is_one(rule, top, lints):
    rules = file_of(MAIL, [{"name": "the rule", "tools": "se*", **rule}], **top)
    report = analyze_plan(payer(INBOX, SEND), rules=rules)
    assert ([finding.lint for finding in report.findings], report.unknowns) == (lints, [])


def test_the_argument_comes_before_the_apps_file_and_that_before_the_setting():
    guards, silent = file_of({"send": MAIL["send"] | {"review": True}}), file_of({"sned": {}}, name="b.json")
    configure(rules=guards)
    plan = payer(SEND, rules=silent)
    assert analyze_plan(payer(SEND)).status == analyze_plan(plan, rules=guards).status == "clean"
    report = analyze_plan(plan)
    assert by_name(report) == [("unguarded_write", "send")]
    assert "'sned' in b.json matches no tool that can be gated; did you mean 'send'?" in report.summary()
    with pytest.raises(InputError, match=r"absent\.yaml"):
        analyze_plan(plan, rules="absent.yaml")


def test_the_command_applies_the_file_to_a_written_plan(cli):
    nodes = [node(0, "decision"), node(1, name="send", called_by=0, writes="mail", key="k")]
    Path("plan.json").write_text(json.dumps({"nodes": nodes}))
    rules = file_of(rules=[{"name": "known", "tools": "send", "sourced": "to"}])
    assert [cli("lint", "plan.json", *flags).code for flags in ([], ["--rules", rules])] == [1, 0]


@pytest.mark.parametrize(
    ("read", "tool", "arguments", "template"),
    [
        ("order:{id}", "refund", ["order_id"], "order:{order_id}"),
        ("order:{order_id}", "refund", ["order"], "order:{order}"),
        ("order:{id}", "cancel_order", ["id"], "order:{id}"),
        ("order:{id}", "cancel_user", ["id"], None),
        ("budget:{team}", "pay", ["amount"], None),
        ("budget:{labels.tenant}", "pay", ["amount"], "budget:{labels.tenant}"),
        ("order:{computed}", "pay", ["amount"], None),
    ],
)
def test_a_fix_names_only_arguments_that_the_tool_has(read, tool, arguments, template):
    plan = payer(PlanTool("get"), PlanTool(tool, takes=taking(*arguments)))
    report = analyze_plan(
        plan, rules=file_of({"get": {"reads": read}, tool: {"writes": "ledger", "key": "k"}})
    )
    suggested = {t for f in report.findings for t in re.findall(r'`relies_on: \{"\w+": "(.*)"\}`', f.fix)}
    assert suggested == ({template} if template else set())


def test_code_is_told_to_pass_the_argument_that_the_write_lacks():
    get = PlanTool("get", Declaration(name="get", effect="read", resource="price:{sku}"))
    buy = PlanTool(
        "buy", Declaration(name="buy", effect="write", resource="cart", key="k"), takes=lambda n: n
    )
    plan = PlanBuilder("test")
    plan.edge(plan.start, plan.step("shop", calls=[get, buy]))
    [finding] = analyze_plan(plan.build()).findings
    assert """pass 'sku' to 'buy' too, and add relies_on={"price": "price:{sku}"}""" in finding.fix


KINDS = ("order", "user", "stock", "parcel")


def random_app(rng):
    """Agents that hand off to each other. The first can read every kind of record."""
    reads = [PlanTool(f"get_{kind}", takes=taking(f"{kind}_id")) for kind in KINDS]
    named = {f"update_{n}": rng.sample(KINDS, rng.randint(1, 3)) for n in range(rng.randint(1, 5))}
    writes = [
        PlanTool(name, takes=taking(*(f"{kind}_id" for kind in kinds))) for name, kinds in named.items()
    ]
    plan = PlanBuilder("test")
    agents = [plan.agent("triage", reads)]
    for number in range(3):
        tools = rng.sample(reads, rng.randint(0, 2)) + rng.sample(writes, rng.randint(1, len(writes)))
        agents.append(plan.agent(f"agent{number}", tools))
        plan.handoff(rng.choice(agents[:-1]), agents[-1])
        plan.handoff(agents[-1], rng.choice(agents[:-1]))
    plan.edge(plan.start, agents[0])
    return plan.build(), named


def record(kind):
    return f"{kind}:{{{kind}_id}}"


@pytest.mark.parametrize("seed", range(20))
def test_declaring_one_more_tool_or_rule_never_adds_a_finding(seed):
    rng = random.Random(seed)
    plan, writes = random_app(rng)
    tools, rules, counts = {}, [], [len(analyze_plan(plan).findings)]
    steps = [(f"get_{kind}", {"reads": record(kind)}) for kind in KINDS]
    later = [(name, None) for name in writes if rng.random() < 0.5]
    for name, kinds in writes.items():
        relied = {kind: record(kind) for kind in rng.sample(kinds, rng.randint(1, len(kinds)))}
        steps.append((name, {"writes": record(rng.choice(kinds)), "relies_on": relied}))
    for name, options in steps + later:
        if options:
            tools[name] = options
        else:
            rules.append(
                {
                    "name": name,
                    "tools": name,
                    **rng.choice([{"after": "user"}, {"forbid": True, "when": "true"}]),
                }
            )
        counts.append(len(analyze_plan(plan, rules=file_of(tools, rules)).findings))
    assert counts == sorted(counts, reverse=True)


@pytest.mark.parametrize("seed", range(20))
def test_pasting_the_fixes_into_the_file_leaves_no_finding(seed):
    rng = random.Random(seed)
    plan, writes = random_app(rng)
    tools = {f"get_{kind}": {"reads": record(kind)} for kind in rng.sample(KINDS, rng.randint(1, 4))}
    tools |= {name: {"writes": record(kinds[0])} for name, kinds in writes.items() if rng.random() < 0.5}
    findings = analyze_plan(plan, rules=file_of(tools)).findings
    assert findings
    for _ in range(2):  # A write that has just been declared may need a second round.
        for finding in findings:
            for name, options in re.findall(r"give '(\w+)' (`.*?`) under `tools:`", finding.fix):
                pasted = {key: json.loads(value) for key, value in re.findall(r"`(\w+): (.*?)`", options)}
                tools.setdefault(name, {}).update(pasted)
        findings = analyze_plan(plan, rules=file_of(tools)).findings
    assert findings == []
