"""What the kit makes of tools that the user does not own: their schemas and their MCP results."""

import asyncio

import pytest
from mcp.server.fastmcp import FastMCP
from mcp.shared.memory import create_connected_server_and_client_session
from pydantic import BaseModel

import auditcore
from auditcore.adapter import apply_gate, function_from_schema, mcp_value


class Verdict(BaseModel):
    result: str


class SearchOutput(BaseModel):
    result: list[int]


RETURNED = [
    (list[str], [], []),
    (list[str], ["0042"], ["0042"]),
    (list[str], ["17", "true"], ["17", "true"]),
    (list[list[int]], [[1], [2, 3]], [[1], [2, 3]]),
    (str, "17", "17"),
    (str, '{"left": 3}', {"left": 3}),
    (int, 17, 17),
    (int | None, None, None),
    (Verdict | None, Verdict(result="ok"), {"result": "ok"}),
    (dict[str, int], {"result": 1}, {"result": 1}),
    (Verdict, Verdict(result="ok"), {"result": "ok"}),
    (SearchOutput, SearchOutput(result=[1]), {"result": [1]}),
    (dict, {"left": 3}, {"left": 3}),
]


@pytest.mark.parametrize(("annotation", "returned", "expected"), RETURNED)
def test_an_mcp_value_is_what_the_servers_function_returned(annotation, returned, expected):
    def tool():
        return returned

    tool.__annotations__["return"] = annotation
    server = FastMCP("values", log_level="CRITICAL")
    server.add_tool(tool)

    async def ask():
        async with create_connected_server_and_client_session(server) as session:
            return (await session.list_tools()).tools[0].outputSchema, await session.call_tool("tool")

    schema, answer = asyncio.run(ask())
    assert mcp_value(answer.content, answer.structuredContent, schema) == expected
    assert mcp_value(answer.content, answer.structuredContent) == expected


@pytest.mark.parametrize(
    ("schema", "expected"),
    [
        (None, 3),
        ({"properties": {"result": {}}, "title": "Count", "x-fastmcp-wrap-result": True}, 3),
        ({"properties": {"result": {}}, "title": "Count"}, {"result": 3}),
        ({"properties": {"result": {}, "warning": {}}}, {"result": 3}),
    ],
)
def test_beside_a_summary_the_schema_tells_a_wrapper_from_a_field(schema, expected):
    assert mcp_value([{"type": "text", "text": "Counted."}], {"result": 3}, schema) == expected


def ticket_tool(owner, sent, **options):
    schema = {"properties": {"id": {"type": "string"}, "owner": owner}, "required": ["id"]}
    function = function_from_schema("update", schema, lambda **given: sent.append(given))
    return apply_gate(auditcore.writes("ticket:{id}", **options), function)


@pytest.mark.parametrize(
    "owner",
    [
        {"type": ["string", "null"]},
        {"anyOf": [{"type": "string"}, {"type": "null"}]},
        {"enum": ["a", None]},
        {},
    ],
)
def test_a_null_and_a_missing_argument_are_different_calls(owner):
    update = ticket_tool(owner, sent := [])
    update(id="1")
    update(id="1", owner=None)
    assert sent == [{"id": "1"}, {"id": "1", "owner": None}]


def test_a_nullable_argument_that_was_left_out_is_none_to_a_policy_and_in_a_key():
    seen = []

    def policy(state, action):
        seen.append(action.arguments)
        return True, "fine"

    update = ticket_tool({"type": ["string", "null"]}, sent := [], policy=policy)
    update(id="1")
    assert (seen, sent) == ([{"id": "1", "owner": None}], [{"id": "1"}])


def test_a_null_that_the_schema_forbids_is_left_out():
    ticket_tool({"type": "string"}, sent := [])(id="1", owner=None)
    assert sent == [{"id": "1"}]


@pytest.mark.parametrize("arguments", [{"id": "1"}, {"id": "1", "owner": None}])
def test_an_approved_call_is_sent_as_it_was_asked(arguments):
    update = ticket_tool({"type": ["string", "null"]}, sent := [], review=True)
    with pytest.raises(auditcore.ReviewRequired):
        update(**arguments)
    (review,) = auditcore.reviews()
    auditcore.approve(review.id, by="reviewer")
    auditcore.execute(review.id)
    assert sent == [arguments]


@pytest.mark.parametrize(
    "decorator", [lambda function: function, lambda function: None, auditcore.writes, "x"]
)
def test_what_is_no_gate_is_refused(decorator):
    with pytest.raises(auditcore.InputError, match="second argument"):
        apply_gate(decorator, lambda: None)
