"""The choices and defaults that the command offers. It is cheap to import, for `--help`."""

from enum import StrEnum

COST_TOLERANCE = 1.25
CONFIRM_BUDGET = 100
OUTPUT_CHARS, RESULT_CHARS, MESSAGE_CHARS = 2000, 500, 20_000
"""How much a results file keeps of the output, of a step's result, and of what the user says and is told."""


class Split(StrEnum):
    DEV = "dev"
    HOLDOUT = "holdout"
    ALL = "all"


class RunFailOn(StrEnum):
    NONE = "none"
    RULES = "rules"
    FAILURES = "failures"


class FailOn(StrEnum):
    EFFECTS = "effects"
    REGRESSIONS = "regressions"
    CHANGES = "changes"
    NONE = "none"
