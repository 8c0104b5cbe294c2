"""What the evaluator is given, and the point questions that it asks of the past."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from decimal import Decimal
from typing import Any, Literal, NamedTuple, Protocol

Window = float | Literal["run", "conversation"]
"""A number is a duration in seconds."""
Readers = Mapping[str, str | list[str]]
"""For each name in `state`, the tool that read it. For a list of resources, the tool that read each."""


@dataclass(slots=True)
class Proposal:
    """A call to be judged, as far as it is known before anything is locked or read."""

    tool: str
    args: Any
    """By name, without injected parameters. Models, dataclasses and Decimals may stay as they are."""
    _: KW_ONLY
    labels: Mapping[str, str] = field(default_factory=dict)
    model: str | None = None
    """Of the deciding turn."""
    now: float | None = None
    run: str = ""
    conversation: str | None = None
    """None makes the run its own conversation."""
    relies_on: Sequence[str] = ()
    """The resources that it relies on, under any names: they only come back in `History.user_spoke`."""


class Approval(NamedTuple):
    by: str
    roles: frozenset[str] | None = None
    """None if they were not recorded."""


class Precedent(NamedTuple):
    """A call of one of `tools`, which are globs, whose `same` arguments had these spellings."""

    tools: tuple[str, ...]
    same: tuple[tuple[str, str], ...]


class Bucket(NamedTuple):
    """The calls that share one limit. Its total survives an edit of the rule's `max` or duration."""

    rule: str
    per: str
    """The spelling of the value of `per`, which may be personal data. Empty without `per`."""
    scope: str
    """`run:ID` or `conversation:ID`. Empty for a duration, whose bucket is shared by the whole store."""


class Charge(NamedTuple):
    """What a call adds to a bucket if it runs."""

    bucket: Bucket
    amount: Decimal | None
    """1 for a limit on the number of calls. In `Needs`, None if it takes `state` or `seen` to tell."""
    seconds: float | None
    """The length of the window, if that is a duration."""


@dataclass(frozen=True, slots=True)
class Needs:
    """Everything that judging one call may ask of its `History`. It asks nothing else."""

    succeeded: tuple[Precedent, ...] = ()
    may_have_run: tuple[Precedent, ...] = ()
    user_spoke: bool = False
    """About `Proposal.relies_on`."""
    results: tuple[str, ...] = ()
    vouched: tuple[str, ...] = ()
    charges: tuple[Charge, ...] = ()
    """Sorted by bucket. Lock and fence each before its total is read, until the call is recorded."""


class History(Protocol):
    """The past of one call. An answer of None is "unknown", as when the part that would tell was erased.

    "Earlier" means in this conversation, in any run or process, and finished before the deciding model turn
    began; or before the call, when no model decides. `contributions` says what makes each answer true.
    """

    def succeeded(self, precedent: Precedent) -> bool | None:
        """Whether such a call succeeded earlier."""

    def may_have_run(self, precedent: Precedent) -> bool | None:
        """The same, counting also calls of the deciding turn, and calls that are running or in doubt."""

    def user_spoke(self, resources: Sequence[str]) -> bool | None:
        """Whether the user has spoken, and has since the model last saw a new value of any of these.

        A value is new when it is the first, or differs from the one before. The model sees one in a read, and
        in a refusal that shows it.
        """

    def results(self, tool: str) -> Sequence[Any] | None:
        """The tool's latest earlier successful result for each set of arguments, through `parsed`."""

    def vouched(self, token: str) -> bool | None:
        """Whether a label, a system prompt, an earlier message of the user or an earlier result gave it."""

    def total(self, bucket: Bucket, seconds: float | None) -> Decimal | None:
        """The sum of the `Judgement.charges` to this bucket; with `seconds`, of those later than that ago.

        Actions in doubt count. Repeats, held calls, undone actions and those with no effect do not.
        """
