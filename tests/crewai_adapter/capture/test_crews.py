"""Every kind of crew, and every way to start one."""

import asyncio
import threading
from importlib import import_module

import pytest
from crewai import Agent, Crew, PlanningConfig, Process, Task
from crewai.project import CrewBase
from crewai.project import agent as agent_method
from crewai.project import crew as crew_method
from crewai.project import task as task_method
from crewai.tasks.conditional_task import ConditionalTask

import auditcore
from auditcore_crewai import _instrument, _invoke, instrument, playback
from auditcore_crewai._private import LOOP
from support.bank import Bank, payment, read_budget
from support.crews import ScriptedLLM, agent, crew_of, delegates, node, only_run, solo, statuses, steps, task
from support.scripts import Script, asks, call, says


def context_of(run, name):
    return [run.steps[edge.src_idx].name for edge in node(run, name).deps if edge.grade == "observed"]


def follows(run, name):
    return [run.steps[idx].name for idx in node(run, name).exec_preds if run.steps[idx].kind == "node"]


def test_a_run_holds_what_it_was_asked_and_no_history():
    crew = solo(Script(asks(read_budget()), says("5000.")), Bank().functions, description="Check {team}")

    instrument(crew).kickoff(inputs={"team": "ops"})

    run = only_run()
    assert [step.kind for step in run.steps] == ["message", "node", "decision", "tool_call", "decision"]
    assert (run.input, run.steps[0].result, run.final_output) == ({"team": "ops"}, "Check ops", "5000.")
    assert run.system.count("You are Payer") == 1
    assert {step.agent for step in run.steps[1:]} == {"Payer"}
    assert [step.args for step in steps(run, "decision")] == [{}, {}]


def test_task_context_gives_observed_edges():
    worker = agent(Script(*(says(f"Answer {number}.") for number in range(5))))
    a, b = task(worker, name="a"), task(worker, name="b")
    rest = [task(worker, name="default"), task(worker, name="one", context=[a])]

    instrument(crew_of(a, b, *rest, task(worker, name="none", context=[]))).kickoff()

    run = only_run()
    found = {name: context_of(run, name) for name in ("a", "default", "one", "none")}
    assert found == {"a": [], "default": ["a", "b"], "one": ["a"], "none": []}
    assert [edge.resource for edge in node(run, "one").deps] == ["task:a"]
    assert follows(run, "none") == ["one"]


@pytest.mark.parametrize("start", [lambda crew: crew.kickoff(), lambda crew: asyncio.run(crew.akickoff())])
def test_async_tasks_fork_and_join(start):
    both, bank = threading.Barrier(2, timeout=60), Bank()

    def branch(name):
        script = Script(asks(read_budget(name), before=both.wait), says(f"From {name}."))
        return task(agent(script, bank.functions, name), name=name, async_execution=True)

    lead = agent(Script(says("Plan."), says("Summary.")))
    tasks = [task(lead, name="plan"), branch("left"), branch("right"), task(lead, name="sum")]

    start(instrument(crew_of(*tasks)))

    run = only_run()
    assert [follows(run, name) for name in ("left", "right", "sum")] == [
        ["plan"],
        ["plan"],
        ["left", "right"],
    ]
    assert context_of(run, "sum") == ["plan", "left", "right"]
    assert all(run.steps[step.parent].name == step.args["team"] for step in run.tool_calls)


def test_a_skipped_task_is_no_step():
    worker = agent(Script(says("First."), says("Last.")))
    skipped = ConditionalTask(description="x", expected_output="y", agent=worker, condition=lambda _: False)

    instrument(crew_of(task(worker, name="first"), skipped, task(worker, name="last"))).kickoff()

    run = only_run()
    assert ([step.name for step in steps(run, "node")], follows(run, "last")) == (
        ["first", "last"],
        ["first"],
    )


def test_a_hierarchical_crew_nests_the_coworker_under_the_delegation(react):
    bank = Bank()
    script = Script(
        asks(delegates("Pay")), asks(read_budget()), asks(payment()), says("Paid."), says("Done.")
    )
    llm = ScriptedLLM(script, react=react)
    helper = agent(llm, bank.functions, "Helper")
    crew = crew_of(task(None, name="job"), also=[helper], process=Process.hierarchical, manager_llm=llm)

    instrument(crew, undeclared="block").kickoff()

    run = only_run()
    delegation, _, paid = run.tool_calls
    assert (bank.payments, delegation.result, delegation.agent) == (
        [("INV-1", 4200)],
        "Paid.",
        "Crew Manager",
    )
    assert (node(run, "Helper").parent, paid.parent) == (delegation.idx, node(run, "Helper").idx)
    assert run.usage.input_tokens == 500


