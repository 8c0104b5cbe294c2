import asyncio
import re
import threading

import agents
import pytest
from agents import (
    Agent,
    FunctionTool,
    GuardrailFunctionOutput,
    InputGuardrailTripwireTriggered,
    MaxTurnsExceeded,
    ModelBehaviorError,
    ModelSettings,
    OpenAIChatCompletionsModel,
    OpenAIResponsesModel,
    RunConfig,
    RunContextWrapper,
    RunHooks,
    Runner,
    ShellTool,
    SQLiteSession,
    ToolGuardrailFunctionOutput,
    ToolInputGuardrailTripwireTriggered,
    UserError,
    WebSearchTool,
    function_tool,
    handoff,
    input_guardrail,
    tool_input_guardrail,
)
from agents.extensions.handoff_filters import remove_all_tools
from agents.run import AgentRunner, get_default_agent_runner, set_default_agent_runner
from agents.testing import function_call
from agents.tracing import TracingProcessor, get_trace_provider, set_trace_provider
from agents.tracing.provider import DefaultTraceProvider
from openai import AsyncOpenAI
from pydantic import BaseModel

import auditcore
from auditcore_openai_agents import _items, _sdk, instrument
from support.bank import Bank, payment, read_budget
from support.openai_server import openai_server
from support.scripts import MODEL, Call, ModelDown, Script, asks, call, fails, says
from support.sdk_agents import (
    SEARCH,
    agent,
    every_way,
    only_run,
    restored,
    run,
    run_streamed,
    shell_call,
    statuses,
)

PAID = [("get_budget", "ok"), ("pay", "ok")]


def paying():
    return Script(asks(read_budget()), asks(payment()), says("Paid."))


@every_way
def test_each_way_to_run_gives_the_same_record(run):
    app = instrument(agent(paying(), Bank().functions, instructions="You pay invoices."))

    run(app, "Pay INV-1")

    trace = only_run()
    assert [(step.kind, step.agent, step.exec_preds) for step in trace.steps] == [
        ("message", "user", []),
        ("decision", "payer", [0]),
        ("tool_call", "payer", [1]),
        ("decision", "payer", [2]),
        ("tool_call", "payer", [3]),
        ("decision", "payer", [4]),
    ]
    assert statuses() == PAID
    assert (trace.name, trace.input, trace.final_output) == ("payer", "Pay INV-1", "Paid.")
    assert (trace.status, trace.system) == ("ok", "You pay invoices.")


@pytest.mark.parametrize("run", [run, run_streamed])
@pytest.mark.parametrize("api", [OpenAIResponsesModel, OpenAIChatCompletionsModel])
def test_both_apis_over_http(run, api):
    with openai_server(paying()) as server:
        model = api(MODEL, AsyncOpenAI(base_url=server.url, api_key="none", max_retries=0))
        settings = ModelSettings(include_usage=True)
        run(instrument(agent(None, Bank().functions, model=model, model_settings=settings)))

    trace = only_run()
    assert (statuses(), trace.final_output) == (PAID, "Paid.")
    assert (trace.usage.input_tokens, trace.usage.output_tokens, trace.steps[1].model) == (300, 30, MODEL)


def test_a_stream_that_reports_no_usage_is_unknown():
    with openai_server(Script(says("Hello."))) as server:
        model = OpenAIChatCompletionsModel(MODEL, AsyncOpenAI(base_url=server.url, api_key="none"))
        run_streamed(instrument(agent(None, model=model)))

    assert (only_run().usage.input_tokens, only_run().usage.cost_usd) == (None, None)


class Spans(TracingProcessor):
    def __init__(self):
        self.ended, self.traces = [], []

    def on_span_end(self, span):
        self.ended.append(span)

    def on_trace_start(self, trace):
        self.traces.append(trace.trace_id)

    on_trace_end = on_span_start = shutdown = force_flush = lambda *_: None


@pytest.fixture
def spans():
    """Tracing is on, with this processor in place of the uploader."""
    before, provider, processor = get_trace_provider(), DefaultTraceProvider(), Spans()
    set_trace_provider(provider)
    agents.set_trace_processors([processor])
    provider.set_disabled(False)
    yield processor
    set_trace_provider(before)


