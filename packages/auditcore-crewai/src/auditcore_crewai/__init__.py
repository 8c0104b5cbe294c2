"""auditcore for CrewAI."""

from auditcore_crewai._guard import guard
from auditcore_crewai._instrument import instrument
from auditcore_crewai._listener import AuditListener
from auditcore_crewai._lower import lower
from auditcore_crewai._playback import invoke as _invoke  # noqa: F401 - `auditcore run` calls it.
from auditcore_crewai._playback import playback

__all__ = ["AuditListener", "guard", "instrument", "lower", "playback"]
