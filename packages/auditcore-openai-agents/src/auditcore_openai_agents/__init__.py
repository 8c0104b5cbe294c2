"""auditcore for the OpenAI Agents SDK."""

from auditcore_openai_agents._versions import FRAMEWORK as _FRAMEWORK

with _FRAMEWORK.importing():
    from auditcore_openai_agents._capture.hooks import AuditHooks
    from auditcore_openai_agents._capture.pauses import apply_reviews
    from auditcore_openai_agents._gate.guard import guard
    from auditcore_openai_agents._instrument import _converse as _converse
    from auditcore_openai_agents._instrument import _invoke as _invoke
    from auditcore_openai_agents._instrument import instrument
    from auditcore_openai_agents._plan.lower import lower
    from auditcore_openai_agents._playback.play import playback

__all__ = ["AuditHooks", "apply_reviews", "guard", "instrument", "lower", "playback"]