@pytest.mark.parametrize("run", [run, run_streamed])
@pytest.mark.parametrize("disabled", [False, True])
def test_tracing_on_or_off_changes_nothing_and_keeps_its_own_trace(spans, run, disabled):
    app = instrument(agent(paying(), Bank(review=True).functions))
    config = RunConfig(tracing_disabled=disabled, trace_include_sensitive_data=False)

    state = restored(app, run(app, run_config=config))
    state.approve(*state.get_interruptions())
    run(app, state, run_config=config)

    assert statuses() == [("get_budget", "ok"), ("pay", "held"), ("pay", "ok")]
    assert only_run().tool_calls[0].args == {"team": "ops"}
    assert len({span.trace_id for span in spans.ended}) == len(spans.traces) == (0 if disabled else 1)


@every_way
def test_running_out_of_turns_ends_the_run_as_an_error(run):
    app = instrument(agent(paying(), Bank().functions))

    with pytest.raises(MaxTurnsExceeded):
        run(app, max_turns=1)

    assert (only_run().status, statuses()) == ("error", [("get_budget", "ok")])
    assert "Max turns" in only_run().error


@every_way
def test_a_model_error_is_a_failed_turn(run):
    with pytest.raises(ModelDown):
        run(instrument(agent(Script(fails()))))

    trace = only_run()
    assert (trace.status, trace.steps[-1].kind, trace.steps[-1].status) == ("error", "decision", "error")


def test_a_stream_that_nobody_reads_and_that_outlives_its_capture_is_recorded_whole():
    bank = Bank()
    app = instrument(agent(paying(), bank.functions))

    async def main():
        with auditcore.capture("request"):
            result = Runner.run_streamed(app, "Pay INV-1")
        await result.run_loop_task

    asyncio.run(main())

    assert (statuses(), len(bank.payments), only_run().status) == (PAID, 1, "ok")


@pytest.mark.parametrize("at_once", [True, False])
def test_a_cancelled_stream_ends_its_run(at_once):
    async def main():
        started = asyncio.Event()

        async def wait() -> str:
            started.set()
            await asyncio.Event().wait()

        result = Runner.run_streamed(instrument(agent(Script(asks(call("wait"))), [wait])), "Go")
        if not at_once:
            await started.wait()
        result.cancel()
        await asyncio.wait([result.run_loop_task])

    asyncio.run(main())

    assert (only_run().status, statuses()) == ("error", [] if at_once else [("wait", "error")])


def test_a_sibling_that_is_cancelled_in_mid_write_is_in_doubt():
    async def main():
        started = asyncio.Event()

        @auditcore.writes("mail")
        async def send() -> str:
            started.set()
            await asyncio.Event().wait()

        @function_tool(failure_error_function=None)
        async def explode() -> str:
            await started.wait()
            raise ValueError("no")

        await Runner.run(
            instrument(agent(Script(asks(call("send"), call("explode"))), [send, explode])), "Go"
        )

    with pytest.raises(UserError):
        asyncio.run(main())

    assert sorted(statuses()) == [("explode", "error"), ("send", "in_doubt")]


def test_a_tool_that_times_out_is_an_error():
    @function_tool(timeout=0.01)
    async def wait() -> str:
        await asyncio.Event().wait()

    run(instrument(agent(Script(asks(call("wait")), says("Too slow.")), [wait])))

    assert (statuses(), only_run().status) == ([("wait", "error")], "ok")


@pytest.mark.parametrize(
    ("options", "config", "told"),
    [
        ({}, None, "An error occurred while running the tool"),
        ({"failure_error_function": lambda _, error: f"Sorry: {error}"}, None, "Sorry: offline"),
        ({}, RunConfig(tool_error_formatter=lambda failed: f"Oops: {failed.error}"), "Oops: offline"),
    ],
)
def test_a_failure_is_recorded_and_the_model_is_told_what_it_was_before(options, config, told):
    def look_up() -> str:
        raise ConnectionError("offline")

    script = Script(asks(call("look_up")), says("No luck."))

    run(instrument(agent(script, [function_tool(look_up, **options)])), run_config=config)

    (step,) = only_run().tool_calls
    assert (step.status, step.error, step.result) == ("error", "ConnectionError: offline", None)
    assert told in script.prompts[-1]


