"""`unsourced_argument` and `unsourced_id`: an id that nothing gave, in a write or in a reply."""

import re
from collections.abc import Iterable, Iterator

from auditcore._graph.field_values import WITHHELD, Field
from auditcore._model.trace import Step
from auditcore._rank.checks.check import Check
from auditcore._rank.checks.sight import Sight
from auditcore._rank.checks.sightings import Sightings, pieces_of
from auditcore._rank.results import Finding
from auditcore._rank.tool_uses import ONE_TIME, ToolUse, argument_words, has_id_shape

# The caller is meant to make these up.
_FRESH = ONE_TIME | {"password"}
_QUOTED_ID = re.compile(
    r"\b(?:id|number|reference|confirmation(?: code)?|ticket|order|booking|reservation|case|invoice)"
    r"(?: is)?[ :*`#(\"']{1,8}((?=(?:[a-z_-]{0,30}\d){3})[a-z\d][\w-]{3,60}[a-z\d])(?![\w-]|[.,]\d)",
    re.IGNORECASE | re.ASCII,
)
_EXAMPLE = re.compile(r"\b(?:e\.g|example|for instance|such as|like|format|starts? with)", re.IGNORECASE)


class Unsourced(Check):
    """It says nothing of a run with no calls, so a finding in an early reply waits for the first."""

    def __init__(self, sight: Sight) -> None:
        super().__init__(sight)
        self._seen = Sightings(sight)
        self._waiting: list[Step] = []

    def take(self, step: Step, call: ToolUse | None) -> Iterable[Finding]:
        self._waiting.append(step)
        if not self.sight.calls:
            return ()
        steps, self._waiting = self._waiting, []
        return [finding for taken in steps for finding in self._in(taken)]

    def _in(self, step: Step) -> Iterator[Finding]:
        if call := self.sight.calls.get(step.idx):
            for field in self._seen.take(step, _untraced(call) if self.sight.is_by_a_model(call) else []):
                evidence = f"{field.text} appears in no earlier message or result"
                yield Finding("unsourced_argument", step.idx, step.name, evidence, field.path)
        elif unseen := self._seen.take(step, _quoted(step.result) if self.sight.is_reply(step) else []):
            first, more = unseen[0].text, len(unseen) - 1
            quoted = f"{first} and {more:,} more, which appear" if more else f"{first}, which appears"
            yield Finding("unsourced_id", step.idx, None, f"quotes {quoted} in no earlier message or result")


def _quoted(text: str) -> list[Field]:
    """What a reply calls an id or a number, unless it gives it as an example of one."""
    found = (
        match[1]
        for match in _QUOTED_ID.finditer(text)
        if not _EXAMPLE.search(text[max(0, match.start() - 60) : match.start()])
        and (has_id_shape(match[1]) or (match[1].isdigit() and not match[0].lower().startswith("number")))
    )
    return [Field("", quoted) for quoted in dict.fromkeys(found)]


def _untraced(call: ToolUse) -> list[Field]:
    if call.effect != "write":
        return []
    traced = {(edge.target_path, edge.value) for edge in call.step.deps if edge.src_idx != call.step.turn}
    return [
        field
        for field in call.ids
        if (f"args.{field.path}", field.text) not in traced
        and not field.text.startswith(WITHHELD)
        and pieces_of(field.text)
        and _FRESH.isdisjoint(argument_words(field.path))
    ]
