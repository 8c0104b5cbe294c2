"""The lints on an airline's customer service: six agents that hand off to each other, with ten tools."""

import re
from pathlib import Path

import pytest
from agents import Agent, LocalShellTool, function_tool

import auditcore
from auditcore_openai_agents import instrument
from support.plans import by_name
from support.rules import rule_file
from support.scripts import Script, asks, call, says
from support.sdk_agents import agent, run

SIGNATURES = {
    "search_faq": "question: str",
    "get_booking": "confirmation: str",
    "get_flight_status": "flight_number: str",
    "find_flights": "origin: str, destination: str",
    "show_seat_map": "aircraft: str",
    "book_flight": "flight: str, passenger: str",
    "update_seat": "confirmation_number: str, seat: str",
    "assign_special_seat": "confirmation_number: str, need: str",
    "cancel_booking": "confirmation_number: str",
    "issue_voucher": "reason: str, amount: float",
}
DESKS = {
    "faq": ["search_faq"],
    "flights": ["get_flight_status", "find_flights"],
    "bookings": ["find_flights", "book_flight", "cancel_booking"],
    "seats": ["show_seat_map", "update_seat", "assign_special_seat"],
    "refunds": ["search_faq", "issue_voucher"],
}
READS = {
    "search_faq": '@reads("faq")',
    "get_booking": '@reads("booking:{confirmation}")',
    "get_flight_status": '@reads("flight:{flight_number}")',
    "find_flights": '@reads("route:{origin}:{destination}")',
}
BOOKING = '"booking:{confirmation_number}"'
SEVEN = READS | {
    "book_flight": '@writes("ticket:{passenger}", relies_on={"flight": "flight:{flight}"})',
    "update_seat": f'@writes({BOOKING}, relies_on={{"booking": {BOOKING}}})',
    "cancel_booking": f'@writes({BOOKING}, relies_on={{"booking": {BOOKING}}})',
}
BARE = {name: re.sub(r", relies_on=.*\)", ")", decorator) for name, decorator in SEVEN.items()}


def functions(decorators):
    """From source, so that a fix is pasted as a person would paste it."""
    names = {"reads": auditcore.reads, "writes": auditcore.writes, "__name__": __name__}
    for name, signature in SIGNATURES.items():
        exec(f"{decorators.get(name, '')}\ndef {name}({signature}):\n    return 'done'", names)
    return {name: names[name] for name in SIGNATURES}


def airline(decorators):
    tools = {name: function_tool(function) for name, function in functions(decorators).items()}
    triage = Agent("triage", tools=[tools["get_booking"]])
    triage.handoffs = [
        Agent(desk, tools=[tools[name] for name in names], handoffs=[triage]) for desk, names in DESKS.items()
    ]
    return triage


def with_fixes(decorators):
    decorators = dict(decorators)
    for finding in auditcore.analyze_plan(airline(decorators)).findings:
        for name, decorator in re.findall(r"declare '(\w+)' with (@writes\(.*?\))\.", finding.fix):
            decorators[name] = decorator
        for option, name in re.findall(r"add (\w+=.*?) to the @writes of '(\w+)'", finding.fix):
            if option not in decorators[name]:
                decorators[name] = f"{decorators[name][:-1]}, {option})"
    return decorators


def test_decorating_seven_tools_leaves_only_the_writes_that_were_not_decorated():
    assert len(auditcore.analyze_plan(airline({})).findings) == 5
    assert sorted(by_name(auditcore.analyze_plan(airline(SEVEN)))) == [
        ("unguarded_write", "assign_special_seat"),
        ("unguarded_write", "issue_voucher"),
    ]


def test_a_bare_write_is_asked_to_rely_only_on_what_its_arguments_name():
    findings = auditcore.analyze_plan(airline(BARE), select=["missing_revalidation_barrier"]).findings
    assert {f.name: f.resources for f in findings} == {
        "book_flight": ("flight:{flight_number}",),
        "cancel_booking": ("booking:{confirmation}",),
        "update_seat": ("booking:{confirmation}",),
    }


def test_even_bare_decorators_give_fewer_findings_since_one_fix_is_one_finding():
    report = auditcore.analyze_plan(airline(BARE))
    assert [(finding.lint, finding.name) for finding in report.findings] == [
        ("flippable_dependency_annotation", "bookings"),
        ("flippable_dependency_annotation", "seats"),
        ("unguarded_write", "assign_special_seat"),
        ("unguarded_write", "issue_voucher"),
    ]
    seats = report.findings[1]
    assert seats.detail.endswith(
        "also settles missing_revalidation_barrier at 'update_seat', unguarded_write at 'update_seat'"
    )
    assert re.findall(r"@writes of '(\w+)'", seats.fix) == ["update_seat"]


@pytest.mark.parametrize(
    "setting",
    [
        'severity = {unguarded_write = "error"}',
        'ignore = [{lint = "flippable_dependency_annotation", node = "seats", reason = "known"}]',
    ],
)
def test_a_finding_is_not_folded_into_a_milder_or_an_ignored_one(setting):
    Path("pyproject.toml").write_text(f"[tool.auditcore.lint]\n{setting}\n")
    auditcore.configure()
    assert "update_seat" in [
        f.name for f in auditcore.analyze_plan(airline(BARE)).findings if f.lint == "unguarded_write"
    ]


def test_the_file_that_the_app_was_instrumented_with_declares_its_tools():
    rules = rule_file("""
        tools:
          get_booking: {reads: "booking:{confirmation}"}
          cancel_booking: {writes: "booking:{confirmation_number}", key: "{confirmation_number}"}
        rules:
          - {name: small vouchers, tools: issue_voucher, require: args.amount <= 50}
    """)
    report = auditcore.analyze_plan(instrument(airline({}), rules=rules, undeclared="block"))
    assert [(finding.lint, finding.name) for finding in report.findings] == [
        ("flippable_dependency_annotation", "bookings"),
    ]
    assert all('`relies_on: {"booking": "booking:{confirmation_number}"}`' in f.fix for f in report.findings)


def test_no_rule_guards_a_tool_that_runs_outside_the_gate():
    auditcore.configure(writes="local_shell")
    app = Agent("ops", tools=[LocalShellTool(executor=lambda _: "")])
    rules = rule_file("rules: [{name: no shell, tools: local_shell, forbid: true}]")
    assert by_name(auditcore.analyze_plan(app, rules=rules)) == [("unguarded_write", "local_shell")]


def test_pasted_fixes_leave_no_finding_and_the_tools_still_run():
    bare = READS | {"update_seat": f"@writes({BOOKING})", "book_flight": '@writes("ticket:{passenger}")'}
    for start in ({}, SEVEN, BARE, bare):
        fixed = with_fixes(with_fixes(start))  # A write that has just been declared may need a key too.
        assert auditcore.analyze_plan(airline(fixed)).findings == []

    script = Script(
        asks(call("get_booking", confirmation="AB12"), call("get_flight_status", flight_number="F1")),
        asks(call("update_seat", confirmation_number="AB12", seat="3A")),
        asks(call("cancel_booking", confirmation_number="ZZ99")),
        asks(call("book_flight", flight="F1", passenger="P7")),
        says("Done."),
    )
    run(instrument(agent(script, functions(fixed).values())))
    [trace] = auditcore.runs()
    assert [step.status for step in trace.tool_calls[2:]] == ["ok", "blocked", "ok"]
