"""Each lint on a failing app, and on the same app with the fix that the finding proposes."""

import shutil
from pathlib import Path
from typing import Literal

import pytest
from crewai import Crew, Process
from crewai.flow.flow import Flow, and_, listen, router, start
from crewai.flow.human_feedback import human_feedback
from crewai.mcp import MCPServerStdio
from crewai.tasks.conditional_task import ConditionalTask

import auditcore
from auditcore import analyze_plan, reads
from auditcore_crewai import instrument, lower
from support.bank import Bank, affordable, payment, read_budget
from support.crews import ScriptedLLM, agent, crew_of, delegates, only_run, task
from support.scripts import Script, asks, says

RELIES = {"relies_on": {"budget": "budget:{team}"}}
SAFE = {**RELIES, "key": "{invoice}"}


def bank(**options):
    """A bank whose `pay` has only these guards."""
    return Bank(**{"relies_on": None, "policy": None, "key": None, **options})


def one_task(functions, **options):
    return crew_of(task(agent(Script(), functions, **options), name="job"))


@reads("inbox", untrusted=True, volatile=False)
def read_mail() -> str:
    """The inbox."""


def write_with_no_prior_read(fixed):
    return one_task([bank(policy=affordable, key="{invoice}" if fixed else None).pay], max_retry_limit=0)


def flippable_dependency_annotation(fixed):
    money = bank(**(SAFE if fixed else {"key": "{invoice}", "policy": affordable}))
    look, act = agent(Script(), [money.get_budget]), agent(Script(), [money.pay], "Actor")
    return crew_of(task(look, name="look"), task(act, name="act"))


def scope_vs_snapshot(fixed):
    return one_task(bank(**SAFE, scope=["budget:{team}", *([] if fixed else ["payroll"])]).functions)


def missing_revalidation_barrier(fixed):
    return one_task(bank(key="{invoice}", policy=affordable, **(RELIES if fixed else {})).functions)


def unguarded_write(fixed):
    return one_task([bank(key="{invoice}", review=fixed).pay])


def repeatable_effect(fixed):
    return one_task(bank(**(SAFE if fixed else RELIES)).functions)


def repeatable_effect_in_a_flow(fixed):
    money = bank(**(SAFE if fixed else RELIES))

    class Retry(Flow):
        @start("again")
        def settle(self):
            money.get_budget("ops")
            money.pay("ops", "INV-1", 1)

        @router(settle)
        def check(self) -> Literal["again", "done"]: ...

    return Retry


def parallel_write_conflict(fixed):
    workers = [agent(Script(), Bank().functions, role) for role in "AB"]
    branches = [task(worker, name=worker.role, async_execution=not fixed) for worker in workers]
    return crew_of(*branches, task(agent(Script()), name="sum"))


def parallel_write_conflict_in_a_flow(fixed):
    class Totals(Flow):
        @start()
        def left(self):
            self.state["total"] = 1
            self.state.setdefault("log", []).append("left")

        @(listen(left) if fixed else start())
        def right(self):
            self.state["total"] = 2
            self.state.setdefault("log", []).append("right")

    return Totals


def unsatisfiable_dependency(fixed):
    money = Bank()
    return one_task(money.functions if fixed else [money.pay])


def unsatisfiable_dependency_in_a_flow(fixed):
    class Quote(Flow):
        @start()
        def begin(self):
            return self.state["sku"]

        @listen(begin)
        def price(self):
            self._remember_price()

        def _remember_price(self):
            self.state["price"] = 7

        @listen(and_(begin, price) if fixed else begin)
        def total(self):
            return self.state["price"] * 2

    return Quote


def untrusted_input_reaches_write(fixed):
    money = bank(**SAFE, policy=affordable if fixed else None)
    triage, payer = agent(Script(), [read_mail], "Triage"), agent(Script(), money.functions)
    return crew_of(task(triage, name="triage"), task(payer, name="pay"))


def untrusted_input_reaches_write_through_delegation(fixed):
    helper = agent(Script(), bank(**SAFE, review=fixed).functions, "Helper")
    return crew_of(task(agent(Script(), [read_mail], allow_delegation=True)), also=[helper])


def untrusted_input_reaches_write_in_a_flow(fixed):
    crew = one_task(bank(**SAFE, review=fixed).functions)

    class Inbox(Flow):
        @start()
        def fetch(self):
            return read_mail()

        @listen(fetch)
        def handle(self, mail):
            return crew.kickoff(inputs={"mail": mail})

    return Inbox()


