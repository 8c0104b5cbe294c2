"""What the official conformance suite asks of a server, on the SDK: `suite_server.py [PORT]`."""

import sys
from functools import partial

import anyio
import mcp_types as types
import uvicorn
from mcp import MCPError
from mcp.server import Server
from mcp.server.stdio import stdio_server
from mcp.server.subscriptions import InMemorySubscriptionBus, ListenHandler
from mcp.shared.subscriptions import PromptsListChanged, ToolsListChanged

BYTES = "AAECAw=="
TEXT = {"type": "text", "text": "This is a simple text response for testing."}
IMAGE = {"type": "image", "data": BYTES, "mimeType": "image/png"}
RESOURCE = {"type": "resource", "resource": {"uri": "test://inside", "mimeType": "text/plain", "text": "In."}}
STRING = {"type": "string"}
bus = InMemorySubscriptionBus()


def said(text):
    return {"content": [{"type": "text", "text": str(text)}]}


def form(**fields):
    schema = {"type": "object", "properties": fields}
    return {"method": "elicitation/create", "params": {"message": "Fill this in.", "requestedSchema": schema}}


SAMPLING = {
    "method": "sampling/createMessage",
    "params": {"messages": [{"role": "user", "content": TEXT}], "maxTokens": 100},
}
ROOTS = {"method": "roots/list", "params": {}}
CHOICES = ["option1", "option2", "option3"]
TITLED = [{"const": f"value{n}", "title": f"Choice {n}"} for n in (1, 2, 3)]


async def returns(content, *_, **more):
    return {"content": content, **more}


async def logs(context, _):
    for line in ("started", "working", "done"):
        await context.session.send_log_message("info", line, related_request_id=context.request_id)
        await anyio.sleep(0.05)
    return said("logged")


async def progresses(context, _):
    for done in (0, 50, 100):
        await context.session.report_progress(done, 100)
        await anyio.sleep(0.05)
    return said("done")


async def samples(context, _):
    messages = [types.SamplingMessage(role="user", content=TEXT)]
    return said(
        await context.session.create_message(messages, max_tokens=100, related_request_id=context.request_id)
    )


async def elicits(fields, context, _):
    schema = {"type": "object", "properties": fields}
    return said(await context.session.elicit_form("Fill this in.", schema, context.request_id))


async def asks(rounds, _, params):
    """Each round is the input that it needs. The state counts those that are answered."""
    states = [f"round-{number}" for number in range(len(rounds))]
    if params.request_state not in (None, *states):
        raise MCPError(types.INVALID_PARAMS, "The state was changed")
    done = states.index(params.request_state or states[0])
    done += rounds[done].keys() <= (params.input_responses or {}).keys()
    if done == len(rounds):
        return said("state-ok")
    return types.InputRequiredResult(input_requests=rounds[done], request_state=states[done])


async def asks_what_the_client_can(context, params):
    offered = context.session.client_capabilities
    wanted = {"sample": SAMPLING} if offered.sampling else {"name": form(name=STRING)}
    return await asks([wanted], context, params)


async def needs_sampling(context, _):
    if not context.session.client_capabilities.sampling:
        missing = {"requiredCapabilities": {"sampling": {}}}
        raise MCPError(types.MISSING_REQUIRED_CLIENT_CAPABILITY, "It needs sampling", missing)
    return said("it has it")


async def changes(event, *_):
    await bus.publish(event)
    return said("changed")


