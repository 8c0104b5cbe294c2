"""auditcore for the OpenAI Agents SDK."""

from auditcore_openai_agents._guard import guard
from auditcore_openai_agents._hooks import AuditHooks
from auditcore_openai_agents._instrument import _invoke as _invoke
from auditcore_openai_agents._instrument import instrument
from auditcore_openai_agents._lower import lower
from auditcore_openai_agents._pauses import apply_reviews
from auditcore_openai_agents._playback import playback

__all__ = ["AuditHooks", "apply_reviews", "guard", "instrument", "lower", "playback"]
