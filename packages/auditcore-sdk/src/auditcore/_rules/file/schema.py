"""What a rule file may say. The docstrings become the descriptions of the JSON Schema."""

from difflib import get_close_matches
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, ConfigDict, Field
from pydantic.json_schema import WithJsonSchema

from auditcore._inputs.documents import Schema

TESTS = ("require", "after", "not_after", "limit", "sourced", "usual", "review", "forbid")


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def _lower(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


def _or_empty(empty: Any) -> Any:
    return BeforeValidator(lambda value: empty if value is None else value)


def _user(value: Any) -> Any:
    if isinstance(value, str) and (word := _lower(value)) != "user":
        advice = "did you mean 'user'?" if get_close_matches(word, ["user"]) else f"write {{tool: {value}}}"
        raise ValueError(f"unknown value {value!r}; {advice}")
    return _lower(value)


def _true_is_anyone(value: Any) -> Any:
    return {} if value is True else value


_Text = Annotated[str, Field(min_length=1)]
_Names = Annotated[
    list[_Text], Field(min_length=1), BeforeValidator(_listed, json_schema_input_type=str | list[str])
]
_Cel = Annotated[_Text, WithJsonSchema({"type": ["string", "number", "boolean"]})]


class _Described(Schema):
    model_config = ConfigDict(use_attribute_docstrings=True)


class Tool(_Described):
    """What a tool does: the options of `reads` and `writes` that are data."""

    reads: _Text | None = None
    """The resource that it reads, such as "order:{order_id}"."""
    writes: _Text | None = None
    """The resource that it changes."""
    relies_on: dict[str, _Text] | None = None
    """For each name in `state`, a resource that must have been read. "item:{ids[*]}" gives a list."""
    key: _Text | None = None
    """What makes two calls the same action, such as "{order_id}"."""
    no_effect: _Cel | None = None
    """A CEL expression on `result` and `error`: true when the call did nothing."""
    untrusted: bool | None = None
    """Outsiders wrote its results, so they vouch for no value."""
    ignore: _Names | None = None
    """Paths of the result that are left out of comparisons, such as `rows.*.etag`."""
    volatile: bool | None = None
    """The value can change."""
    same_thread: bool | None = None
    """The second read runs on the caller's thread."""
    injected: _Names | None = None
    """Parameters that are not data."""
    cost: _Text | None = None
    """The argument that is the action's cost."""
    scope: _Names | None = None
    """The resources that its credentials can reach."""
    review: bool | None = None
    """A person approves each call."""
    review_ttl: Annotated[float, Field(gt=0, allow_inf_nan=False)] | None = None
    """Seconds after which its review expires."""
    shadow: bool | None = None
    """Its rules only warn."""


class Earlier(_Described):
    """An earlier call in the conversation."""

    tool: _Names
    """A name or glob, or a list of which any will do."""
    same: _Names | None = None
    """Arguments that must be equal in both calls."""


class Limit(_Described):
    """A cap that the rule's tools share."""

    sum: _Cel | None = None
    """A CEL expression for the call's amount. Without it, calls are counted."""
    max: Annotated[int | float, Field(ge=0, lt=1e300), WithJsonSchema({"type": "number", "minimum": 0})]
    """The largest total that is allowed."""
    per: _Cel | None = None
    """A CEL expression, such as `labels.subject`. Each of its values has its own total."""
    within: _Text
    """`run`, `conversation`, or a duration such as `30min`, `24h` or `7d`."""


class Review(_Described):
    """Who must approve."""

    role: _Text | None = None
    """The role that each approver must have, such as `finance`."""
    people: Annotated[int, Field(ge=1)] = 1
    """How many different people."""


class Rule(_Described):
    """One test, and the calls that must pass it."""

    model_config = ConfigDict(
        json_schema_extra=lambda schema: _one_test(schema, Schema.model_config["json_schema_extra"])
    )

    name: _Text
    """What refusals and reports call it. A `limit` keeps its total under this name."""
    tools: _Names
    """Names or globs."""
    when: _Cel | None = None
    """A CEL expression. The rule applies only when it is true."""
    require: _Cel | None = None
    """A CEL expression that must be true."""
    after: Annotated[Literal["user"] | Earlier | None, BeforeValidator(_user)] = None
    """That call succeeded in an earlier turn. Or `user`: the user has spoken since the facts last changed."""
    not_after: Earlier | None = None
    """That call has not run, and is not in doubt."""
    limit: Limit | None = None
    """A cap on the number of calls, or on a sum over them."""
    sourced: _Names | None = None
    """Arguments whose values must come from the user, the system prompt, a label or a trusted record."""
    usual: _Names | None = None
    """Names in `state` whose values must be within the profile of the `fitted` file."""
    review: Annotated[
        Review | None, BeforeValidator(_true_is_anyone, json_schema_input_type=Literal[True] | Review)
    ] = None
    """People must approve."""
    forbid: Literal[True] | None = None
    """No call passes."""
    otherwise: Annotated[Literal["block", "fallback", "review", "warn"] | None, BeforeValidator(_lower)] = (
        Field(None, alias="else")
    )
    """What a failed test does. Default: block, or review for `usual`.

    `fallback` refuses the call, and hands the run to the fallback model.
    """
    message: _Text | None = None
    """What a refusal tells the model. Default: the rule's name."""
    shadow: bool | None = None
    """The rule only warns."""


def _one_test(schema: dict[str, Any], inherited: Any) -> None:
    inherited(schema)
    schema["oneOf"] = [{"required": [test]} for test in TESTS]


class RuleFile(_Described):
    """What an agent's tools do, and what they may do."""

    model_config = ConfigDict(title="auditcore rules")

    json_schema: str | None = Field(None, alias="$schema")
    """For editors: where the JSON Schema is. auditcore does not read it."""
    shadow: bool = False
    """Every rule only warns."""
    fitted: _Text | None = None
    """The file that `auditcore fit` wrote, relative to this one. `usual` needs it."""
    tools: Annotated[dict[str, Annotated[Tool, _or_empty({})]], _or_empty({})] = Field(default={})
    """By name or glob."""
    rules: Annotated[list[Rule], _or_empty([])] = Field(default=[])
    """A call must pass each one that names its tool."""


def json_schema() -> dict[str, Any]:
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **RuleFile.model_json_schema()}
