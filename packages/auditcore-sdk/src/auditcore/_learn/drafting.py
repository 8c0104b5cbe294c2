"""From recorded runs to a draft."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from auditcore._learn.calls import Recordings
from auditcore._learn.choosing import choose
from auditcore._learn.evidence import Evidence, count
from auditcore._learn.proposals import members, order, values
from auditcore._learn.proposals.candidate import Candidate
from auditcore._learn.tools import Tool, describe_tools
from auditcore._model.errors import InputError
from auditcore._model.trace import Trace


@dataclass(frozen=True)
class Draft:
    runs: int
    conversations: int
    """Those in which a tool was called."""
    tools: Sequence[Tool]
    rules: Sequence[Mapping[str, Any]]
    """As the file has them."""
    evidence: Mapping[tuple[str, str | None], Evidence]

    def that(self, effect: str | None) -> list[Tool]:
        return [tool for tool in self.tools if tool.kind.effect == effect]


def draft(traces: Sequence[Trace], least: int) -> Draft:
    """A rule must have held in `least` conversations. Raises InputError if there is too little to go by."""
    recordings = Recordings(traces)
    if (found := len(recordings.conversations)) < least:
        raise InputError(
            f"too little to learn from: a rule needs {least} conversations with tool calls, and these runs "
            f"have {found}. Record more" + (", or lower --min-conversations" if found >= 3 else "")
        )
    tools = list(describe_tools(recordings, least).values())
    if not any(tool.kind.effect for tool in tools):
        raise InputError(
            "too little to learn from: no tool that succeeded is known to read or write. "
            "Name them in the `reads` and `writes` settings"
        )
    candidates = list(_candidates(tools, recordings, least))
    trial = [{"name": str(at), "tools": [c.tool], **c.test} for at, c in enumerate(candidates)]
    counted = count(recordings, tools, trial)
    rules = choose({c: counted[str(at), None] for at, c in enumerate(candidates)}, least)
    return Draft(len(traces), found, tools, rules, count(recordings, tools, rules))


def _candidates(tools: Sequence[Tool], recordings: Recordings, least: int) -> Iterator[Candidate]:
    """For each write, a rule comes before those that it may imply."""
    writes = [tool for tool in tools if tool.kind.effect == "write"]
    for write in writes:
        for record in write.records:
            yield from values.constants(write, record, writes, recordings)
            yield from values.bounds(write, record)
        yield from values.lengths(write)
        yield from members.memberships(write, tools, recordings)
        yield from members.sources(write)
        yield from order.after(write, recordings)
        yield from order.not_after(write, writes, least)
