"""One set of scenarios, which every adapter passes on its real framework."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

import auditcore
from auditcore._log.log import Log
from support.bank import Bank, payment, read_budget
from support.openai_server import openai_server
from support.scripts import MODEL, ModelDown, Script, asks, call, fails, says

PATIENCE = 60


def instrumented(driver, script, functions, *, helper=None, url=None, **options):
    return driver.adapter.instrument(driver.build(script, functions, helper=helper, url=url), **options)


def only_run():
    (run,) = auditcore.runs()
    return run


def statuses(run):
    return [(step.name, step.status) for step in run.tool_calls]


def observed_calls(run, step):
    """The tool calls that a step is seen to rest on."""
    sources = [(run.steps[edge.src_idx], edge) for edge in step.deps if edge.grade == "observed"]
    return [(source.name, edge.resource) for source, edge in sources if source.kind == "tool_call"]


def decisions(run):
    return [step for step in run.steps if step.kind == "decision"]


def test_the_quick_start_pays_and_records_what_the_payment_rested_on(driver):
    bank = Bank()
    script = Script(asks(read_budget()), asks(payment()), says("Paid."))

    result = driver.run(instrumented(driver, script, bank.functions), "Pay INV-1")

    run = only_run()
    read, paid = run.tool_calls
    assert (result.output, run.status, bank.payments) == ("Paid.", "ok", [("INV-1", 4200)])
    assert statuses(run) == [("get_budget", "ok"), ("pay", "ok")]
    assert (read.args, read.result, paid.result) == ({"team": "ops"}, 5000.0, "paid INV-1")
    assert observed_calls(run, paid) == [("get_budget", "budget:ops")]
    assert [read.turn, paid.turn] == [step.idx for step in decisions(run)[:2]]
    assert decisions(run)[-1].result == "Paid."


def test_a_stale_read_blocks_the_write_and_the_model_is_told_why(driver):
    bank = Bank()
    script = Script(asks(read_budget()), asks(payment(), before=bank.drops_to(300)), says("I could not."))

    result = driver.run(instrumented(driver, script, bank.functions), "Pay INV-1")

    run = only_run()
    assert (result.output, run.status, bank.payments) == ("I could not.", "ok", [])
    assert statuses(run) == [("get_budget", "ok"), ("pay", "blocked")]
    assert observed_calls(run, run.tool_calls[1]) == [("get_budget", "budget:ops")]
    assert "was 5000.0 when it was read, and is now 300.0" in script.prompts[-1]


def test_harmless_drift_lets_the_write_run(driver):
    bank = Bank()
    script = Script(asks(read_budget()), asks(payment(), before=bank.drops_to(4900)), says("Paid."))

    driver.run(instrumented(driver, script, bank.functions), "Pay INV-1")

    (evidence,) = only_run().tool_calls[1].guard.evidence
    assert bank.payments == [("INV-1", 4200)]
    assert (evidence.seen, evidence.live) == (5000.0, 4900.0)


def test_a_write_asked_for_in_the_same_turn_as_its_read_is_blocked(driver):
    bank = Bank()
    script = Script(asks(read_budget(), payment()), says("I could not."))

    driver.run(instrumented(driver, script, bank.functions), "Pay INV-1")

    assert bank.payments == []
    assert sorted(statuses(only_run())) == [("get_budget", "ok"), ("pay", "blocked")]


def test_a_retry_after_the_payment_pays_once(driver):
    bank = Bank()
    attempts = [
        turn for end in (fails(), says("Paid.")) for turn in (asks(read_budget()), asks(payment()), end)
    ]
    script = Script(*attempts)
    app = instrumented(driver, script, bank.functions)

    with suppress(ModelDown):
        driver.run(app, "Pay INV-1")
    if not script.finished:  # Not every framework retries by itself.
        driver.run(app, "Pay INV-1")

    paid = [step for run in auditcore.runs() for step in run.tool_calls if step.name == "pay"]
    assert bank.payments == [("INV-1", 4200)]
    assert sorted((step.status, step.result) for step in paid) == [
        ("duplicate", "paid INV-1"),
        ("ok", "paid INV-1"),
    ]


@pytest.mark.parametrize("review", ["pause", "queue"])
@pytest.mark.parametrize(("budget", "payments"), [(5000, [("INV-1", 4200)]), (300, [])])
def test_an_approved_write_is_checked_again_after_the_wait(driver, review, budget, payments):
    bank = Bank(review=True)
    script = Script(asks(read_budget()), asks(payment()), says("That is all."))
    app = instrumented(driver, script, bank.functions, review=review)
    paused = review == "pause" and driver.pauses

    result = driver.run(app, "Pay INV-1")

    (waiting,) = auditcore.reviews()
    assert (waiting.tool, waiting.arguments["amount"], bank.payments) == ("pay", 4200, [])
    assert statuses(only_run())[-1] == ("pay", "held")
    assert only_run().status == ("paused" if paused else "ok")
    assert result.output == (None if paused else "That is all.")
    assert paused or "waits for a person's decision" in script.prompts[-1]

    bank.drops_to(budget)()
    auditcore.approve(waiting.id, by="finance")
    if paused:
        assert driver.resume(app, result).output == "That is all."
    else:
        with suppress(auditcore.ActionBlocked):
            auditcore.execute(waiting.id)

    run = only_run()
    assert bank.payments == payments
    assert statuses(run)[-1] == ("pay", "ok" if payments else "blocked")
    assert run.status == "ok"
    assert "error" not in {step.status for step in run.steps}


def test_a_rejected_write_never_runs(driver):
    bank = Bank(review=True)
    script = Script(asks(read_budget()), asks(payment()), says("That is all."))
    app = instrumented(driver, script, bank.functions)
    result = driver.run(app, "Pay INV-1")
    (waiting,) = auditcore.reviews()

    auditcore.reject(waiting.id, by="finance", reason="the vendor is unknown")

    if driver.pauses:
        driver.resume(app, result)
        assert "the vendor is unknown" in script.prompts[-1]
        assert statuses(only_run())[-1] == ("pay", "blocked")
    with pytest.raises(auditcore.ActionBlocked):
        auditcore.execute(waiting.id)
    assert bank.payments == []


def test_parallel_calls_that_finish_in_reverse_keep_their_own_results(driver):
    second_is_done = threading.Event()

    def look_up(city: str) -> str:
        """The weather in a city."""
        if city == "Oslo":
            assert second_is_done.wait(PATIENCE)
        second_is_done.set()
        return {"Oslo": "snow", "Lima": "fog"}[city]

    script = Script(asks(call("look_up", city="Oslo"), call("look_up", city="Lima")), says("Done."))

    driver.run(instrumented(driver, script, [look_up]), "The weather, please")

    run = only_run()
    one, other = run.tool_calls
    assert {step.args["city"]: step.result for step in (one, other)} == {"Oslo": "snow", "Lima": "fog"}
    assert one.turn == other.turn == decisions(run)[0].idx
    assert one.idx not in [*other.exec_preds, *(edge.src_idx for edge in other.deps)]
    assert other.idx not in [*one.exec_preds, *(edge.src_idx for edge in one.deps)]


def test_two_runs_at_once_give_two_traces(driver):
    bank, both_have_read = Bank(), threading.Barrier(2, timeout=PATIENCE)
    teams = ("alpha", "bravo")
    turns = {
        team: [
            asks(read_budget(team)),
            asks(payment(f"INV-{team}", 10, team), before=both_have_read.wait),
            says(f"Paid for {team}."),
        ]
        for team in teams
    }
    app = instrumented(driver, Script(**turns), bank.functions)

    with ThreadPoolExecutor(2) as pool:
        results = list(pool.map(lambda team: driver.run(app, f"Pay for {team}"), teams))

    runs = sorted(auditcore.runs(), key=lambda run: run.tool_calls[0].args["team"])
    assert [result.output for result in results] == ["Paid for alpha.", "Paid for bravo."]
    for team, run in zip(teams, runs, strict=True):
        assert [(step.args["team"], step.status) for step in run.tool_calls] == [(team, "ok")] * 2
        assert observed_calls(run, run.tool_calls[1]) == [("get_budget", f"budget:{team}")]
        assert len(decisions(run)) == 3


def test_a_nested_agent_is_recorded_and_gated_inside_the_run(driver):
    bank, handing_over = Bank(), driver.delegate("Pay INV-1")
    inner = [asks(read_budget()), asks(payment(), before=bank.drops_to(300)), says("I could not.")]
    script = Script(asks(handing_over), *inner, says("The helper could not."))

    result = driver.run(instrumented(driver, script, [], helper=bank.functions), "Have INV-1 paid")

    run = only_run()
    outer, read, refused = run.tool_calls
    assert (result.output, bank.payments) == ("The helper could not.", [])
    assert statuses(run) == [(handing_over.name, "ok"), ("get_budget", "ok"), ("pay", "blocked")]
    assert observed_calls(run, refused) == [("get_budget", "budget:ops")]
    assert "is now 300.0" in script.prompts[-2]
    assert read.agent != outer.agent
    around = read
    while around.parent is not None and around is not outer:
        around = run.steps[around.parent]
    assert around is outer


def test_a_failing_tool_is_recorded_as_an_error(driver):
    def look_up(city: str) -> str:
        """The weather in a city."""
        raise ConnectionError("the station is offline")

    script = Script(asks(call("look_up", city="Oslo")), says("No luck."))

    with suppress(ConnectionError):  # Some frameworks end the run, and others tell the model.
        driver.run(instrumented(driver, script, [look_up]), "The weather, please")

    steps = only_run().tool_calls
    assert {(step.name, step.status) for step in steps} == {("look_up", "error")}
    assert "the station is offline" in steps[0].error


def test_a_write_that_raises_is_in_doubt_and_is_not_tried_again(driver):
    sent = []

    @auditcore.writes("mail:{to}")
    def send(to: str) -> str:
        """Send the reminder."""
        sent.append(to)
        raise TimeoutError("no answer from the mail server")

    script = Script(asks(call("send", to="billing")), asks(call("send", to="billing")), says("Unsure."))

    with suppress(TimeoutError):
        driver.run(instrumented(driver, script, [send]), "Remind billing")

    first, *later = only_run().tool_calls
    assert (sent, first.status) == (["billing"], "in_doubt")
    assert {step.status for step in later} <= {"blocked"}


def test_tokens_are_exact_when_agents_share_a_model_across_runs(driver):
    def one_run():
        return [asks(driver.delegate("Say hello")), says("Hello.", tokens_cached=40), says("It said hello.")]

    app = instrumented(driver, Script(*one_run(), *one_run()), [], helper=Bank().functions)

    driver.run(app, "Greet me")
    driver.run(app, "Greet me again")

    runs = list(auditcore.runs())
    assert [(run.usage.input_tokens, run.usage.output_tokens) for run in runs] == [(300, 30)] * 2
    assert [step.tokens_cached or 0 for step in decisions(runs[0])] == [0, 40, 0]


def test_usage_that_is_not_reported_is_unknown(driver):
    script = Script(asks(read_budget()), says("5000.", tokens_in=None))

    driver.run(instrumented(driver, script, Bank().functions), "What is left?")

    assert (only_run().usage.input_tokens, only_run().usage.cost_usd) == (None, None)


@pytest.mark.filterwarnings("ignore::auditcore.AuditWarning")
def test_with_a_broken_store_the_agent_goes_on_and_no_write_runs(driver, tmp_path):
    (tmp_path / "taken").write_text("a file, where the store's folder should be")
    auditcore.configure(store=tmp_path / "taken" / "log.db")
    bank = Bank()
    script = Script(asks(read_budget()), asks(payment()), says("I could not."))

    with pytest.warns(auditcore.AuditWarning, match="could not record"):
        result = driver.run(instrumented(driver, script, bank.functions), "Pay INV-1")

    assert (result.output, bank.payments) == ("I could not.", [])
    assert "5000" in script.prompts[1]
    assert "could not be checked" in script.prompts[2]


@pytest.mark.filterwarnings("ignore::auditcore.AuditWarning")
def test_a_recorder_that_breaks_after_the_payment_does_not_repeat_it(driver, monkeypatch):
    def broken(*_, **__):
        raise OSError("the disk is full")

    bank = Bank()
    last = says("Paid.", before=lambda: monkeypatch.setattr(Log, "append", broken))
    script = Script(asks(read_budget()), asks(payment()), last)

    with pytest.warns(auditcore.AuditWarning, match="the disk is full"):
        result = driver.run(instrumented(driver, script, bank.functions), "Pay INV-1")

    assert (result.output, bank.payments, len(script.prompts)) == ("Paid.", [("INV-1", 4200)], 3)
    assert only_run().status == "incomplete"


def record_for_playback(driver):
    """A run with decorated and plain tools. Returns it, its functions, and a count of their real calls."""
    bank, notes = Bank(), []

    def note(text: str) -> str:
        """Leave a note."""
        notes.append(text)
        return "noted"

    script = Script(asks(read_budget()), asks(payment()), asks(call("note", text="paid")), says("Paid."))
    driver.run(instrumented(driver, script, [*bank.functions, note]), "Pay INV-1")
    return only_run(), [*bank.functions, note], lambda: bank.reads + len(bank.payments) + len(notes)


def test_playback_makes_no_request_and_has_no_effect(driver):
    run, functions, real_calls = record_for_playback(driver)
    calls_before, silent = real_calls(), Script()

    played = driver.adapter.playback(instrumented(driver, silent, functions), run.id)

    assert played.departure is None
    assert statuses(played.trace) == statuses(run)
    assert (silent.prompts, real_calls()) == ([], calls_before)
    assert len(only_run().steps) == len(run.steps)


def test_playback_names_the_first_step_at_which_the_code_departs(driver):
    run, (get_budget, _, note), real_calls = record_for_playback(driver)
    calls_before = real_calls()

    played = driver.adapter.playback(instrumented(driver, Script(), [get_budget, note]), run)

    paid = run.tool_calls[1]
    assert played.departure.step in (paid.idx, paid.turn)
    assert "pay" in played.departure.reason
    assert real_calls() == calls_before


def test_playback_says_when_a_value_that_it_needs_is_redacted(driver):
    def get_login() -> dict:
        """The service's login."""
        return {"user": "ops", "password": "correct horse battery staple"}

    script = Script(asks(call("get_login")), says("Got it."))
    app = instrumented(driver, script, [get_login])
    driver.run(app, "Log in")

    with pytest.raises(auditcore.InputError, match="redacted"):
        driver.adapter.playback(app, only_run())


