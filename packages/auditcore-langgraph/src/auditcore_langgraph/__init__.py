"""auditcore for LangGraph and LangChain."""

from auditcore_langgraph._versions import FRAMEWORK as _FRAMEWORK

with _FRAMEWORK.importing():
    from auditcore_langgraph._capture.audited import audited
    from auditcore_langgraph._capture.handler import AuditCallbackHandler
    from auditcore_langgraph._gate.guard import guard
    from auditcore_langgraph._instrument import instrument
    from auditcore_langgraph._invoking import converse as _converse  # noqa: F401  `auditcore run` calls it.
    from auditcore_langgraph._invoking import invoke as _invoke  # noqa: F401  `auditcore run` calls it.
    from auditcore_langgraph._plan.lower import lower
    from auditcore_langgraph._playback.playback import playback

__all__ = ["AuditCallbackHandler", "audited", "guard", "instrument", "lower", "playback"]