class Receipt(BaseModel):
    number: int


@pytest.mark.parametrize("options", [{"failure_error_function": None}, {"output_type": Receipt}])
def test_a_refusal_reaches_the_model_whatever_the_tool_does_with_errors(options):
    script = Script(asks(payment()), says("I could not."))

    run(instrument(agent(script, [function_tool(Bank().pay, **options)])))

    assert statuses() == [("pay", "blocked")]
    assert re.search(r"Call .*get_budget.* first", script.prompts[-1])


def test_a_hand_made_tool_is_recorded_and_its_inner_write_is_gated():
    bank, contexts = Bank(), []

    async def settle(context: RunContextWrapper, arguments: str):
        contexts.append(type(context))
        return bank.pay("ops", "INV-1", 5)

    script = Script(asks(call("settle")), says("I could not."))

    run(instrument(agent(script, [FunctionTool("settle", "", {}, settle)])))

    assert (statuses(), contexts) == ([("settle", "blocked"), ("pay", "blocked")], [RunContextWrapper])
    assert re.search(r"Call .*get_budget.* first", script.prompts[-1])


def test_a_renamed_tool_is_still_one_step():
    bank = Bank()
    script = Script(asks(call("budget", team="ops")), asks(payment()), says("Paid."))

    run(instrument(agent(script, [function_tool(bank.get_budget, name_override="budget"), bank.pay])))

    assert statuses() == [("budget", "ok"), ("pay", "ok")]


@pytest.mark.parametrize("arguments", ['{"team": "ops", ', '{"amount": NaN}', '{"team": "ops"}'])
def test_bad_arguments_for_a_write_are_an_error_and_not_a_pause(arguments):
    script = Script(asks(function_call("pay", arguments, call_id="bad")), says("Sorry."))

    result = run(instrument(agent(script, Bank(review=True).functions)))

    assert (result.final_output, statuses(), auditcore.reviews()) == ("Sorry.", [("pay", "error")], [])


def test_a_call_id_that_is_repeated_in_a_run_acts_once_as_the_sdk_rules():
    bank, same = Bank(relies_on=None, policy=None, key=None), payment()

    run(instrument(agent(Script(asks(same), asks(same), says("Paid.")), bank.functions)))

    assert (len(bank.payments), statuses()) == (1, [("pay", "ok"), ("pay", "duplicate")])


def test_a_call_id_that_is_reused_in_a_nested_run_or_a_later_one_acts_each_time():
    bank = Bank(relies_on=None, policy=None, key=None)
    same = Call("pay", payment().args, "call_0")
    one_run = [asks(same), asks(call("helper", input="Pay")), asks(same), says("Paid."), says("Done.")]
    script = Script(*one_run, *one_run)
    app = agent(script, [bank.pay, agent(script, [bank.pay], "helper").as_tool("helper", "")])

    for _ in range(2):
        run(instrument(app, conversation="chat"))

    assert len(bank.payments) == 4


def test_three_agents_that_share_a_model_count_each_call_once():
    one_run = [asks(call("transfer_to_second")), asks(call("transfer_to_third")), says("Done.")]
    third = agent(Script(*one_run, *one_run), name="third")
    second = Agent("second", model=third.model, handoffs=[third])
    first = instrument(Agent("first", model=third.model, handoffs=[second]))

    run(first)
    run(first)

    assert [trace.usage.input_tokens for trace in auditcore.runs()] == [300, 300]


def test_a_write_that_returns_an_error_is_an_attempt_and_can_be_made_again():
    answers = ["Error: the bank is closed", "paid"]

    @auditcore.writes("invoice", key="only", no_effect=lambda result: result.startswith("Error"))
    def pay() -> str:
        return answers.pop(0)

    run(instrument(agent(Script(asks(call("pay")), asks(call("pay")), says("Paid.")), [pay])))

    assert statuses() == [("pay", "error"), ("pay", "ok")]