NAME = {"user_name": form(name=STRING)}
INPUTS = {
    "elicitation": [NAME],
    "sampling": [{"capital_question": SAMPLING}],
    "list_roots": [{"client_roots": ROOTS}],
    "request_state": [{"confirm": form(ok={"type": "boolean"})}],
    "multiple_inputs": [{**NAME, "greeting": SAMPLING, "client_roots": ROOTS}],
    "multi_round": [{"step1": form(name=STRING)}, {"step2": form(color=STRING)}],
    "tampered_state": [NAME],
}
DEFAULTS = {
    "name": {**STRING, "default": "John Doe"},
    "age": {"type": "integer", "default": 30},
    "score": {"type": "number", "default": 95.5},
    "status": {**STRING, "enum": ["active", "inactive", "pending"], "default": "active"},
    "verified": {"type": "boolean", "default": True},
}
ENUMS = {
    "untitledSingle": {**STRING, "enum": CHOICES},
    "titledSingle": {**STRING, "oneOf": TITLED},
    "legacyEnum": {**STRING, "enum": ["opt1", "opt2", "opt3"], "enumNames": ["One", "Two", "Three"]},
    "untitledMulti": {"type": "array", "items": {**STRING, "enum": CHOICES}},
    "titledMulti": {"type": "array", "items": {"anyOf": TITLED}},
}
TOOLS = {
    "test_simple_text": partial(returns, [TEXT]),
    "test_image_content": partial(returns, [IMAGE]),
    "test_audio_content": partial(returns, [{"type": "audio", "data": BYTES, "mimeType": "audio/wav"}]),
    "test_embedded_resource": partial(returns, [RESOURCE]),
    "test_multiple_content_types": partial(returns, [TEXT, IMAGE, RESOURCE]),
    "test_error_handling": partial(returns, [TEXT], isError=True),
    "test_tool_with_logging": logs,
    "test_logging_tool": logs,
    "test_tool_with_progress": progresses,
    "test_sampling": samples,
    "test_elicitation": partial(elicits, {"username": STRING, "email": STRING}),
    "test_elicitation_sep1034_defaults": partial(elicits, DEFAULTS),
    "test_elicitation_sep1330_enums": partial(elicits, ENUMS),
    "test_streaming_elicitation": partial(asks, [NAME]),
    "test_missing_capability": needs_sampling,
    "test_trigger_tool_change": partial(changes, ToolsListChanged()),
    "test_trigger_prompt_change": partial(changes, PromptsListChanged()),
    "test_input_required_result_capabilities": asks_what_the_client_can,
    **{f"test_input_required_result_{name}": partial(asks, rounds) for name, rounds in INPUTS.items()},
    "test_custom_headers": partial(returns, [TEXT]),
    "json_schema_2020_12_tool": partial(returns, [TEXT]),
}
SCHEMAS = {
    "test_custom_headers": {"properties": {"region": {**STRING, "x-mcp-header": "Region"}}},
    "json_schema_2020_12_tool": {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "$defs": {"address": {"$anchor": "addressDef", "type": "object", "properties": {"city": STRING}}},
        "properties": {"name": STRING, "address": {"$ref": "#/$defs/address"}},
        "allOf": [{"anyOf": [{"required": ["phone"]}, {"required": ["email"]}]}],
        "if": {"required": ["name"]},
        "then": {"required": ["phone"]},
        "else": {"required": ["email"]},
        "additionalProperties": False,
    },
}
PROMPTS = {
    "test_simple_prompt": TEXT,
    "test_prompt_with_arguments": None,
    "test_prompt_with_embedded_resource": RESOURCE,
    "test_prompt_with_image": IMAGE,
    "test_input_required_result_prompt": TEXT,
}
RESOURCES = {
    "test://static-text": {"mimeType": "text/plain", "text": "Static."},
    "test://static-binary": {"mimeType": "image/png", "blob": BYTES},
    "test://watched-resource": {"mimeType": "text/plain", "text": "Watched."},
    "test://template/123/data": {"mimeType": "application/json", "text": '{"id": "123"}'},
}


async def call_tool(context, params):
    if params.name not in TOOLS:
        raise MCPError(types.INVALID_PARAMS, f"Unknown tool: {params.name}")
    result = await TOOLS[params.name](context, params)
    return types.CallToolResult.model_validate(result) if isinstance(result, dict) else result


async def get_prompt(_, params):
    if params.name == "test_input_required_result_prompt" and not params.input_responses:
        return types.InputRequiredResult(input_requests={"user_context": form(context=STRING)})
    content = PROMPTS[params.name] or {"type": "text", "text": str(params.arguments)}
    return types.GetPromptResult(messages=[{"role": "user", "content": content}])


async def read_resource(_, params):
    if params.uri not in RESOURCES:
        raise MCPError(types.INVALID_PARAMS, "No such resource", {"uri": params.uri})
    return types.ReadResourceResult(contents=[{"uri": params.uri, **RESOURCES[params.uri]}])


def always(result):
    async def handle(*_):
        return result

    return handle


def named(name, **more):
    return {"name": name, "description": f"For {name}.", **more}


server = Server(
    "suite",
    version="1",
    on_list_tools=always(
        types.ListToolsResult(
            tools=[named(name, inputSchema={"type": "object", **SCHEMAS.get(name, {})}) for name in TOOLS]
        )
    ),
    on_call_tool=call_tool,
    on_list_prompts=always(types.ListPromptsResult(prompts=list(map(named, PROMPTS)))),
    on_get_prompt=get_prompt,
    on_list_resources=always(types.ListResourcesResult(resources=[named(uri, uri=uri) for uri in RESOURCES])),
    on_list_resource_templates=always(
        types.ListResourceTemplatesResult(
            resource_templates=[named("data", uriTemplate="test://template/{id}/data")]
        )
    ),
    on_read_resource=read_resource,
    on_subscribe_resource=always(types.EmptyResult()),
    on_unsubscribe_resource=always(types.EmptyResult()),
    on_set_logging_level=always(types.EmptyResult()),
    on_completion=always(types.CompleteResult(completion={"values": []})),
    on_subscriptions_listen=ListenHandler(bus),
)


async def over_stdio():
    async with stdio_server() as streams:
        await server.run(*streams, server.create_initialization_options())


if __name__ == "__main__":
    if sys.argv[1:]:
        uvicorn.run(server.streamable_http_app(), port=int(sys.argv[1]), log_level="warning")
    else:
        anyio.run(over_stdio)
