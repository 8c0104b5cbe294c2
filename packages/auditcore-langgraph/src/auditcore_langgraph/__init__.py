"""auditcore for LangGraph and LangChain."""

from auditcore_langgraph._audited import audited
from auditcore_langgraph._guard import guard
from auditcore_langgraph._handler import AuditCallbackHandler
from auditcore_langgraph._instrument import instrument
from auditcore_langgraph._invoking import invoke as _invoke  # noqa: F401  `auditcore run` calls it.
from auditcore_langgraph._lower import lower
from auditcore_langgraph._playback import playback

__all__ = ["AuditCallbackHandler", "audited", "guard", "instrument", "lower", "playback"]
