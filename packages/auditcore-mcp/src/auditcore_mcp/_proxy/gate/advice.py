"""What a person must do about a call. It goes to standard error: a model with a shell might do it itself."""

from auditcore import ActionBlocked, ActionInDoubt, ReviewRequired
from auditcore.adapter import Gating, warn
from auditcore_mcp._proxy.wire.exchange import CONVERSATION_HEADER, Exchange

_NAME_IT = f"name the conversation with --conversation, or in the header {CONVERSATION_HEADER}"


def advise(tool: str, gating: Gating, exchange: Exchange, outcome: Exception) -> None:
    for note in getattr(outcome, "__notes__", ()):  # The gate's, for a call that it leaves in doubt.
        warn(f"{tool}: {note.removeprefix('auditcore: ')}")
    is_alone = exchange.is_first_call and exchange.has_own_conversation
    if isinstance(outcome, ActionInDoubt):
        warn(f"{tool} is refused until you settle an earlier call: `auditcore resolve {outcome.action_id}`")
    elif isinstance(outcome, ReviewRequired):
        warn(f"{tool} waits for `auditcore review approve {outcome.review_id}`, or `reject`")
        if exchange.has_own_conversation:
            warn(f"an approval holds only in the connection that asked. To have it last, {_NAME_IT}")
    elif isinstance(outcome, ActionBlocked) and gating.needs_conversation and is_alone:
        warn(f"{tool} was its connection's first call. If the client connects anew for each, {_NAME_IT}")
