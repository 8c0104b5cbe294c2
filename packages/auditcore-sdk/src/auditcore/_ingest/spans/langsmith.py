"""LangSmith runs: exported flat or nested, or logged as a post and a patch for each."""

from auditcore._ingest.calls import Call
from auditcore._ingest.fields import Record, collect, dig, first, labels, record, timestamp, word
from auditcore._ingest.spans.activity import Activity, Role, read_prompt, read_reply, read_result, sole
from auditcore._ingest.spans.tree import read_runs
from auditcore._ingest.usage import read_tokens
from auditcore._model.trace import Trace

_ROLES: dict[str, Role] = {
    "llm": "model",
    "chat_model": "model",
    "tool": "tool",
    "retriever": "node",
    "chain": "chain",
}
UNDER = ("runs", "post", "patch", "child_runs")


def read(bodies: list[Record]) -> list[Trace]:
    merged: dict[str, Record] = {}
    for body in bodies:
        run = merged.setdefault(_id(body), {})
        run |= {key: value for key, value in body.items() if value not in (None, {})}
        for child in collect(body.get("child_runs"), owns, ()):
            merged.setdefault(_id(child), {})["parent_run_id"] = _id(body)
    return read_runs([_activity(run) for run in merged.values()])


def _id(body: Record) -> str:
    return str(first(body, "id", "run_id"))


def owns(body: Record) -> bool:
    is_patch = "dotted_order" in body or ("end_time" in body and "outputs" in body)
    return ("run_type" in body or is_patch) and first(body, "id", "run_id") is not None


def _activity(run: Record) -> Activity:
    metadata = record(dig(run, "extra", "metadata") or run.get("metadata"))
    activity = Activity(
        id=_id(run),
        parent=str(run["parent_run_id"]) if "parent_run_id" in run else None,
        run=str(run["trace_id"]) if "trace_id" in run else None,
        name=word(run.get("name")),
        start=timestamp(run.get("start_time")),
        end=timestamp(run.get("end_time")),
        error=word(run.get("error")),
        role=_ROLES.get(str(run.get("run_type")).lower()),
        agent=word(metadata.get("lc_agent_name")),
        conversation=word(first(metadata, "thread_id", "conversation_id", "session_id")),
        provider=word(metadata.get("ls_provider")),
        labels=labels(metadata),
    )
    inputs, outputs = run.get("inputs"), run.get("outputs")
    if activity.role == "model":
        activity.prompt, activity.reply = read_prompt(inputs), read_reply(outputs)
        # The server reports 0 for a count that it does not have.
        counted = read_tokens(run if run.get("prompt_tokens") else metadata.get("usage_metadata"))
        reported = activity.reply.tokens if activity.reply and activity.reply.tokens.known else counted
        activity.tokens = reported._replace(cost_usd=reported.cost_usd or counted.cost_usd or None)
        activity.model = (activity.reply and activity.reply.model) or word(metadata.get("ls_model_name"))
    else:
        activity.result = read_result(sole(outputs, "output"))
        call_id = word(dig(run, "extra", "tool_call_id"))
        activity.call = Call(activity.name, sole(inputs, "input"), call_id)
    return activity
