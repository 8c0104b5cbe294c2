"""The rule file for a gateway, which sees tool calls and neither the user nor the model."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from auditcore._capture.scopes import rules_in
from auditcore._gate.declare.ruled import rule_file, under
from auditcore._gate.declare.tools import Read, tool_of
from auditcore._model.errors import InputError, describe
from auditcore._model.settings import StrPath, settings

if TYPE_CHECKING:
    from auditcore._rules.ruleset import Rule, Rules


class GatewayRules:
    """The file at `path`, or else the `rules` setting's. Raises InputError if a gateway cannot judge it."""

    def __init__(self, path: StrPath | None) -> None:
        given = path or settings().rules
        self.file = rule_file(given) if given else None
        if (rules := rules_in(self.file)) and (why := _beyond_a_gateway(rules.rules)):
            raise InputError(f"{self.file}: {why}")

    def of(self, function: object) -> "Gating":
        """What the file now says of a function under `by_rules`."""
        from auditcore._rules.ruleset import After, Limit

        marked, rules = tool_of(function), rules_in(self.file)
        assert marked and rules
        tool, said = under(marked, rules, [marked.name]), rules.tool(marked.name)
        write = tool.guard if isinstance(tool, Read) else tool
        binding = [rule for rule in said.rules if not rule.shadow and rule.otherwise != "warn"]
        looks_back = any(
            isinstance(rule.test, After)
            or (isinstance(rule.test, Limit) and isinstance(rule.test.within, str))
            for rule in binding
        )
        return Gating(
            reads=isinstance(tool, Read),
            enforced=write is not None and not (settings().shadow if write.shadow is None else write.shadow),
            has_key=write is not None and write.key is not None,
            needs_conversation=bool(looks_back or said.seen or said.options.relies_on),
            unjudgeable=_beyond_a_gateway(binding),
            _rules=rules,
            _name=marked.name,
        )


@dataclass(frozen=True, kw_only=True)
class Gating:
    """How the gate treats one tool behind a gateway."""

    reads: bool
    enforced: bool
    """The gate may refuse its calls: it is gated, and not in shadow mode."""
    has_key: bool
    needs_conversation: bool
    """A call is judged by what went before it."""
    unjudgeable: str | None
    """Why no call can be judged, if an edit has since given it a rule that needs the user or the model."""
    _rules: "Rules"
    _name: str

    def had_no_effect(self, error: BaseException) -> bool:
        """Whether the tool's `no_effect` holds for this error."""
        from auditcore._rules.contributions import had_effect

        return had_effect(self._rules, self._name, None, describe(error)) is False


def _beyond_a_gateway(rules: Iterable["Rule"]) -> str | None:
    unfit = [f"the rule {rule.name!r} uses {what}" for rule in rules if (what := _out_of_sight(rule))]
    return f"a proxy sees no user and no model, but {'; '.join(unfit)}" if unfit else None


def _out_of_sight(rule: "Rule") -> str | None:
    from auditcore._rules.ruleset import AfterUser, Sourced

    if isinstance(rule.test, AfterUser):
        return "`after: user`"
    if isinstance(rule.test, Sourced):
        return "`sourced`"
    return "`model`" if rule.names_under("model") else None
