"""A call as a reviewer has changed it."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

from auditcore._gate.call.request import Request
from auditcore._gate.declare.arguments import Unfit, require_fit, with_changes
from auditcore._gate.declare.identity import same
from auditcore._log.events import Event
from auditcore._log.log import Log
from auditcore._log.payloads import ReviewAsked, WriteCall
from auditcore._model.display import display
from auditcore._model.guarded import Review
from auditcore._model.values import decode, find_withheld

_LONGEST_VALUE_TOLD = 2000


def changes_of(review: Review) -> dict[str, Any]:
    return differing(review.edited_arguments or {}, review.arguments)


def differing(values: Mapping[str, Any], before: Mapping[str, Any]) -> dict[str, Any]:
    return {name: v for name, v in values.items() if name not in before or not same(v, before[name])}


def notice(call: WriteCall) -> str:
    """For the model, which would otherwise report what it had asked for."""
    arguments = decode(call.arguments)
    changes = {name: arguments[name] for name in call.edited} if isinstance(arguments, dict) else arguments
    return (
        f"A reviewer changed this call of {call.tool}. These arguments replaced yours: "
        f"{display(changes, _LONGEST_VALUE_TOLD)}."
    )


def require_still_redacted(log: Log, arguments: Mapping[str, Any], changes: Mapping[str, Any]) -> None:
    """One argument can be what marks another as secret, as in a pair of `name` and `value`."""
    before, after = (decode(log.conceal(values)) for values in (arguments, {**arguments, **changes}))
    for name in after.keys() - changes.keys() if isinstance(before, dict) and isinstance(after, dict) else ():
        if find_withheld(before[name]) and not find_withheld(after[name]):
            raise Unfit({name: "it is redacted, and the changes would reveal it"})


class EditedRequest(Request):
    """Its resources, locks and business key follow the edit. To a retry it is still the agent's call."""

    def __init__(self, original: Request, asked: Event, review: Review) -> None:
        """Raises InputError if the tool cannot be called so."""
        self.original, self.asked, self.review, self.changes = original, asked, review, changes_of(review)
        require_fit(ReviewAsked.of(asked).schema or {}, self.changes)
        write = original.write
        super().__init__(write, with_changes(write, original.bound, self.changes), original.site)
        self.release()
        keys = asked.envelope["keys"]
        self.key = self.key if write.key else keys[0]
        own = [*(keys[1:] if write.key else keys), *original.own_keys]
        self.own_keys = [key for key in dict.fromkeys(own) if not write.key or key != original.key]
        self.call_key, self.approved = original.call_key, original.approved
        self.defaults_tag, self.is_edited = original.defaults_tag, True
        require_still_redacted(self.log, original.bound.arguments, self.changes)

    @cached_property
    def locks(self) -> list[str]:
        """With the original's, since a retry of that must wait for this, and not take it for abandoned."""
        return sorted({*super().locks, *self.original.locks})

    def described(self) -> WriteCall:
        call = super().described()
        call.edited, call.edit_of = list(self.changes), self.original.arguments_tag
        return call
