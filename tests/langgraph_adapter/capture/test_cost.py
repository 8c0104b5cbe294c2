import pytest
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from langgraph.graph import START, MessagesState, StateGraph

import auditcore
from auditcore_langgraph import instrument


@pytest.mark.parametrize(
    ("provider", "model", "details", "cost"),
    [
        ("openai", "gpt-5", {"flex_cache_read": 95_000}, 0.019125),
        ("anthropic", "claude-sonnet-4-5", {"cache_creation": 100_000}, 0.3765),
        ("groq", "llama-3.3-70b-versatile", {}, 0.059079),
        ("ollama", "deepseek-r1", {}, 0),
    ],
)
def test_a_recorded_turn_is_priced_by_its_provider_and_its_use_of_the_cache(provider, model, details, cost):
    class Hosted(GenericFakeChatModel):
        def _get_ls_params(self, stop=None, **kwargs):
            return {"ls_provider": provider, "ls_model_name": model}

    usage = {"input_tokens": 100_000, "output_tokens": 100, "total_tokens": 100_100}
    chat = Hosted(messages=iter([AIMessage("Hi", usage_metadata={**usage, "input_token_details": details})]))
    graph = StateGraph(MessagesState).add_node("ask", lambda state: {"messages": chat.invoke("Hello")})
    instrument(graph.add_edge(START, "ask").compile()).invoke({"messages": []})
    assert auditcore.runs()[0].usage.cost_usd == pytest.approx(cost)
