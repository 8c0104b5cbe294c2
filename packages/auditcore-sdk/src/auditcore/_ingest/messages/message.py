"""One message, in terms that every format shares."""

from dataclasses import dataclass, field

from auditcore._ingest.calls import Call, Result
from auditcore._ingest.usage import UNKNOWN, Tokens


@dataclass(slots=True)
class Message:
    role: str
    """system, user, assistant or tool."""
    text: str | None = None
    name: str | None = None
    calls: list[Call] = field(default_factory=list)
    results: list[Result] = field(default_factory=list)
    tokens: Tokens = UNKNOWN
    model: str | None = None
    provider: str | None = None
    at: float | None = None
    position: int | None = None
    """Its place in the list that it came from."""
    is_fragment: bool = False
    """A Responses item, which makes one turn with the assistant's items beside it."""
    turn_id: str | None = None
    """Shared by the lines that one turn was split over."""
    inside: str | None = None
    """The id of the tool call whose sub-agent this message belongs to."""