def test_the_real_http_client_is_recorded_and_gated(driver):
    bank = Bank()
    script = Script(
        asks(read_budget(), tokens_cached=60),
        asks(payment(), before=bank.drops_to(300)),
        says("I could not."),
    )

    with openai_server(script) as server:
        result = driver.run(instrumented(driver, script, bank.functions, url=server.url), "Pay INV-1")

    run = only_run()
    assert (result.output, bank.payments, len(server.requests)) == ("I could not.", [], 3)
    assert statuses(run) == [("get_budget", "ok"), ("pay", "blocked")]
    assert "is now 300.0" in script.prompts[-1]
    assert (run.usage.input_tokens, run.usage.output_tokens, decisions(run)[0].tokens_cached) == (300, 30, 60)
    assert all(step.model.startswith(MODEL) for step in decisions(run))
    assert run.usage.cost_usd > 0


def test_instrumenting_twice_changes_nothing(driver):
    script = Script(asks(read_budget()), says("5000."))

    driver.run(driver.adapter.instrument(instrumented(driver, script, Bank().functions)), "What is left?")

    assert (len(decisions(only_run())), statuses(only_run())) == (2, [("get_budget", "ok")])


def test_an_app_that_was_not_instrumented_records_no_steps(driver):
    watched = instrumented(driver, Script(says("Watched.")), [])
    plain = driver.build(Script(asks(read_budget()), says("Unwatched.")), Bank().functions)

    driver.run(watched, "Hello")
    assert driver.run(plain, "Hello").output == "Unwatched."

    assert [step.result for step in decisions(only_run())] == ["Watched."]