def approval_without_recheck(fixed):
    money = bank(key="{invoice}", policy=affordable, **(RELIES if fixed else {}))
    look, act = agent(Script(), [money.get_budget]), agent(Script(), [money.pay], "Actor")
    return crew_of(task(look, name="look", human_input=True), task(act, name="act"))


def approval_without_recheck_in_a_flow(fixed):
    money = bank(key="{invoice}", **(RELIES if fixed else {}))

    class Approve(Flow):
        @start()
        @human_feedback(message="Pay it?")
        def look(self):
            return money.get_budget("ops")

        @listen(look)
        def settle(self):
            money.pay("ops", "INV-1", 1)

    return Approve


def unreachable_node(fixed):
    class Route(Flow):
        @start()
        def begin(self): ...

        @router(begin)
        def decide(self):
            return "approved" if self.state.get("ok") else "refused"

        @listen("approved" if fixed else "aproved")
        def ship(self): ...

    return Route


LINTS = {
    write_with_no_prior_read: "pay",
    flippable_dependency_annotation: "act",
    scope_vs_snapshot: "pay",
    missing_revalidation_barrier: "pay",
    unguarded_write: "pay",
    repeatable_effect: "pay",
    repeatable_effect_in_a_flow: "pay",
    parallel_write_conflict: "pay",
    parallel_write_conflict_in_a_flow: "right",
    unsatisfiable_dependency: "pay",
    unsatisfiable_dependency_in_a_flow: "total",
    untrusted_input_reaches_write: "pay",
    untrusted_input_reaches_write_through_delegation: "pay",
    untrusted_input_reaches_write_in_a_flow: "pay",
    approval_without_recheck: "pay",
    approval_without_recheck_in_a_flow: "pay",
    unreachable_node: "ship",
}


def found(app):
    return [(finding.lint, finding.name) for finding in analyze_plan(app).findings]


@pytest.mark.parametrize("build", LINTS, ids=lambda build: build.__name__)
def test_a_lint_fires_once_and_its_fix_clears_it(build):
    assert [name for lint, name in found(build(False)) if build.__name__.startswith(lint)] == [LINTS[build]]
    assert analyze_plan(build(True)).status == "clean"


def test_a_finding_names_the_tools_file_and_line():
    (finding,) = analyze_plan(unguarded_write(False)).findings

    with open(finding.source.file) as file:  # noqa: PTH123
        assert "@auditcore.writes" in file.readlines()[finding.source.line - 1]


def test_the_default_context_is_every_earlier_task_and_an_empty_one_is_none():
    def crew(**context):
        triage, other = agent(Script(), [read_mail], "Triage"), agent(Script(), role="Other")
        payer = agent(Script(), bank(**SAFE).functions)
        return crew_of(task(triage, "a"), task(other, "b", context=[]), task(payer, "c", **context))

    assert found(crew()) == [("untrusted_input_reaches_write", "pay")]
    assert found(crew(context=[])) == found(crew(context=None)) == []


def test_a_task_that_never_restarts_needs_no_key():
    assert found(one_task(bank(**RELIES).functions, max_retry_limit=0)) == []


def test_a_tasks_own_tools_replace_its_agents():
    worker = agent(Script(), [bank().pay])
    crew = crew_of(task(worker, tools=agent(Script(), [read_mail]).tools))

    assert [node.name for node in lower(crew).nodes if node.kind == "tool_call"] == ["read_mail"]


def test_a_conditional_task_can_be_skipped():
    worker = agent(Script())
    maybe = ConditionalTask(name="maybe", description="x", expected_output="y", agent=worker, condition=bool)

    nodes = {node.name: node for node in lower(crew_of(task(worker), maybe)).nodes}

    assert set(nodes["maybe (end)"].control_preds) == {nodes["maybe"].idx, nodes["maybe (condition)"].idx}


def test_what_cannot_be_known_is_listed():
    class Murky(Flow):
        @start()
        def begin(self):
            shutil.copy("a", "b")

        @router(begin)
        def decide(self):
            return self.state["route"]

        @listen("anything")
        def build(self):
            Crew(agents=[], tasks=[]).kickoff()

        @listen(build)
        def dump(self):
            return dict(self.state)

    report = analyze_plan(Murky)

    unknown = {report.node(unknown.node).name: unknown.what for unknown in report.unknowns}
    assert unknown == {"begin": "access", "decide": "targets", "build": "calls", "dump": "access"}
    assert (report.status, list(report.findings)) == ("incomplete", [])