def test_three_agents_that_share_a_model_have_exact_tokens_in_each_run():
    llm = ScriptedLLM(Script(*(says("Done.") for _ in range(6))), emits=True)
    crew = instrument(crew_of(*(task(agent(llm, role=role), role) for role in "ABC")))

    crew.kickoff()
    inflated = crew.kickoff().token_usage.prompt_tokens

    assert [run.usage.input_tokens for run in auditcore.runs()] == [300, 300]
    assert inflated > 300


@pytest.mark.parametrize("method", ["kickoff_for_each", "kickoff_for_each_async", "akickoff_for_each"])
def test_each_item_is_a_run_with_its_own_labels(method):
    bank = Bank(key="{labels.tenant}/{invoice}")
    turns = {team: [asks(read_budget()), asks(payment()), says(team)] for team in ("north", "south")}
    crew = solo(Script(**turns), bank.functions, description="Pay for {team}")
    instrument(crew, labels=lambda inputs: {"tenant": inputs["team"]})

    started = getattr(crew, method)([{"team": team} for team in turns])
    if asyncio.iscoroutine(started):
        asyncio.run(started)

    assert {run.labels["tenant"]: run.final_output for run in auditcore.runs()} == {t: t for t in turns}
    assert len(bank.payments) == 2


def test_a_streaming_kickoff_is_one_run():
    crew = instrument(crew_of(task(agent(Script(says("Hello.")))), stream=True))

    list(crew.kickoff())

    assert only_run().final_output == "Hello."


def test_crewais_own_replay_is_gated():
    bank = Bank()
    script = Script(
        *[turn for _ in range(2) for turn in (asks(read_budget()), asks(payment()), says("Paid."))]
    )
    crew = instrument(solo(script, bank.functions))
    crew.kickoff()

    crew.replay(str(crew.tasks[0].id))

    assert sorted(statuses(run)[-1][1] for run in auditcore.runs()) == ["duplicate", "ok"]


@pytest.mark.filterwarnings("ignore::auditcore.AuditWarning")
def test_a_broken_labels_function_blocks_only_the_writes_that_need_labels():
    bank = Bank(key="{labels.tenant}/{invoice}")
    crew = solo(Script(asks(read_budget()), asks(payment()), says("No.")), bank.functions)

    with pytest.warns(auditcore.AuditWarning, match="KeyError"):
        instrument(crew, labels=lambda inputs: {"tenant": inputs["tenant"]}).kickoff()

    assert statuses(only_run()) == [("get_budget", "ok"), ("pay", "blocked")]


def test_a_read_in_an_earlier_kickoff_of_the_conversation_is_the_snapshot():
    bank = Bank()
    script = Script(asks(read_budget()), says("Shall I?"), asks(payment()), says("No."))
    crew = instrument(solo(script, bank.functions), conversation=lambda inputs: inputs["chat"])
    crew.kickoff(inputs={"chat": "c1"})
    bank.drops_to(300)()

    crew.kickoff(inputs={"chat": "c1"})

    assert "was 5000.0 when it was read, and is now 300.0" in script.prompts[-1]


@pytest.mark.parametrize("instrumented", ["class", "instance", "crew"])
def test_a_crewbase_project(instrumented, tmp_path):
    (tmp_path / "agents.yaml").write_text("payer: {role: Payer, goal: Pay, backstory: Careful.}")
    (tmp_path / "tasks.yaml").write_text("settle: {description: Pay, expected_output: Text, agent: payer}")

    @CrewBase
    class Payables:
        agents_config, tasks_config = str(tmp_path / "agents.yaml"), str(tmp_path / "tasks.yaml")

        @agent_method
        def payer(self):
            return Agent(config=self.agents_config["payer"], llm=ScriptedLLM(Script(says("Paid."))))

        @task_method
        def settle(self):
            return Task(config=self.tasks_config["settle"])

        @crew_method
        def crew(self):
            return Crew(agents=self.agents, tasks=self.tasks)

    {
        "class": lambda: instrument(instrument(Payables, labels={"release": "7"}))().crew(),
        "instance": lambda: instrument(Payables(), labels={"release": "7"}).crew(),
        "crew": lambda: instrument(Payables().crew(), labels={"release": "7"}),
    }[instrumented]().kickoff()

    run = only_run()
    assert (run.name, run.labels, node(run, "settle").result) == ("Payables", {"release": "7"}, "Paid.")
    assert "settle" in [step.name for step in auditcore.analyze_plan(Payables).plan.nodes]


