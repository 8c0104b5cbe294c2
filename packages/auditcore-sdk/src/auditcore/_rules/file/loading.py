"""Compiling a rule file. Every mistake that can be found without a call is found here, with its line."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from auditcore._inputs.documents import Document, Mistake, Place, load_document
from auditcore._inputs.templates import Template
from auditcore._inputs.times import parse_duration
from auditcore._model.errors import InputError, suggestion
from auditcore._model.records import digest_of
from auditcore._model.settings import StrPath
from auditcore._model.values import encode
from auditcore._rules import ruleset
from auditcore._rules.expressions.compiled import Expression
from auditcore._rules.file import schema
from auditcore._rules.outcomes import Reviewers
from auditcore._rules.questions import Window
from auditcore._rules.ruleset import RELIES_ON, Rule, Rules, ToolOptions
from auditcore._rules.values import exact

if TYPE_CHECKING:
    from auditcore._fitted.schema import Fitted

_IN_RULES = ("args", "state", "labels", "tool", "model", "now", "seen")
_IN_NO_EFFECT = ("result", "error")
_ONLY_FOR = {"reads": ("ignore", "volatile", "same_thread"), "writes": ("key", "cost", "scope", "relies_on")}


def load_rules(path: StrPath, fitted: "Fitted | None" = None) -> Rules:
    """Raises InputError, which gives the line and the cause of each mistake. `fitted` replaces the file's."""
    return compile_rules(load_document(path), fitted)


def compile_rules(document: Document, fitted: "Fitted | None" = None) -> Rules:
    """For rules in memory, pass `Document(data, "the rules")`."""
    return _Compiler(document).rules(fitted)


def fitted_path(document: Document) -> Path | None:
    name = document.data.get("fitted") if isinstance(document.data, dict) else None
    return Path(document.name).parent / name if name and isinstance(name, str) else None


