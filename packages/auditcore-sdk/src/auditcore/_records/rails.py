"""`ActionGate`: carrying out `replay`'s verdicts on a system that can commit and compensate."""

import threading
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol, runtime_checkable

from auditcore._capture.call_site import CallSite
from auditcore._capture.claiming import call_site
from auditcore._gate.call.effects import Effect
from auditcore._gate.call.facts import to_store
from auditcore._gate.recovery.resolve import recorded
from auditcore._gate.recovery.undo import carry_out_undo
from auditcore._gate.running.locking import Hold, locked
from auditcore._gate.running.runners import SYNC, finish
from auditcore._log.events import Draft, Kind
from auditcore._log.index import OPEN_ACTION, term
from auditcore._log.log import Fence, Log, new_id
from auditcore._log.opening import current_log
from auditcore._log.payloads import Sequel, WriteCall
from auditcore._log.reading.actions import Attempt, latest_attempt
from auditcore._log.reading.pauses import pauses
from auditcore._model.errors import ActionBlocked, InputError, describe
from auditcore._model.guarded import Decision
from auditcore._model.records import Action, FixAction, Verdict
from auditcore._model.sameness import fingerprint, is_lossy
from auditcore._model.values import canonical_json, encode


@runtime_checkable
class Rail(Protocol):
    """The outside system behind an `ActionGate`, such as a bank."""

    def commit(self, action: Action) -> Any:
        """Do it, and return a receipt."""

    def compensate(self, receipt: Any) -> Any:
        """Undo what the receipt is for."""


class ReferenceLedger:
    """A rail in memory, for examples and tests."""

    def __init__(self, balance: Any = 0.0) -> None:
        self.balance = balance
        self._issued = 0
        self._open: dict[str, Any] = {}
        self._mutex = threading.Lock()

    def commit(self, action: Action) -> str:
        """Take the action's cost from the balance, and return a receipt."""
        with self._mutex:
            self.balance -= action.cost or 0
            self._issued += 1
            self._open[receipt := f"rcpt-{self._issued}"] = action.cost or 0
        return receipt

    def compensate(self, receipt: str) -> None:
        """Put back what the receipt is for."""
        with self._mutex:
            if receipt not in self._open:
                raise InputError(f"the ledger has no open payment with the receipt {receipt!r}")
            self.balance += self._open.pop(receipt)


@dataclass
class GateOutcome:
    """What an `ActionGate` made of a verdict. `executed` is one word for it, such as `rolled_back`."""

    fix: FixAction
    executed: str
    detail: str = ""


