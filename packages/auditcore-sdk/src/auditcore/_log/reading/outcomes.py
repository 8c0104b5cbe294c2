"""What became of each guarded call in a run. The overview counts these, and a search finds them."""

from collections.abc import Iterable, Iterator
from decimal import Decimal
from typing import Literal, NamedTuple, get_args

from auditcore._log.events import Event, Kind
from auditcore._log.payloads import WriteCall
from auditcore._model.values import decode

NANO = 10**9
Outcome = Literal["ran", "refused", "held", "deduplicated", "shadow"]
OUTCOMES: tuple[Outcome, ...] = get_args(Outcome)
_OF_DECISION: dict[str | None, Outcome] = {"held": "held", "duplicate": "deduplicated"}
_STOPS = {"refused": "block", "held": "review"}


class Call(NamedTuple):
    outcome: Outcome
    tool: str | None
    """None once it is erased."""
    rules: frozenset[str]
    """Those that brought this about. For a call that ran, those that objected to it."""
    cost: int = 0
    """In billionths of the tool's own unit, so that what is added can be taken away again exactly."""

    def fits(self, outcome: str | None, tool: str | None, rule: str | None) -> bool:
        return outcome in (None, self.outcome) and tool in (None, self.tool) and rule in (None, *self.rules)


def calls_in(events: Iterable[Event]) -> list[Call]:
    """A call that is held and then runs counts as both. So does one that runs in shadow mode."""
    found: dict[tuple[str, Outcome], Call] = {}
    for event in events:
        if event.kind in (Kind.INTENT, Kind.VERDICT, Kind.REVIEW) and event.step:
            for call in _calls(event):
                earlier = found.get((event.step, call.outcome), call)
                found[event.step, call.outcome] = call._replace(rules=call.rules | earlier.rules)
    return list(found.values())


def _calls(event: Event) -> Iterator[Call]:
    if event.erased:  # Only the envelope is left, and a verdict's does not say what it was.
        if event.kind == Kind.INTENT:
            yield Call("ran", None, frozenset())
        return
    call = WriteCall.of(event)
    objections, cost = call.objections, _billionths(decode(call.cost))
    if event.kind == Kind.INTENT:
        yield Call("ran", call.tool, frozenset(said["rule"] for said in objections), cost)
    elif not call.shadow and call.decision != "allowed":
        outcome = _OF_DECISION.get(call.decision, "refused")
        enforced = [said for said in objections if not said.get("shadow")]
        deciding = (said["rule"] for said in enforced if said.get("outcome") == _STOPS.get(outcome, ""))
        yield Call(outcome, call.tool, frozenset(deciding), cost)
    if call.stopped_in_shadow:
        yield Call("shadow", call.tool, frozenset(call.rules_in_shadow), cost)


def _billionths(cost: object) -> int:
    amount = Decimal(str(cost)) if type(cost) in (int, float, Decimal) else Decimal(0)
    return round(amount * NANO) if amount.is_finite() and amount.adjusted() < 100 else 0
