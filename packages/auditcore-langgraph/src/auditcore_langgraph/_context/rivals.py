"""What overlapping calls of one thread have in common, so that a write in both of them runs once.

Two resumes that start from one checkpoint each write checkpoints of their own, and from then on their task
ids differ. What stays equal is the input that both go back to, and a task's superstep and place after it.
The id of that input travels in the checkpoints' metadata, so a resume that starts late finds it too.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from langgraph.types import StateSnapshot

ORIGIN = "auditcore_origin"
_TASK_ID = re.compile(r":[0-9a-f-]{36}")


def origin_of(snapshot: StateSnapshot) -> str | None:
    """After `update_state`, or in a thread that ran without an origin, the checkpoint itself is one."""
    metadata: Mapping[str, Any] = snapshot.metadata or {}
    inherited = None if metadata.get("source") == "update" else metadata.get(ORIGIN)
    return inherited or snapshot.config["configurable"].get("checkpoint_id")


@dataclass(frozen=True)
class SharedSite:
    name: str
    namespace: str = ""
    """What the namespaces of the tasks inside it begin with, apart from task ids."""

    def of_task(self, metadata: Mapping[str, Any], *, called: bool) -> "SharedSite | None":
        """None in a graph that runs apart from this thread: its supersteps start anew at each call."""
        namespace = _TASK_ID.sub("", metadata["langgraph_checkpoint_ns"])
        if not (called or namespace.startswith(self.namespace)):
            return None
        place = namespace, metadata["langgraph_step"], metadata["langgraph_path"]
        return SharedSite(f"{self.name}/{place}", f"{namespace}|")