def test_a_flow_inside_a_flow_and_its_agent_are_linted():
    worker = agent(Script(), [bank(key="{invoice}").pay])

    class Inner(Flow):
        @start()
        def ask(self):
            return worker.kickoff("Pay")

    class Outer(Flow):
        @start()
        def first(self):
            return Inner().kickoff()

        @listen(first)
        def last(self): ...

    assert found(Outer) == [("unguarded_write", "pay")]


def test_an_agents_mcp_servers_are_unknown_and_are_not_contacted():
    report = analyze_plan(one_task([], mcps=[MCPServerStdio(command="./no-such-server")]))

    assert [unknown.what for unknown in report.unknowns] == ["calls"]


def test_a_hierarchical_run_stays_inside_its_plan():
    script = Script(
        asks(delegates("Pay")), asks(read_budget()), asks(payment()), says("Paid."), says("Done.")
    )
    helper = agent(script, Bank().functions, "Helper")
    options = {"process": Process.hierarchical, "manager_llm": ScriptedLLM(script)}
    crew = instrument(crew_of(task(None, "Pay {invoice}"), also=[helper], **options))
    names = [node.name for node in lower(crew).nodes]
    crew.kickoff(inputs={"invoice": "INV-1"})

    report = analyze_plan(crew, runs=[only_run()])

    assert (list(report.unplanned), list(report.unknowns), report.status) == ([], [], "clean")
    assert [node.name for node in report.plan.nodes] == names


PROJECT = """
import auditcore
from crewai.flow.flow import Flow, start
from crewai.project import CrewBase, crew
from support.crews import solo
from support.scripts import Script

@auditcore.writes("invoice:{invoice}", key="{invoice}")
def pay(invoice: str) -> str:
    "Pay."
    raise SystemExit("linting ran a tool")

@CrewBase
class Payables:
    agents_config = tasks_config = None

    @crew
    def crew(self):
        return solo(Script(), [pay])

class Month(Flow):
    @start()
    def close(self):
        return Payables().crew().kickoff()
"""


@pytest.mark.parametrize("name", ["Payables", "Month"])
def test_the_command_lints_a_project_and_a_flow_that_uses_it(cli, tmp_path, name):
    (tmp_path / f"app_{name}.py").write_text(PROJECT)

    finished = cli("lint", f"app_{name}:{name}", "--format", "json")

    assert (finished.code, finished.json["unknown"]) == (1, [])
    assert [(f["lint"], f["name"], f["line"]) for f in finished.json["findings"]] == [
        ("unguarded_write", "pay", 8)
    ]


def test_another_object_of_crewais_is_refused():
    with pytest.raises(auditcore.InputError, match="found Task"):
        analyze_plan(task(agent(Script())))


def test_a_flow_that_writes_a_file_is_not_clean():
    folder = Path("out")

    class Quiet(Flow):
        @start()
        def save(self):
            print(len("a poem"))

    class Opens(Flow):
        @start()
        def save(self):
            with open("poem.txt", "w") as file:  # noqa: PTH123
                file.write("a poem")

    class Joins(Flow):
        @start()
        def save(self):
            (folder / "poem.txt").write_text("a poem")

    class Imports(Flow):
        @start()
        def save(self):
            from os import remove

            remove("poem.txt")  # noqa: PTH107

    statuses = [analyze_plan(flow).status for flow in (Quiet, Opens, Joins, Imports)]
    assert statuses == ["clean", "incomplete", "incomplete", "incomplete"]
    crew = crew_of(task(agent(Script(), []), name="job", output_file="poem.txt"))
    assert "it writes the file poem.txt" in analyze_plan(crew).summary()


def test_the_rule_file_of_an_instrumented_crew_guards_an_undecorated_tool():
    def send_money(account: str) -> str:
        """Pay an account."""

    Path("rules.yaml").write_text("rules: [{name: known accounts, tools: send_money, sourced: account}]")
    crew = one_task([send_money], max_retry_limit=0)
    assert [finding.lint for finding in analyze_plan(crew).findings] == ["unguarded_write"]
    assert analyze_plan(instrument(crew, rules="rules.yaml")).findings == []
