"""Real crews with a scripted model."""

import json
from typing import Any

from crewai import Agent, Crew, Task
from crewai.events.types.llm_events import LLMCallType
from crewai.llms.base_llm import BaseLLM, llm_call_context
from crewai.tools import BaseTool, tool

import auditcore
from support.scripts import MODEL, call


class ScriptedLLM(BaseLLM):
    """Calls tools natively, or with `react` in text. With `emits`, it sends a provider's events."""

    script: Any
    react: bool = False
    emits: bool = False

    def __init__(self, script, **options):
        super().__init__(model=MODEL, script=script, **options)

    def supports_function_calling(self):
        return not self.react

    def call(self, messages, response_model=None, from_task=None, from_agent=None, **_):
        shown = messages if isinstance(messages, str) else "\n".join(str(m["content"]) for m in messages)
        about = {"from_task": from_task, "from_agent": from_agent}
        with llm_call_context():
            if self.emits:
                self._emit_call_started_event(messages, **about)
            turn = self.script.answer(shown)
            answer, usage = self._worded(turn), None
            if turn.tokens_in is not None:
                usage = {"prompt_tokens": turn.tokens_in, "completion_tokens": turn.tokens_out}
                usage["cached_prompt_tokens"] = turn.tokens_cached
                self._track_token_usage_internal(usage)
            if self.emits:
                self._emit_call_completed_event(answer, LLMCallType.LLM_CALL, usage=usage, **about)
        return response_model.model_validate_json(answer) if response_model else answer

    def _worded(self, turn):
        if not turn.calls:
            return f"Final Answer: {turn.text}" if self.react and "Thought:" not in turn.text else turn.text
        if self.react:
            (asked,) = turn.calls
            return f"Thought: next.\nAction: {asked.name}\nAction Input: {json.dumps(asked.args)}"
        return [
            {"id": c.id, "type": "function", "function": {"name": c.name, "arguments": _text(c.args)}}
            for c in turn.calls
        ]


def _text(arguments):
    return arguments if isinstance(arguments, str) else json.dumps(arguments)


def agent(model, functions=(), role="Payer", **options):
    """`model` is a script or an LLM."""
    llm = model if isinstance(model, BaseLLM) else ScriptedLLM(model)
    tools = [function if isinstance(function, BaseTool) else tool(function) for function in functions]
    return Agent(role=role, goal="Do as asked", backstory="Careful.", llm=llm, tools=tools, **options)


def task(worker, description="Pay INV-1", **options):
    return Task(description=description, expected_output="A short answer", agent=worker, **options)


def crew_of(*tasks, also=(), **options):
    agents = {id(worker): worker for worker in (*(t.agent for t in tasks), *also) if worker}
    return Crew(agents=list(agents.values()), tasks=list(tasks), **options)


def solo(script, functions=(), *, react=False, **task_options):
    """One agent with one task, named "job"."""
    return crew_of(task(agent(ScriptedLLM(script, react=react), functions), name="job", **task_options))


def delegates(request, to="Helper"):
    return call("delegate_work_to_coworker", task=request, context="Nothing more.", coworker=to)


def only_run():
    (run,) = auditcore.runs()
    return run


def statuses(run):
    return [(step.name, step.status) for step in run.tool_calls]


def steps(run, kind):
    return [step for step in run.steps if step.kind == kind]


def node(run, name):
    """The last one of that name."""
    return [step for step in steps(run, "node") if step.name == name][-1]