@pytest.mark.parametrize("asynchronous", [False, True])
def test_an_agent_on_its_own_records_only_the_new_message(asynchronous):
    worker = instrument(agent(Script(asks(read_budget()), says("5000.")), Bank().functions))
    chat = [{"role": role, "content": text} for role, text in [("user", "Hi"), ("user", "What is left?")]]

    async def in_a_loop():
        return await worker.kickoff(chat)

    asyncio.run(in_a_loop()) if asynchronous else worker.kickoff(chat)

    run = only_run()
    assert (run.name, run.input, run.final_output) == ("Payer", {"messages": "What is left?"}, "5000.")
    assert [step.kind for step in run.steps] == ["message", "node", "decision", "tool_call", "decision"]


@pytest.mark.parametrize("as_flow", [False, True])
def test_the_turns_of_a_conversational_agent_share_their_reads(as_flow):
    bank = Bank()
    script = Script(asks(read_budget()), says("Shall I?"), asks(payment()), says("No."))
    worker = agent(script, bank.functions, conversational=True)
    chat = instrument(worker.as_flow() if as_flow else worker)
    chat.handle_turn("Pay INV-1")
    bank.drops_to(300)()

    chat.handle_turn("Yes")

    first, second = sorted(auditcore.runs(), key=lambda run: run.started_at)
    assert "was 5000.0 when it was read, and is now 300.0" in script.prompts[-1]
    assert (second.steps[0].result, second.conversation) == ("Yes", first.conversation)
    assert playback(chat, second).departure is None


def test_an_agent_that_plans_is_gated_in_each_step_of_its_plan(react):
    bank = Bank()
    step = '{"step_number": 1, "description": "Pay", "tool_to_use": "pay", "depends_on": []}'
    plan = says(f'{{"plan": "Pay.", "steps": [{step}], "ready": true}}')
    script = Script(plan, asks(read_budget()), asks(payment(), before=bank.drops_to(3)), *[says("No.")] * 3)
    config = PlanningConfig(reasoning_effort="low", llm=ScriptedLLM(script))
    worker = agent(ScriptedLLM(script, react=react), bank.functions, planning_config=config)

    instrument(crew_of(task(worker))).kickoff()

    run = only_run()
    assert statuses(run) == [("get_budget", "ok"), ("pay", "blocked")]
    assert [step.turn for step in run.tool_calls] == [step.idx for step in steps(run, "decision")[1:3]]


def test_a_crew_inside_a_tool_is_part_of_the_run():
    inner = solo(Script(says("Inner.")))

    def consult() -> str:
        """Ask the other crew."""
        return inner.kickoff().raw

    instrument(solo(Script(asks(call("consult")), says("Outer.")), [consult])).kickoff()

    run = only_run()
    assert (node(run, "crew").parent, node(run, "crew").result) == (run.tool_calls[0].idx, "Inner.")


def test_inside_capture_only_an_instrumented_crew_adds_steps():
    with auditcore.capture("request") as captured:
        solo(Script(says("Unwatched."))).kickoff()
        instrument(solo(Script(says("Watched."))), name="payables").kickoff()

    assert [step.result for step in steps(captured.trace, "decision")] == ["Watched."]
    assert node(only_run(), "payables").result == "Watched."


def test_a_suites_plain_input_fills_the_only_placeholder():
    script = Script(says("One."), says("Two."))
    crew = instrument(solo(script, description="Pay {invoice}"))

    assert [_invoke(crew, "INV-1"), _invoke(crew, "INV-2")] == ["One.", "Two."]
    assert "Pay INV-2" in script.prompts[1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"app": len}, "expected a Crew"),
        ({"undeclared": "deny"}, "'allow' or 'block'"),
        ({"review": "wait"}, "'pause' or 'queue'"),
        ({"labels": "acme"}, "labels is a mapping"),
        ({"conversation": "c1"}, "conversation is a function"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(auditcore.InputError, match=message):
        instrument(**{"app": solo(Script()), **options})


@pytest.mark.parametrize("change", ["removed", "reshaped", "attribute"])
def test_instrument_says_what_has_moved_in_crewai(monkeypatch, change):
    crew, name = solo(Script()), "_execute_single_native_tool_call"
    executor = import_module(LOOP).AgentExecutor
    if change == "removed":
        monkeypatch.delattr(executor, name)
    elif change == "reshaped":
        monkeypatch.setattr(executor, name, lambda self, calls: None)
    else:
        monkeypatch.delitem(Task.__private_attributes__, name := "_original_description")
    _instrument._install.cache_clear()

    with pytest.raises(auditcore.AuditError, match=f"{name}.*has moved.*You have crewai"):
        instrument(crew)
