"""What a suite file may say. The docstrings become the descriptions of the JSON Schema."""

import re
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, ValidationInfo, field_validator
from pydantic.json_schema import WithJsonSchema

from auditcore._ingest.results import PERCENTAGE
from auditcore._inputs.documents import Schema
from auditcore._regress.suite.tolerances import is_number

ORDER = r"^\s*(\S+)\s+[Bb][Ee][Ff][Oo][Rr][Ee]\s+(\S+)\s*$"


def _listed(value: Any) -> Any:
    return [] if value is None else [value] if isinstance(value, str | dict) else value


def _or_empty(value: Any) -> Any:
    return {} if value is None else value


def _lower(value: Any) -> Any:
    return value.lower() if isinstance(value, str) else value


def _tolerance(value: Any) -> Any:
    if (isinstance(value, str) and re.match(PERCENTAGE, value)) or (is_number(value) and value >= 0):
        return value
    raise ValueError("expected an amount such as 0.01, or a percentage such as 1%")


def _order(text: str) -> str:
    if not re.match(ORDER, text):
        raise ValueError(f"expected two tools, as in 'lookup_order before refund', found {text!r}")
    return text


def _one_or_many(item: Any) -> Any:
    return BeforeValidator(_listed, json_schema_input_type=item | list[item] | None)


_Text = Annotated[str, WithJsonSchema({"type": ["string", "number", "boolean"]})]
_Names = Annotated[list[str], _one_or_many(str)]
_Count = Annotated[int, Field(ge=0)]
_Order = Annotated[str, AfterValidator(_order), WithJsonSchema({"type": "string", "pattern": ORDER})]
_Calls = Annotated[list[dict[Any, Any]], _one_or_many(dict[Any, Any])]
_Tolerance = Annotated[
    Any,
    AfterValidator(_tolerance),
    WithJsonSchema({"anyOf": [{"type": "number", "minimum": 0}, {"type": "string", "pattern": PERCENTAGE}]}),
]


class _Described(Schema):
    model_config = ConfigDict(use_attribute_docstrings=True)


class Expect(_Described):
    """What a run must do to pass."""

    tools: _Names | None = None
    """The tools that the run calls, compared as `mode` says."""
    mode: Annotated[Literal["subset", "strict", "unordered"], BeforeValidator(_lower)] = "subset"
    """subset: in this order, with others between. strict: exactly these. unordered: these, in any order."""
    args: Annotated[dict[str, _Calls], BeforeValidator(_or_empty)] = Field(default={})
    """For each tool, arguments that one call must contain. A list asks for one call for each item."""
    forbid: _Names = Field(default=[])
    """Globs of tools that the run must not call."""
    calls: dict[str, _Count] = Field(default={})
    """For each tool, exactly how often it is called."""
    order: Annotated[list[_Order], _one_or_many(_Order)] = Field(default=[])
    """Rules such as `lookup_order before refund`."""
    max_steps: _Count | None = None
    max_tool_calls: _Count | None = None
    max_cost_usd: Annotated[float, Field(ge=0)] | None = None


class Check(_Described):
    """A test of the run's final output."""

    type: Annotated[
        Literal["output_contains", "output_not_contains", "output_equals", "output_regex"],
        BeforeValidator(_lower),
    ]
    value: _Text

    @field_validator("value")
    @classmethod
    def _compiles(cls, value: str, info: ValidationInfo) -> str:
        if info.data.get("type") == "output_regex":
            try:
                re.compile(value)
            except (re.error, OverflowError, RecursionError) as error:
                raise ValueError(f"not a regular expression: {error}") from None
        return value


class _WithRules(_Described):
    ignore: _Names = Field(default=[])
    """Arguments left out of expectations and diffs, as globs such as `refund.request_id`."""
    tolerance: dict[str, _Tolerance] = Field(default={})
    """How far a number may move, as in `refund.amount: 0.01` or `1%`."""


class Task(_WithRules):
    """One input, and what the agent must do with it."""

    id: Annotated[_Text, Field(min_length=1)]
    input: Any = None
    """What the agent is called with."""
    expect: Annotated[Expect, BeforeValidator(_or_empty, json_schema_input_type=Expect | None)] = Expect()
    checks: Annotated[list[Check], _one_or_many(Check)] = Field(default=[])


class SuiteFile(_WithRules):
    """An auditcore suite."""

    model_config = ConfigDict(title="auditcore suite")

    json_schema: str | None = Field(None, alias="$schema")
    suite: _Text | None = None
    """Its name. Default: the file's."""
    seed: int = 0
    """Decides which tasks are held out."""
    holdout_fraction: Annotated[float, Field(ge=0, le=1)] = 0.25
    max_holdout_reveals: _Count = 5
    """How often the holdout tasks may be run before a task is edited."""
    reads: _Names = Field(default=[])
    """Globs of tools that only read."""
    writes: _Names = Field(default=[])
    """Globs of tools that have effects."""
    tasks: Annotated[list[Task], Field(min_length=1)]


def json_schema() -> dict[str, Any]:
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **SuiteFile.model_json_schema()}
