"""Rollouts, the session files that Codex keeps."""

import re
from dataclasses import dataclass, field
from typing import Any

from auditcore._ingest.documents import embedded, place
from auditcore._ingest.fields import Record, dig, first, labels, record, timestamp, word
from auditcore._ingest.messages.chat import is_message, read_message
from auditcore._ingest.messages.conversation import read_conversation
from auditcore._ingest.messages.message import Message
from auditcore._ingest.usage import Tokens, read_tokens
from auditcore._model.errors import InputError
from auditcore._model.trace import Trace

_TYPES = ("session_meta", "turn_context", "response_item", "event_msg", "compacted")
# Codex sends these to the model as the user's, though the user did not type them.
_CONTEXT = re.compile(
    r"\s*(<(environment_context|user_instructions|turn_aborted)>|# AGENTS\.md instructions)"
)
_EXIT_CODE = re.compile(r"^(?:Exit code:|Process exited with code) (-?\d+)$", re.MULTILINE)


def owns(line: Record) -> bool:
    return line.get("type") in _TYPES and isinstance(line.get("payload"), dict)


def read(lines: list[Any]) -> list[Trace]:
    sessions = [_Session()]
    for position, line in enumerate(map(record, lines)):
        if not owns(line):
            continue
        if (
            line["type"] == "session_meta"
            and sessions[-1].messages
            and not sessions[-1].is_named_by(line["payload"])
        ):
            sessions.append(_Session())
        try:
            sessions[-1].add(line, position)
        except InputError as error:
            raise InputError(f"{place(lines, position)}: {error}") from None
    return [session.trace() for session in sessions if session.messages]


@dataclass
class _Session:
    header: Record = field(default_factory=dict)
    messages: list[Message] = field(default_factory=list)
    model: str | None = None
    total: Tokens | None = None
    turn: Message | None = None
    """The first item of the model's latest response, until its usage is known."""

    def is_named_by(self, header: Record) -> bool:
        return header.get("id") in (self.header.get("id"), self.header.get("forked_from_id"))

    def add(self, line: Record, position: int) -> None:
        payload = line["payload"]
        if line["type"] == "session_meta":
            self.header = self.header or payload
        elif line["type"] == "turn_context":
            self.model = word(payload.get("model")) or self.model
        elif line["type"] == "event_msg" and payload.get("type") == "token_count":
            self._count(record(payload.get("info")))
        elif line["type"] == "response_item" and _is_step(payload):
            message = read_message(payload)
            message.position, message.at = position, timestamp(line.get("timestamp"))
            self._add_item(message)

    def _add_item(self, message: Message) -> None:
        if message.role == "assistant":
            if self.turn is None or self.messages[-1].role != "assistant":
                self.turn = message
            message.turn_id, message.model = str(self.turn.position), self.model
            message.provider = word(self.header.get("model_provider"))
        elif message.role == "user" and _CONTEXT.match(message.text or ""):
            message.role = "system"
        for result in message.results:
            result.failed = result.failed or _exited_badly(result.value) or None
        self.messages.append(message)

    def _count(self, info: Record) -> None:
        """The event is sent again, with the same totals, whenever the rate limits change."""
        total = read_tokens(info.get("total_token_usage"))
        if total.known and total != self.total:
            self.total = total
            if self.turn:
                self.turn.tokens, self.turn = read_tokens(info.get("last_token_usage")), None

    def trace(self) -> Trace:
        instructions = first(self.header, "base_instructions", "instructions")
        system = Message("system", word(record(instructions).get("text", instructions)))
        trace = read_conversation([system, *self.messages])
        trace.conversation = word(self.header.get("id"))
        trace.id = trace.conversation or ""
        described = {name: self.header.get(name) for name in ("originator", "cli_version")}
        trace.labels = labels(described, {"branch": dig(self.header, "git", "branch")})
        if self.total and trace.usage.input_tokens is None:
            trace.reported_usage = self.total.as_total(self.model, word(self.header.get("model_provider")))
        return trace


def _is_step(item: Record) -> bool:
    """Codex also keeps items of its own, such as snapshots of the work tree."""
    kind = str(item.get("type"))
    return is_message(item) or kind == "reasoning" or "call_id" in item or "call" in kind


def _exited_badly(output: Any) -> bool:
    code = dig(embedded(output), "metadata", "exit_code")
    if isinstance(output, str) and (found := _EXIT_CODE.search(output[:300].partition("\nOutput:")[0])):
        code = found[1]
    return code not in (None, 0, "0")
