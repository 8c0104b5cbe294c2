"""The choices and defaults that the command offers. It is cheap to import, for `--help`."""

from enum import StrEnum

COST_TOLERANCE = 1.25
CONFIRM_BUDGET = 100


class Split(StrEnum):
    DEV = "dev"
    HOLDOUT = "holdout"
    ALL = "all"


class FailOn(StrEnum):
    EFFECTS = "effects"
    REGRESSIONS = "regressions"
    CHANGES = "changes"
    NONE = "none"
