"""What each step adds to its conversation for the rules, as tags that the log's index can find."""

from functools import cache, lru_cache, partial
from typing import Any

from auditcore._log.log import Log
from auditcore._rules import contributions
from auditcore._rules.file.watching import RuleWatcher
from auditcore._rules.questions import Precedent
from auditcore._rules.ruleset import After, AfterUser, Rules

watchers: dict[str, RuleWatcher] = {}


def watcher(path: str) -> RuleWatcher:
    return watchers.get(path) or watchers.setdefault(path, RuleWatcher(path))


@lru_cache(maxsize=256)
def _what_is_kept(rules: Rules) -> str | None:
    """Equal for two rule files that take the same notes. None if they need none."""
    tests = sorted({repr(rule.test) for rule in rules.rules if isinstance(rule.test, After | AfterUser)})
    if not (tests or rules.seen or rules.uses_sources):
        return None
    untrusted = sorted(name for name, options in rules.declared.items() if options.untrusted)
    return repr([tests, sorted(rules.seen), rules.uses_sources and [untrusted]])


class Notes:
    def __init__(self, log: Log, rules: Rules, conversation: str) -> None:
        self._rules, self._tag = rules, cache(partial(log.tag, "note", conversation))
        self.are_needed = _what_is_kept(rules) is not None

    def kept_from_the_start(self) -> str:
        """A conversation's first event has it. Without it, the notes that these rules need may be missing."""
        return self._tag("kept", _what_is_kept(self._rules) or "")

    def spoke(self) -> str:
        return self._tag("spoke")

    def vouched(self, token: str) -> str:
        return self._tag("vouched", token)

    def result(self, tool: str) -> str:
        return self._tag("result", tool)

    def succeeded(self, precedent: Precedent) -> str:
        return self._tag("succeeded", repr(tuple(precedent)))

    def ran(self, precedent: Precedent) -> str:
        return self._tag("ran", repr(tuple(precedent)))

    def of_message(self, text: Any, *, standing: bool) -> list[str]:
        """A `standing` instruction was written beforehand, so it answers nothing."""
        tokens = contributions.said_tokens(text) if self._rules.uses_sources else ()
        return [*([] if standing else [self.spoke()]), *map(self.vouched, sorted(tokens))]

    def of_start(self, tool: str, arguments: Any) -> list[str]:
        return list(map(self.ran, contributions.precedents(self._rules, tool, arguments)))

    def of_success(self, tool: str, arguments: Any, result: Any, *, trusted: bool) -> list[str]:
        rules = self._rules
        tokens = (
            contributions.result_tokens(rules, tool, arguments, contributions.parsed(result))
            if trusted
            else ()
        )
        return [
            *map(self.succeeded, contributions.precedents(rules, tool, arguments)),
            *([self.result(tool)] if tool in rules.seen else []),
            *map(self.vouched, sorted(tokens)),
        ]

    def had_effect(self, tool: str, result: Any, error: str | None) -> bool | None:
        return contributions.had_effect(self._rules, tool, result, error)
