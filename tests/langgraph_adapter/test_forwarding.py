"""A model that asks another model, as a router or a fallback does."""

import threading
from typing import Any

from langchain.agents import create_agent
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.runnables import RunnableParallel
from langchain_core.tools import tool

from auditcore_langgraph import instrument, playback
from support.bank import Bank, payment, read_budget
from support.graphs import build, calls, only_run, user
from support.langchain_models import ScriptedModel
from support.scripts import Script, asks, says


class Router(ScriptedModel):
    edit: Any = None

    def _generate(self, messages, *_, **__):
        answer = ScriptedModel(self.script).invoke(messages)
        answer.content = self.edit(answer.content) if self.edit else answer.content
        return ChatResult(generations=[ChatGeneration(message=answer)])


def test_a_forwarded_turn_is_one_turn_and_plays_back(invoke):
    bank, model = Bank(), Router(Script(asks(read_budget()), asks(payment()), says("Paid.")))
    app = instrument(create_agent(model, [tool(function) for function in bank.functions]))

    invoke(app, user("Pay"))

    run = only_run()
    assert (run.usage.input_tokens, [step.kind for step in run.steps].count("decision")) == (300, 3)
    assert (calls(run), playback(app, run).departure) == ([("get_budget", "ok"), ("pay", "ok")], None)


def test_an_answer_that_is_changed_on_the_way_is_kept_and_its_tokens_count_once(invoke):
    model = Router(Script(says("hello")))
    model.edit = str.upper

    invoke(instrument(create_agent(model, [])), user("Hi"))

    answers = sorted(step.result for step in only_run().steps if step.kind == "decision")
    assert (only_run().usage.input_tokens, answers) == (100, ["HELLO", "hello"])


def test_two_models_that_give_equal_answers_at_once_both_count():
    class Other(ScriptedModel):
        pass

    both = threading.Barrier(2)
    script = Script(says("Yes.", before=both.wait), says("Yes.", before=both.wait))
    jury = RunnableParallel(one=ScriptedModel(script), other=Other(script))

    instrument(build(ask=lambda _: {"a": len(jury.invoke("Well?"))}).compile()).invoke({})

    assert only_run().usage.input_tokens == 200
