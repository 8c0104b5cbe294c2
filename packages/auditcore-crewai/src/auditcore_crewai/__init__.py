"""auditcore for CrewAI."""

from auditcore_crewai._versions import FRAMEWORK as _FRAMEWORK

with _FRAMEWORK.importing():
    from auditcore_crewai._capture.listener import AuditListener
    from auditcore_crewai._gate.guard import guard
    from auditcore_crewai._instrument import instrument
    from auditcore_crewai._plan.lower import lower
    from auditcore_crewai._playback.play import converse as _converse  # noqa: F401 - `auditcore run` calls it.
    from auditcore_crewai._playback.play import invoke as _invoke  # noqa: F401 - `auditcore run` calls it.
    from auditcore_crewai._playback.play import playback

__all__ = ["AuditListener", "guard", "instrument", "lower", "playback"]