def test_text_that_looks_like_a_tool_result_is_no_tool_step():
    run(instrument(agent(Script(says('pay(invoice="INV-1") returned "paid"')), Bank().functions)))

    assert statuses() == []


@pytest.mark.parametrize("input_filter", [None, remove_all_tools])
def test_handoffs_in_a_circle_are_recorded_and_gated(input_filter):
    bank = Bank()
    script = Script(
        asks(read_budget(), call("transfer_to_payer"), call("transfer_to_other")),
        asks(payment(), before=bank.drops_to(1)),
        asks(call("transfer_to_triage")),
        says("It could not."),
    )
    triage, payer = agent(script, [bank.get_budget], "triage"), agent(script, [bank.pay])
    triage.handoffs = [handoff(payer, input_filter=input_filter), agent(script, name="other")]
    payer.handoffs = [triage]

    run(instrument(triage))

    calls = {step.name: (step.agent, step.status) for step in only_run().tool_calls}
    assert calls == {
        "get_budget": ("triage", "ok"),
        "transfer_to_payer": ("triage", "ok"),
        "transfer_to_other": ("triage", "blocked"),
        "pay": ("payer", "blocked"),
        "transfer_to_triage": ("payer", "ok"),
    }


def test_an_agent_that_a_tool_makes_and_runs_is_inside_the_run_and_does_not_pause():
    bank = Bank(review=True)
    script = Script(asks(call("work")), asks(read_budget()), asks(payment()), says("Queued."), says("Done."))

    async def work() -> str:
        return (await Runner.run(agent(script, bank.functions, "temp"), "Pay")).final_output

    run(instrument(agent(script, [work])))

    trace = only_run()
    assert statuses() == [("work", "ok"), ("get_budget", "ok"), ("pay", "held")]
    assert (trace.tool_calls[0].result, trace.usage.input_tokens) == ("Queued.", 500)
    assert [step.result for step in trace.steps if step.kind == "message"] == ["Go"]


def test_a_streamed_agent_tool_and_a_subclass_that_lists_its_own_tools_are_covered():
    bank = Bank()

    class Lister(Agent):
        async def get_all_tools(self, run_context):
            return [*await super().get_all_tools(run_context), function_tool(bank.pay)]

    script = Script(
        asks(call("helper", input="Pay")), asks(read_budget()), asks(payment()), *[says("Ok.")] * 2
    )
    plain = agent(script, [bank.get_budget])
    helper = Lister("helper", tools=plain.tools, model=plain.model)

    run(instrument(agent(script, [helper.as_tool("helper", "", on_stream=lambda _: None)])))

    assert statuses() == [("helper", "ok"), *PAID]


def test_a_session_is_the_conversation_and_its_history_is_not_stored_again():
    bank, session = Bank(), SQLiteSession("customer-7")
    script = Script(asks(read_budget()), says("5000 is left. Pay?"), asks(payment()), says("I could not."))
    app = instrument(agent(script, bank.functions))

    run(app, "What is left?", session=session)
    bank.drops_to(300)()
    run(app, "Yes, pay", session=session)

    (second,) = (trace for trace in auditcore.runs(conversation="customer-7") if trace.input == "Yes, pay")
    assert [step.kind for step in second.steps] == ["message", "decision", "tool_call", "decision"]
    assert "was 5000.0 when it was read, and is now 300.0" in second.tool_calls[0].error


@pytest.mark.parametrize(
    ("options", "settings"),
    [
        ({}, {"run_config": RunConfig(group_id="chat")}),
        ({}, {"run_config": {"group_id": "chat"}}),
        ({"conversation": lambda context: context["chat"]}, {"context": {"chat": "chat"}}),
    ],
)
def test_of_a_history_that_is_passed_by_hand_only_the_new_message_is_recorded(options, settings):
    script = Script(asks(read_budget()), says("Pay?"), asks(payment()), says("Paid."))
    app, yes = instrument(agent(script, Bank().functions), **options), {"role": "user", "content": "Yes"}

    first = run(app, "What is left?", **settings)
    run(app, [*first.to_input_list(), yes], **settings)

    (second,) = (trace for trace in auditcore.runs(conversation="chat") if trace.input == [yes])
    assert [step.result for step in second.steps if step.kind == "message"] == ["Yes"]
    assert statuses(second) == [("pay", "ok")]


