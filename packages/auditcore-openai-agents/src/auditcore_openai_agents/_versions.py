"""The oldest and newest releases that pass the conformance suite. pyproject.toml has the same floors."""

from auditcore.adapter import Framework

FRAMEWORK = Framework("auditcore-openai-agents", {"openai-agents": ("0.21.0", "0.28.0")})
