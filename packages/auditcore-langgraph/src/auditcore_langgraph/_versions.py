"""The oldest and newest releases that pass the conformance suite. pyproject.toml has the same floors."""

from auditcore.adapter import Framework

FRAMEWORK = Framework(
    "auditcore-langgraph", {"langgraph": ("1.0.2", "1.3.6"), "langchain-core": ("1.0.6", "1.9.6")}
)
