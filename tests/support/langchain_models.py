"""A `Script` as a LangChain chat model."""

from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, get_buffer_string
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_openai import ChatOpenAI

from support.scripts import MODEL


class ScriptedModel(BaseChatModel):
    script: Any

    def __init__(self, script):
        super().__init__(script=script)

    @property
    def _llm_type(self):
        return "scripted"

    def bind_tools(self, tools, **_):
        return self

    def _generate(self, messages, stop=None, run_manager=None, **_):
        turn = self.script.answer(get_buffer_string(messages))
        message = AIMessage(
            turn.text,
            tool_calls=[{"id": call.id, "name": call.name, "args": call.args} for call in turn.calls],
            response_metadata={"model_name": MODEL},
        )
        if turn.tokens_in is not None:
            message.usage_metadata = {
                "input_tokens": turn.tokens_in,
                "output_tokens": turn.tokens_out,
                "total_tokens": turn.tokens_in + turn.tokens_out,
                "input_token_details": {"cache_read": turn.tokens_cached},
            }
        return ChatResult(generations=[ChatGeneration(message=message)])


def chat_openai(url, **options):
    return ChatOpenAI(model=MODEL, base_url=url, api_key="none", max_retries=0, **options)
