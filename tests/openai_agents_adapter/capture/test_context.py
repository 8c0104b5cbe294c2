"""The run's context in templates, and `undeclared="block"` among several agents."""

from dataclasses import dataclass

import pytest
from agents import RunContextWrapper, function_tool, handoff

from auditcore import writes
from auditcore_openai_agents import guard, instrument
from support.scripts import Script, asks, call, says
from support.sdk_agents import agent, only_run, run, statuses


@dataclass
class Passenger:
    booking: str


@pytest.mark.parametrize("guarded", [False, True])
def test_a_template_names_a_value_of_the_context(guarded):
    cancelled = []

    def cancel(ctx: RunContextWrapper[Passenger]) -> str:
        cancelled.append(ctx.context.booking)
        return f"cancelled {ctx.context.booking}"

    gate = writes("booking:{ctx.context.booking}", key="{ctx.context.booking}")
    tool = guard(function_tool(cancel), gate) if guarded else gate(cancel)
    app = instrument(agent(Script(*[asks(call("cancel")), says("Done.")] * 3), [tool]))

    for booking in "ABA":
        run(app, context=Passenger(booking))

    assert cancelled == ["A", "B"]


@pytest.mark.parametrize("wrap", [lambda target: target, handoff])
def test_handoffs_and_delegation_pass_while_undeclared_tools_are_blocked(wrap):
    def wipe() -> str:
        raise AssertionError

    script = Script(
        asks(call("transfer_to_billing")),
        asks(call("ask_helper", input="Wipe it")),
        asks(call("wipe")),
        says("I may not."),
        says("Done."),
    )
    billing = agent(script, [agent(script, [wipe], "helper").as_tool("ask_helper", "Ask.")], "billing")

    run(instrument(agent(script, handoffs=[wrap(billing)]), undeclared="block"))

    assert dict(statuses(only_run())) == {"transfer_to_billing": "ok", "ask_helper": "ok", "wipe": "blocked"}