class ActionGate:
    """Commits and compensations are recorded in the configured store, which is how each happens once."""

    def __init__(self, rail: Rail) -> None:
        self.rail = rail
        self._by_receipt: dict[str, str] = {}

    def commit(self, action: Action) -> Any:
        """Carry out the action on the rail, record that, and return the receipt. A second call acts again."""
        with _site(action) as site:
            log = site.journal.log
            if pause := next(
                (found for found in pauses(log) if found.covers({action.type}, set(), None)), None
            ):
                raise ActionBlocked(f"{action.type} did not run: {pause}.")
            effect = self._announce(site, action, action_id := new_id(), "committed through ActionGate")
            try:
                receipt = finish(SYNC.call(partial(self.rail.commit, action)))
            except BaseException as error:
                effect.conclude(Kind.IN_DOUBT, Sequel(detail=log.scrub(describe(error))))
                raise
            site.step.report(receipt)
            self._conclude(log, effect, action_id, action, receipt, Sequel(result=log.conceal(receipt)))
            return receipt

    def enforce_pre_commit(self, verdict: Verdict, action: Action) -> GateOutcome:
        """Say whether `action` may be committed. It executes nothing."""
        fix = FixAction(verdict.action)
        if fix is FixAction.ALLOW:
            return GateOutcome(fix, "allowed", verdict.reason)
        decision: Decision = "held" if fix is FixAction.HUMAN_REVIEW else "blocked"
        with _site(action) as site:
            site.step.report(error=verdict.reason, status=decision)

            def draft(log: Log) -> Draft:
                call = self._described(log, action, decision, verdict.reason)
                call.verdict, call.evidence = fix, to_store(log, verdict._evidence)
                return Draft(Kind.VERDICT, site.run, call.content, site.step.id)

            site.journal.add(draft, soon=True)
        return GateOutcome(fix if decision == "held" else FixAction.BLOCK, decision, verdict.reason)

    def enforce_post_commit(self, verdict: Verdict, *, receipt: Any = None) -> GateOutcome:
        """Compensate a committed action if the verdict says so: once, and only with its own receipt."""
        fix = FixAction(verdict.action)
        if fix in (FixAction.ALLOW, FixAction.HUMAN_REVIEW):
            return GateOutcome(fix, "committed" if fix is FixAction.ALLOW else "held", verdict.reason)
        if receipt is None:
            return GateOutcome(
                fix, "compensation_unavailable", f"There is no receipt to undo. {verdict.reason}"
            )
        log = current_log()
        compensate = partial(self._compensate, log, fix, verdict, receipt)
        return finish(locked(SYNC, log, [_receipt_tag(log, receipt)], compensate))

    async def _compensate(
        self, log: Log, fix: FixAction, verdict: Verdict, receipt: Any, hold: Hold
    ) -> GateOutcome:
        attempt = self._committed_as(log, verdict, receipt)
        if attempt is None:
            return GateOutcome(fix, "refused", "The receipt is not known to be that of the verdict's action.")
        if attempt.state == "undone":
            return GateOutcome(fix, "already_compensated", "It was undone earlier.")
        if not attempt.in_effect:
            return GateOutcome(
                fix, "refused", f"Action {attempt.id} is {attempt.state}: see `auditcore resolve`."
            )
        started = Sequel(by="ActionGate", detail=log.scrub(verdict.reason), verdict=fix.value)
        started.record_id, started.evidence = verdict.record_id, to_store(log, verdict._evidence)

        def keys() -> list[str]:
            """A rail may mark the receipt as it reverses it. The marked one is the same receipt."""
            self._by_receipt[marked := _receipt_tag(log, receipt)] = attempt.id
            return [marked, *(e.envelope["keys"][1] for e in attempt.later[:1] if "keys" in e.envelope)]

        compensate = partial(self.rail.compensate, receipt)
        await carry_out_undo(SYNC, log, hold, attempt, started, compensate, keys)
        return GateOutcome(fix, "rolled_back" if fix is FixAction.ROLLBACK else "reversed", verdict.reason)

    def _committed_as(self, log: Log, verdict: Verdict, receipt: Any) -> Attempt | None:
        """The action that the receipt is for, or None if that is not the one that the verdict judged.

        Receipts need not be unique across rails, so this gate's own come first, then the newest in the log.
        """
        receipt_tag, subject = _receipt_tag(log, receipt), verdict._subject
        subject_tag = subject and _action_tag(log, subject)
        if attempt := latest_attempt(log, self._by_receipt.get(receipt_tag, "")):
            keys = [key for event in attempt.later for key in event.envelope.get("keys", ())]
            return attempt if subject_tag is None or subject_tag in keys else None
        adopted_id = log.tag("adopted", verdict.record_id, receipt_tag)
        if attempt := latest_attempt(log, adopted_id):
            return attempt
        under_way = self._under_way(log, subject)  # First, or its receipt could arrive between the two looks.
        issued = [e for e in log.newest(term("key", receipt_tag), page=50) if not Sequel.of(e).adopted]
        fitting = (e for e in issued if subject_tag is None or subject_tag in e.envelope["keys"])
        found = [recorded(log, action) for action in dict.fromkeys(e.action or "" for e in fitting)]
        if issued:
            return _the_one(found, verdict)
        return under_way or self._adopt(log, subject or Action("unknown"), adopted_id, receipt)

    def _under_way(self, log: Log, action: Action | None) -> Attempt | None:
        """A commit whose receipt has not reached the log. Adopted, that receipt could be used twice."""
        for attempt in filter(None, (latest_attempt(log, id_) for id_ in log.store.unfinished(OPEN_ACTION))):
            call = attempt.call
            fits = not action or fingerprint(call.arguments) == fingerprint(log.conceal(action.arguments))
            if call.rail and fits and not attempt.later:
                return attempt
        return None

    def _adopt(self, log: Log, action: Action, action_id: str, receipt: Any) -> Attempt:
        """The rail was called directly, so the log learns of the action only now."""
        with _site(action) as site:
            effect = self._announce(site, action, action_id, "committed outside the gate")
            self._conclude(
                log, effect, action_id, action, receipt, Sequel(result=log.conceal(receipt), adopted=True)
            )
        return recorded(log, action_id)

    def _announce(self, site: CallSite, action: Action, action_id: str, reason: str) -> Effect:
        effect, call = (
            Effect(site.journal.log, site.journal.append),
            self._described(site.journal.log, action, "allowed", reason),
        )
        try:
            effect.announce(
                [Draft(Kind.INTENT, site.run, call.content, site.step.id, action_id)],
                Fence({term("action", action_id): 0}),
            )
        except BaseException:
            effect.conclude(Kind.ABSENT, Sequel(detail="cancelled before it began"))
            raise
        return effect

    def _conclude(
        self, log: Log, effect: Effect, action_id: str, action: Action, receipt: Any, told: Sequel
    ) -> None:
        self._by_receipt[tag := _receipt_tag(log, receipt)] = action_id
        effect.conclude(Kind.COMMITTED, told, keys=[tag, _action_tag(log, action)])

    def _described(self, log: Log, action: Action, decision: Decision, reason: str) -> WriteCall:
        return WriteCall(
            tool=log.scrub(action.type),
            rail=type(self.rail).__name__,
            arguments=log.conceal(action.arguments),
            resource=None,
            cost=log.conceal(action.cost),
            decision=decision,
            reason=log.scrub(reason),
        )


def _site(action: Action) -> AbstractContextManager[CallSite]:
    return call_site(action.type, None, "write", action.arguments)


def _the_one(fitting: list[Attempt], verdict: Verdict) -> Attempt | None:
    """Several rails may have issued this receipt for equal actions. Then only the verdict can tell."""
    for attempt in fitting:
        if any(Sequel.of(event).record_id == verdict.record_id for event in attempt.later):
            return attempt
    if not fitting or (len(fitting) > 1 and any(attempt.in_effect for attempt in fitting[1:])):
        return None
    return fitting[0]


def _receipt_tag(log: Log, receipt: Any) -> str:
    """An opaque receipt object is known by its repr, which tells two of them apart."""
    tree = encode(receipt)
    return log.tag("receipt", canonical_json(tree) if is_lossy(tree) else fingerprint(tree))


def _action_tag(log: Log, action: Action) -> str:
    """Made from the redacted form, so that a record loaded from a log gives the same tag."""
    return log.tag("rail", fingerprint(log.conceal([action.type, action.arguments, action.cost])))
