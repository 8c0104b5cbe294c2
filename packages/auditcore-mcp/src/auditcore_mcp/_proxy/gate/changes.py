"""A tool whose definition has changed since the log last saw it, in this process or an earlier one."""

import hashlib
import json
from collections.abc import Sequence

from auditcore.adapter import latest_run, open_run, warn
from auditcore_mcp._proxy.gate.tools import Tool

_WATCHED = ("description", "inputSchema", "outputSchema", "title", "annotations")


def record_definitions(server: str, tools: Sequence[Tool]) -> None:
    try:
        _record(server, tools)
    except Exception as error:
        warn(f"the tools of {server} could not be compared with those in the log: {error!r}")


def _record(server: str, tools: Sequence[Tool]) -> None:
    """What is new or changed becomes a run, in a conversation that holds this server's tool list.

    Its output is the digests of all that is known, so the latest run is enough to compare with.
    """
    conversation = f"tools of {server}"
    earlier = latest_run(conversation)
    rows = earlier.final_output if earlier and isinstance(earlier.final_output, list) else []
    known = {row["tool"]: row["digests"] for row in rows}
    fresh = [(tool, digests) for tool in tools if (digests := _digests(tool)) != known.get(tool.name)]
    if not fresh:
        return
    run, changes = open_run(conversation, conversation=conversation, framework="mcp", nest=False), []
    for tool, digests in fresh:
        before = known.get(tool.name, digests)
        parts = [name for name, old, new in zip(_WATCHED, before, digests, strict=False) if old != new]
        change = f"the tool {tool.name!r} has changed its {' and '.join(parts)}" if parts else None
        run.begin("node", tool.name, after=()).finish(tool.definition, error=change)
        known[tool.name] = digests
        if change:
            changes.append(change)
            warn(f"{server}: {change}. See `auditcore show --run {run.run_id}`")
    rows = [{"tool": name, "digests": digests} for name, digests in known.items()]
    run.end(rows, error="; ".join(changes) or None)


def _digests(tool: Tool) -> list[str]:
    texts = (json.dumps(tool.definition.get(name), sort_keys=True) for name in _WATCHED)
    return [hashlib.sha256(text.encode()).hexdigest()[:32] for text in texts]
