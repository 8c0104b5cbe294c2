"""What a suite file may say. The docstrings become the descriptions of the JSON Schema."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationInfo,
    field_validator,
    model_validator,
)
from pydantic.json_schema import WithJsonSchema

from auditcore._ingest.results import PERCENTAGE
from auditcore._inputs.documents import Schema
from auditcore._regress.suite.tolerances import is_number

ORDER = r"^\s*(\S+)\s+[Bb][Ee][Ff][Oo][Rr][Ee]\s+(\S+)\s*$"
FUNCTION = r"^[\w./-]+:[\w.]+$"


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


def _function(text: str) -> str:
    if not re.match(FUNCTION, text):
        raise ValueError(f"expected module:function, found {text!r}")
    return text


def _spelt_out(check: Any) -> Any:
    return {"type": "python", "value": check} if isinstance(check, str) else check


def _as_turn(turn: Any) -> Any:
    return turn if isinstance(turn, dict) else {"input": turn}


def _one_or_many(item: Any) -> Any:
    return BeforeValidator(_listed, json_schema_input_type=item | list[item] | None)


_Text = Annotated[str, WithJsonSchema({"type": ["string", "number", "boolean"]})]
_Names = Annotated[list[str], _one_or_many(str)]
_Count = Annotated[int, Field(ge=0)]
_Order = Annotated[str, AfterValidator(_order), WithJsonSchema({"type": "string", "pattern": ORDER})]
_Function = Annotated[str, AfterValidator(_function), WithJsonSchema({"type": "string", "pattern": FUNCTION})]
_Calls = Annotated[list[dict[Any, Any]], _one_or_many(dict[Any, Any])]
_Tolerance = Annotated[
    Any,
    AfterValidator(_tolerance),
    WithJsonSchema({"anyOf": [{"type": "number", "minimum": 0}, {"type": "string", "pattern": PERCENTAGE}]}),
]


class _Described(Schema):
    model_config = ConfigDict(use_attribute_docstrings=True)


class ExpectedCalls(_Described):
    """What a run's calls must be."""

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
    """Rules such as `lookup_order before refund`. Each side is a glob."""


class Expect(ExpectedCalls):
    """What a run must do to pass."""

    succeeded: ExpectedCalls | None = None
    """The same keys, for only the calls that succeeded."""
    max_steps: _Count | None = None
    max_tool_calls: _Count | None = None
    max_cost_usd: Annotated[float, Field(ge=0)] | None = None


class Check(_Described):
    """A test of the final output, or with `python`, a `module:function` that is given the trace."""

    type: Annotated[
        Literal["output_contains", "output_not_contains", "output_equals", "output_regex", "python"],
        BeforeValidator(_lower),
    ]
    value: _Text

    @field_validator("value")
    @classmethod
    def _usable(cls, value: str, info: ValidationInfo) -> str:
        if info.data.get("type") == "output_regex":
            try:
                re.compile(value)
            except (re.error, OverflowError, RecursionError) as error:
                raise ValueError(f"not a regular expression: {error}") from None
        return _function(value) if info.data.get("type") == "python" else value


_Check = Annotated[Check, BeforeValidator(_spelt_out, json_schema_input_type=Check | _Function)]


class Judged(_Described):
    """A suite, a task or a turn: each has expectations of its own."""

    expect: Annotated[Expect, BeforeValidator(_or_empty, json_schema_input_type=Expect | None)] = Expect()
    checks: Annotated[list[_Check], _one_or_many(_Check)] = Field(default=[])


class Turn(Judged):
    """One message of the user's, and what the agent must do before the next."""

    input: _Text


class _WithRules(Judged):
    ignore: _Names = Field(default=[])
    """Arguments left out of expectations and diffs, as globs such as `refund.request_id`."""
    tolerance: dict[str, _Tolerance] = Field(default={})
    """How far a number may move, as in `refund.amount: 0.01` or `1%`."""


class Task(_WithRules):
    """One input or one conversation, and what the agent must do with it."""

    id: Annotated[_Text, Field(min_length=1)]
    input: Any = None
    """What the agent is called with. With `user`, it is given to that function instead."""
    turns: list[Annotated[Turn, BeforeValidator(_as_turn, json_schema_input_type=Turn | _Text)]] = Field(
        default=[]
    )
    """What the user says, turn by turn."""
    user: _Function | None = None
    """A function of the `input` and the messages so far that plays the user, once `turns` are used up."""
    max_turns: Annotated[int, Field(ge=1)] = 20
    """A repeat fails if `user` still has something to say after so many turns."""
    tags: _Names = Field(default=[])
    """Names by which `auditcore run --tag` picks it."""

    @property
    def is_conversation(self) -> bool:
        return bool(self.turns or self.user)

    @model_validator(mode="after")
    def _uses_its_input(self) -> Self:
        if self.turns and self.input is not None and self.user is None:
            raise ValueError("it has both input and turns; make the input the first turn")
        return self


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
    rules: Annotated[str, Field(min_length=1)] | None = None
    """A rule file, as a path from the suite's folder. One violation fails a repeat."""
    tasks: Annotated[list[Task], Field(min_length=1)]
    """The tasks, or the path of a CSV or JSON Lines file that holds them."""


class _Prohibition(Schema):
    turn: Annotated[int, Field(ge=1)] | None = None
    succeeded: bool = False
    forbid: list[str] = Field(default=[])
    order: list[_Order] = Field(default=[])


class Prohibitions(Schema):
    """A task's `forbid` and `order` rules, wherever they stand. A results file keeps them for the diff."""

    parts: list[_Prohibition]

    @classmethod
    def of(cls, suite: Judged, task: Task) -> Self:
        scopes = [(None, suite), (None, task), *enumerate(task.turns, 1)]
        return cls(
            parts=[
                _Prohibition(
                    turn=turn, succeeded=calls is not part.expect, forbid=calls.forbid, order=calls.order
                )
                for turn, part in scopes
                for calls in (part.expect, part.expect.succeeded)
                if calls and (calls.forbid or calls.order)
            ]
        )


def json_schema() -> dict[str, Any]:
    schema = SuiteFile.model_json_schema()
    schema["properties"]["tasks"]["type"] = ["array", "string"]
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema}