class _Compiler:
    def __init__(self, document: Document) -> None:
        self._document = document
        self._mistakes: list[Mistake] = []

    def rules(self, fitted: "Fitted | None") -> Rules:
        """Each entry is judged by itself, so that one mistake hides no other."""
        document, mistakes = self._document, self._mistakes
        outline, tool_entries, rule_entries = _taken_apart(document.data)
        file = document.salvage(schema.RuleFile, (), outline, mistakes)
        if not (tool_entries or rule_entries or mistakes):
            raise document.error((), "the file has no tools and no rules")
        declared: dict[str, ToolOptions] = {}
        reviews: list[Rule] = []
        for name, entry in tool_entries.items():
            place: Place = ("tools", name)
            if tool := document.salvage(schema.Tool, place, {} if entry is None else entry, mistakes):
                declared[name] = self._tool(place, tool)
                if tool.review:
                    line = document.line(place)
                    reviews.append(Rule(f"review of {name}", (name,), Reviewers(), None, "review", line=line))
        with self._noting():
            fitted = fitted or (self._fitted(file) if file else None)
        rest_is_sound = not mistakes
        written: dict[int, Rule] = {}
        lines = {rule.name: rule.line for rule in reviews}
        for at, entry in enumerate(rule_entries):
            place, before = ("rules", at), len(mistakes)
            if said := document.salvage(schema.Rule, place, entry, mistakes):
                if rule := self._rule(place, said, is_whole=len(mistakes) == before):
                    written[at] = rule
                with self._noting():
                    self._claim_name(place, said.name, lines)
        data, shadow = encode(document.data), bool(file and file.shadow)
        digest = digest_of([data, fitted.model_dump(exclude_defaults=True)] if fitted else data)
        rules = Rules(document.name, digest, (*written.values(), *reviews), declared, shadow, fitted)
        for at, rule in written.items() if rest_is_sound else ():
            with self._noting():
                self._check_state(("rules", at), rule, rules)
        if mistakes:
            raise document.errors(mistakes)
        return rules

    def _fitted(self, file: schema.RuleFile) -> "Fitted | None":
        if file.fitted is None:
            return None
        from auditcore._fitted.file import load_fitted

        with self._at(("fitted",)):
            if (path := fitted_path(self._document)) is None:
                raise InputError("put the file's name in quotes")
            return load_fitted(path)

    def _claim_name(self, place: Place, name: str, lines: dict[str, int | None]) -> None:
        if name == RELIES_ON:
            raise self._document.error((*place, "name"), f"the name {RELIES_ON!r} is reserved")
        if name in lines:
            raise self._document.error(
                (*place, "name"), f"duplicate name {name!r}, first on line {lines[name]}"
            )
        lines[name] = self._document.line(place)

    @contextmanager
    def _noting(self) -> Iterator[None]:
        """A mistake ends the block, and is reported with the others."""
        try:
            yield
        except Mistake as mistake:
            self._mistakes.append(mistake)

    @contextmanager
    def _at(self, place: Place) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            raise self._document.error(place, str(error)) from None

    def _tool(self, place: Place, tool: schema.Tool) -> ToolOptions:
        given: dict[str, Any] = tool.model_dump(exclude_none=True, exclude={"review"})
        for kind, other in (("reads", "writes"), ("writes", "reads")):
            misplaced = [key for key in (other, *_ONLY_FOR[other]) if key in given]
            if kind in given and misplaced:
                cause = f"{misplaced[0]!r} is for a tool that {other}, and this one {kind}"
                self._mistakes.append(self._document.error((*place, misplaced[0]), cause))
                break
        for key in [key for key in ("reads", "writes", "key") if key in given]:
            with self._noting():
                given[key] = self._template((*place, key), given.pop(key))
                if key == "key" and given[key].gives_list:
                    raise self._document.error((*place, key), "a key is one value, so it cannot have [*]")
        for name, text in (tool.relies_on or {}).items():
            with self._noting():
                given[RELIES_ON][name] = self._template((*place, RELIES_ON, name), text)
        if tool.no_effect:
            with self._noting(), self._at((*place, "no_effect")):
                given["no_effect"] = Expression(tool.no_effect, _IN_NO_EFFECT, condition=True)
        return ToolOptions(**given)

    def _template(self, place: Place, text: str) -> Template:
        with self._at(place):
            return Template(text)

    def _rule(self, place: Place, rule: schema.Rule, *, is_whole: bool) -> Rule | None:
        """None if it has a mistake. One that is not whole has lost a key, which may have been its test."""
        document, before = self._document, len(self._mistakes)
        for key, value in document.data[place[0]][place[1]].items():
            if value is None and key in (*schema.TESTS, "when", "else"):
                self._mistakes.append(
                    document.error((*place, key), "it is empty; give it a value, or leave it out")
                )
        tests = [test for test in schema.TESTS if getattr(rule, test) is not None]
        with self._noting():
            if not tests and is_whole and len(self._mistakes) == before:
                raise document.error(place, f"the rule has no test; add one of: {', '.join(schema.TESTS)}")
            if len(tests) > 1:
                cause = f"a rule has one test, and this has {' and '.join(tests)}; make a rule of each"
                raise document.error((*place, tests[1]), cause)
            if rule.review and rule.otherwise in ("block", "fallback"):
                cause = "a review that is not yet given holds the call; use `forbid: true` to refuse it"
                raise document.error((*place, "else"), cause)
        with self._noting():
            tools = self._globs((*place, "tools"), rule.tools)
        with self._noting():
            when = self._expression((*place, "when"), rule.when, condition=True) if rule.when else None
        with self._noting():
            test = self._test((*place, tests[0]), rule) if tests else None
        if len(self._mistakes) > before or test is None:
            return None
        otherwise = rule.otherwise or ("review" if rule.review or rule.usual else "block")
        return Rule(
            rule.name,
            tools,
            test,
            when,
            "block" if otherwise == "fallback" else otherwise,
            rule.message,
            rule.shadow,
            document.line(place),
            falls_back=otherwise == "fallback",
        )

    def _test(self, place: Place, rule: schema.Rule) -> ruleset.Test:
        if rule.require:
            return ruleset.Require(self._expression(place, rule.require, condition=True))
        if isinstance(earlier := rule.after or rule.not_after, schema.Earlier):
            tools = tuple(sorted(self._globs((*place, "tool"), earlier.tool)))
            same = tuple(sorted(self._arguments((*place, "same"), earlier.same or [])))
            return ruleset.After(tools, same, negated=rule.after is None)
        if rule.after:
            return ruleset.AfterUser()
        if rule.limit:
            return self._limit(place, rule.limit)
        if rule.sourced:
            return ruleset.Sourced(self._arguments(place, rule.sourced))
        if rule.usual:
            return ruleset.Usual(self._globs(place, [name.removeprefix("state.") for name in rule.usual]))
        return Reviewers(rule.review.role, rule.review.people) if rule.review else ruleset.Forbid()

    def _globs(self, place: Place, names: list[str]) -> tuple[str, ...]:
        """`a, b` without brackets is one name, which would match nothing and so guard nothing."""
        for name in names:
            if "," in name:
                raise self._document.error(place, f"write several names as a list: [{name}]")
        return tuple(name.strip() for name in names)

    def _arguments(self, place: Place, names: list[str]) -> tuple[str, ...]:
        for name in names:
            if name.startswith("args."):
                raise self._document.error(place, f"name the argument alone: {name.removeprefix('args.')}")
        return self._globs(place, names)

    def _limit(self, place: Place, limit: schema.Limit) -> ruleset.Limit:
        amount = self._expression((*place, "sum"), limit.sum, condition=False) if limit.sum else None
        per = self._expression((*place, "per"), limit.per, condition=False) if limit.per else None
        if per and per.reads_past:
            cause = "a limit is locked before `state` and `seen` are read, so take it from args or labels"
            raise self._document.error((*place, "per"), cause)
        with self._at((*place, "within")):
            return ruleset.Limit(amount, exact(limit.max), per, _window(limit.within))

    def _expression(self, place: Place, source: str, *, condition: bool) -> Expression:
        with self._at(place):
            expression = Expression(source, _IN_RULES, condition=condition)
            if None in expression.names_under("seen"):
                raise InputError("`seen` needs the name of a tool, as in seen.get_order")
        return expression

    def _check_state(self, place: Place, rule: Rule, rules: Rules) -> None:
        """Where the file does not say what a tool relies on, its decorator may."""
        usual = rule.test.names if isinstance(rule.test, ruleset.Usual) else ()
        if usual and rules.fitted is None:
            cause = "it needs a fitted file; make one with `auditcore fit`, and name it in `fitted:`"
            raise self._document.error((*place, "usual"), cause)
        relied = [rules.tool(name).options.relies_on for name in rule.tools]
        if any(names is None for names in relied):
            return
        known = {name for names in relied for name in names or ()}
        test = type(rule.test).__name__.lower()
        read = [("when" if e is rule.when else test, e.names_under("state")) for e in rule.expressions]
        for key, names_read in [*read, (test, set[str | None](usual))]:
            for name in sorted(filter(None, names_read - known)):
                cause = f"state.{name} is not in the relies_on of {' or '.join(rule.tools)}"
                raise self._document.error((*place, key), f"{cause}; {suggestion(name, known)}")


def _taken_apart(data: Any) -> tuple[Any, dict[str, Any], list[Any]]:
    """The file with its entries emptied, the entries under `tools`, and those under `rules`."""
    if not isinstance(data, dict):
        return data, {}, []
    outline, tools, rules = dict(data), data.get("tools"), data.get("rules")
    if isinstance(tools, dict):
        outline["tools"] = dict.fromkeys(tools)
    if isinstance(rules, list | tuple):
        outline["rules"] = []
    named = (
        {name: entry for name, entry in tools.items() if isinstance(name, str)}
        if isinstance(tools, dict)
        else {}
    )
    return outline, named, list(rules) if isinstance(rules, list | tuple) else []


def _window(text: str) -> Window:
    if (word := text.strip().lower()) in ("run", "conversation"):
        return "run" if word == "run" else "conversation"
    if not (seconds := parse_duration(text.strip())):
        raise InputError(
            f"expected run, conversation, or a duration such as 30min, 24h or 7d, found {text!r}"
        )
    return seconds
