"""What a fitted file holds: names of tools, fields and models, ranges, counts and weights. No values."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from auditcore._inputs.documents import Schema

FORMAT = "auditcore-fitted"
VERSION = 1
Kind = Literal["null", "boolean", "number", "nan", "text", "list", "map"]
_Number = Annotated[float, Field(ge=-1e300, le=1e300)]
_Moderate = Annotated[float, Field(ge=-1e6, le=1e6)]
_Share = Annotated[float, Field(ge=0, le=1)]
_Count = Annotated[int, Field(ge=0, lt=2**53)]


class Range(Schema):
    """An end that is left out is open."""

    low: _Number | None = None
    high: _Number | None = None

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.low is not None and self.high is not None and self.low > self.high:
            raise ValueError("low is above high")
        return self


class Shape(Schema):
    """What is usual at one place in a value. What it leaves out is not judged."""

    types: Annotated[list[Kind], Field(min_length=1)]
    range: Range | None = None
    """For numbers, and for text that spells a decimal."""
    keys: list[list[str]] = Field(default=[])
    """A map has all the keys of at least one of these."""
    alike: bool = False
    """Within one value, all the maps at this place have the same keys, as the variants of one product do."""
    fields: dict[str, "Shape"] = Field(default={})
    entries: "Shape | None" = None
    """A map's values under keys that are data, such as ids."""
    items: "Shape | None" = None


class ModelRecord(Schema):
    runs: _Count
    """Those with an outcome in which the model took a turn."""
    failed: _Count

    @model_validator(mode="after")
    def _within_runs(self) -> Self:
        if self.failed > self.runs:
            raise ValueError("more runs failed than there were")
        return self


class Weight(Schema):
    """A signal adds `weight * (log(1 + count) - mean)` to the log-odds of failure."""

    mean: _Moderate
    weight: _Moderate


class Scorer(Schema):
    intercept: _Moderate
    signals: dict[str, Weight]


class Validation(Schema):
    """Each run was scored by a fit that had seen nothing of its group."""

    auc: _Share
    baseline_auc: _Share
    least_gain: Annotated[float, Field(ge=-10, le=1)]
    """The lower confidence bound of `auc - baseline_auc`."""
    calibration_error: _Share


class FittedRisk(Schema):
    runs: _Count
    failed: _Count
    groups: _Count
    validation: Validation | None = None
    scorer: Scorer | None = None
    withheld: str | None = None
    """Why there is no scorer."""

    @model_validator(mode="after")
    def _earned(self) -> Self:
        if (self.scorer is None) == (self.withheld is None):
            raise ValueError("it needs either a scorer, or why that is withheld")
        if self.scorer and not (self.validation and self.validation.least_gain > 0):
            raise ValueError("a scorer needs a validation in which it beats the baseline")
        return self


class Fitted(Schema):
    format: Literal["auditcore-fitted"]
    version: Literal[1]
    detector: str | None = None
    """The PyOD detector that drew the ranges, if one did."""
    reads: dict[str, Shape]
    """By tool."""
    snapshots: dict[str, Shape]
    """By name in the `state` of decision records."""
    models: dict[str, ModelRecord]
    risk: FittedRisk
