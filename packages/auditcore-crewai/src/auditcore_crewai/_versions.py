"""The oldest and newest releases that pass the conformance suite. pyproject.toml has the same floors."""

from auditcore.adapter import Framework

FRAMEWORK = Framework("auditcore-crewai", {"crewai": ("1.15.16", "1.15.44")})