def test_a_call_that_a_guardrail_rejects_is_recorded_with_its_reason():
    bank = Bank()
    rejects = tool_input_guardrail(lambda _: ToolGuardrailFunctionOutput.reject_content("Not on Sundays"))
    tools = [bank.get_budget, function_tool(bank.pay, tool_input_guardrails=[rejects])]

    run(instrument(agent(paying(), tools)))

    step = only_run().tool_calls[1]
    assert (step.status, step.error, bank.payments) == ("blocked", "Not on Sundays", [])


def test_a_call_that_trips_a_guardrail_is_recorded_as_blocked():
    trips = tool_input_guardrail(lambda _: ToolGuardrailFunctionOutput.raise_exception())
    tools = [function_tool(Bank().get_budget, tool_input_guardrails=[trips])]

    with pytest.raises(ToolInputGuardrailTripwireTriggered):
        run(instrument(agent(paying(), tools)))

    assert (only_run().status, statuses()) == ("error", [("get_budget", "blocked")])


@every_way
def test_a_payment_that_outruns_a_slow_input_guardrail_is_in_the_record(run):
    paid, tripped = threading.Event(), threading.Event()

    @input_guardrail
    async def slow(*_):
        await asyncio.to_thread(paid.wait, 60)
        tripped.set()
        return GuardrailFunctionOutput(None, tripwire_triggered=True)

    @auditcore.writes("invoice")
    async def pay() -> str:
        paid.set()
        return "paid"

    script = Script(asks(call("pay")), says("Paid.", before=lambda: tripped.wait(60)))

    with pytest.raises(InputGuardrailTripwireTriggered):
        run(instrument(agent(script, [pay], input_guardrails=[slow])))

    assert (only_run().status, statuses()) == ("error", [("pay", "ok")])
    assert "guardrail" in only_run().error.lower()
    auditcore.configure(lock_timeout=1)
    assert auditcore.writes("invoice")(lambda: "no lock is left behind")()


def test_hosted_and_shell_tools_are_recorded_as_not_gated():
    script = Script(asks(SEARCH, shell_call("ls")), says("Done."))

    run(instrument(agent(script, [WebSearchTool(), ShellTool(executor=lambda _: "notes.txt")])))

    search, shell = only_run().tool_calls
    assert (search.name, search.node_attrs) == ("web_search", {"hosted": True, "gated": False})
    assert search.args["action"]["query"] == "rates"
    assert (shell.name, shell.status, shell.node_attrs) == ("shell", "ok", {"gated": False})
    assert "notes.txt" in str(shell.result)


def test_a_shell_command_that_its_callback_rejects_is_blocked():
    shell = ShellTool(
        executor=lambda _: 1 / 0, needs_approval=True, on_approval=lambda *_: {"approve": False}
    )

    run(instrument(agent(Script(asks(shell_call("rm notes.txt")), says("No.")), [shell])))

    assert statuses() == [("shell", "blocked")]


def test_a_bug_in_the_adapters_own_recording_neither_stops_the_run_nor_opens_the_gate(monkeypatch):
    monkeypatch.setattr(_items, "text", lambda _: 1 / 0)
    bank = Bank()
    script = Script(asks(read_budget(), payment("early")), asks(payment()), says("Paid."))

    with pytest.warns(auditcore.AuditWarning, match="ZeroDivisionError"):
        result = run(instrument(agent(script, bank.functions)))

    assert (result.final_output, bank.payments, only_run().status) == (
        "Paid.",
        [("INV-1", 4200)],
        "incomplete",
    )