def test_undeclared_tools_can_be_blocked(driver):
    wiped = []

    def wipe(table: str) -> str:
        """Empty a table."""
        wiped.append(table)
        return "gone"

    script = Script(asks(read_budget()), asks(call("wipe", table="users")), says("I could not."))

    driver.run(instrumented(driver, script, [Bank().get_budget, wipe], undeclared="block"), "Clean up")

    assert wiped == []
    assert statuses(only_run()) == [("get_budget", "ok"), ("wipe", "blocked")]
    assert "neither `reads` nor `writes`" in script.prompts[-1]


def test_labels_and_the_name_reach_the_run_and_its_keys(driver):
    bank = Bank(key="{labels.tenant}/{invoice}")

    for tenant in ("north", "south"):
        script = Script(asks(read_budget()), asks(payment()), says("Paid."))
        app = instrumented(driver, script, bank.functions, labels={"tenant": tenant}, name="payables")
        driver.run(app, "Pay INV-1")

    assert len(bank.payments) == 2
    assert {(run.name, run.labels["tenant"]) for run in auditcore.runs()} == {
        ("payables", "north"),
        ("payables", "south"),
    }


def test_the_quick_start_lints_clean_with_no_model_call(driver):
    bank, silent = Bank(), Script()

    report = auditcore.analyze_plan(instrumented(driver, silent, bank.functions))

    assert (list(report.findings), silent.prompts, bank.reads) == ([], [], 0)
    assert any("invoice:{invoice}" in node.writes for node in report.plan.nodes)
