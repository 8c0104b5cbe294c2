"""One call put to the rules: what to lock and look up beforehand, and what they then say."""

import time
from collections.abc import Mapping
from functools import partial
from typing import Any

from auditcore._capture.call_site import CallSite
from auditcore._capture.notes import Notes
from auditcore._gate.declare.tools import Ruled
from auditcore._gate.rules.history import LoggedHistory
from auditcore._gate.rules.said import RulesSaid
from auditcore._model.guarded import RuleVerdict
from auditcore._model.sameness import number_text
from auditcore._rules import contributions
from auditcore._rules.evaluator import Inquiry
from auditcore._rules.outcomes import RuleResult
from auditcore._rules.questions import Proposal, Readers
from auditcore._rules.ruleset import After


class Consultation:
    def __init__(
        self, site: CallSite, ruled: Ruled, arguments: Mapping[str, Any], relied: Mapping[str, str]
    ) -> None:
        """`relied` gives each resource's tag, by its name."""
        rules, turn = ruled.rules, site.place.deciding_turn
        call = self._call = Proposal(
            ruled.name,
            dict(arguments),
            labels=site.labels,
            model=turn.model if turn else None,
            now=time.time(),
            run=site.run,
            conversation=site.conversation,
            relies_on=list(relied),
        )
        self._falling_back = rules.falling_back
        self._inquiry, self._scrub = Inquiry(rules, call), site.journal.log.scrub
        needs, log = self._inquiry.needs, site.journal.log
        notes = Notes(log, rules, site.conversation_key)
        self._buckets = {charge.bucket: log.tag("limit", *charge.bucket) for charge in needs.charges}
        self._new_history = partial(LoggedHistory, site, rules, needs, relied, notes, self._buckets)
        precedents = contributions.precedents(rules, ruled.name, call.args)
        self.begins = list(map(notes.ran, precedents))
        """The tags under which later calls find that this one has begun."""
        self.fenced = [*self._buckets.values(), *map(notes.ran, needs.may_have_run)]
        barring = {r.test.tools for r in rules.rules if isinstance(r.test, After) and r.test.negated}
        self.locks = [*self.fenced, *(notes.ran(p) for p in precedents if p.tools in barring)]

    def look_back(self) -> LoggedHistory:
        """The past that `judge` will go by, as of now."""
        self._call.now, self._history = time.time(), self._new_history()
        return self._history

    def judge(self, state: Mapping[str, Any], readers: Readers, *, in_shadow: bool) -> RulesSaid:
        """`in_shadow`, the gate records what would have happened, so rules in shadow mode count too."""
        judgement = self._inquiry.judge(state, self._history, readers=readers)

        def those(outcome: str) -> list[RuleResult]:
            return [r for r in judgement.results if (r.outcome if in_shadow else r.effect) == outcome]

        deciding = those("block") or those("review")
        reviewers = [r.reviewers for r in those("review") if r.reviewers and r.reviewers != (None, 1)]
        return RulesSaid(
            verdicts=[
                RuleVerdict(
                    rule=r.rule,
                    status=r.status,
                    outcome=r.outcome,
                    reason=self._scrub(r.reason),
                    shadow=r.shadow,
                )
                for r in judgement.results
            ],
            blocks=bool(those("block")),
            fallback=next((r.rule for r in those("block") if r.rule in self._falling_back), None),
            reason="; ".join(f"the rule {r.rule!r}: {r.reason}" for r in deciding),
            told="; ".join(map(_for_the_model, deciding)),
            holding={r.rule: r.reviewers is None or r.status == "unknown" for r in those("review")},
            needs=[[role and role.casefold(), people] for role, people in dict.fromkeys(reviewers)],
            state_read=judgement.state_read,
            charges={
                self._buckets[c.bucket]: number_text(c.amount)
                for c in judgement.charges
                if c.amount is not None
            },
        )


def _for_the_model(result: RuleResult) -> str:
    """Not the reason, which may quote what the model has not seen."""
    if result.status == "unknown":
        return f"the rule {result.rule!r} could not be judged"
    if result.message != result.rule:
        return result.message.rstrip(".")
    return f"{'it breaks' if result.outcome == 'block' else 'of'} the rule {result.rule!r}"