def test_blocking_undeclared_tools_withholds_those_that_cannot_be_gated_and_reaches_nested_agents():
    def wipe() -> str:
        raise AssertionError

    script = Script(asks(call("helper", input="Wipe")), asks(call("wipe")), says("No."), says("No."))
    app = agent(script, [WebSearchTool(), agent(script, [wipe], "helper").as_tool("helper", "")])

    with pytest.warns(auditcore.AuditWarning, match="not offered web_search"):
        run(instrument(app, undeclared="block"))

    assert [tool.name for tool in app.model.calls[0].tools] == ["helper"]
    assert statuses() == [("helper", "ok"), ("wipe", "blocked")]


def test_a_tool_that_is_disabled_while_the_model_thinks_does_not_run():
    bank, switch = Bank(), {"on": True}
    tool = function_tool(bank.get_budget, is_enabled=lambda *_: switch["on"])
    script = Script(asks(read_budget(), before=lambda: switch.update(on=False)))

    with pytest.raises(ModelBehaviorError, match="disabled"):
        run(instrument(agent(script, [tool])))

    assert (bank.reads, statuses()) == (0, [("get_budget", "blocked")])


def test_the_callers_hooks_still_fire_with_their_own_tools():
    seen = []

    class Mine(RunHooks):
        async def on_tool_end(self, context, agent, tool, result):
            seen.append(tool)

    app = instrument(agent(paying(), Bank().functions))

    run(app, hooks=Mine())

    assert list(map(id, seen)) == list(map(id, app.tools))


def test_labels_come_from_the_context_and_a_broken_function_blocks_only_what_needs_them():
    bank = Bank(key="{labels.tenant}/{invoice}")
    app = instrument(agent(paying(), bank.functions), labels=lambda context: {"tenant": context["tenant"]})

    with pytest.warns(auditcore.AuditWarning, match="KeyError"):
        run(app, context={})
    assert statuses() == [("get_budget", "ok"), ("pay", "blocked")]

    run(app.clone(model=agent(paying()).model), context={"tenant": "north"})
    assert [statuses(trace) for trace in auditcore.runs(labels={"tenant": "north"})] == [PAID]


def test_a_second_instrument_keeps_the_options_of_the_first():
    app = agent(Script(says("Hello.")))

    assert instrument(instrument(app, name="desk"), labels={"release": "7"}) is app
    run(app)

    assert (only_run().name, only_run().labels) == ("desk", {"release": "7"})


@pytest.fixture
def own_runner():
    class Counting(AgentRunner):
        runs = 0

        async def run(self, *args, **settings):
            self.runs += 1
            return await super().run(*args, **settings)

    before = get_default_agent_runner()
    yield Counting()
    set_default_agent_runner(before)


def test_a_runner_that_was_there_first_still_runs(own_runner):
    set_default_agent_runner(own_runner)

    run(instrument(agent(Script(says("Hello.")))))

    assert (own_runner.runs, only_run().final_output) == (1, "Hello.")


@every_way
def test_a_runner_that_displaces_ours_runs_behind_it(own_runner, run):
    app = instrument(agent(Script(says("Hello."))))
    set_default_agent_runner(own_runner)

    run(app)

    assert (only_run().final_output, get_default_agent_runner()._previous) == ("Hello.", own_runner)


def test_a_private_name_that_has_moved_is_reported_at_instrument(monkeypatch):
    monkeypatch.delattr(agents.Handoff, "_agent_ref")
    _sdk.check.cache_clear()

    with pytest.raises(auditcore.AuditError, match=r"needs agents.handoffs:Handoff._agent_ref.*supports"):
        instrument(Agent("payer"))


@pytest.mark.parametrize(
    ("app", "options", "message"),
    [
        (Runner, {}, "takes an agents.Agent"),
        (Agent("payer"), {"undeclared": "deny"}, "'allow' or 'block', not 'deny'"),
        (Agent("payer"), {"review": True}, "'pause' or 'queue'"),
        (Agent("payer"), {"labels": "north"}, "a mapping or a function"),
    ],
)
def test_mistakes_are_named(app, options, message):
    with pytest.raises(auditcore.InputError, match=message):
        instrument(app, **options)
