"""The pages. Every value is escaped, and the policy lets only our own style and script run."""

import base64
import hashlib
from collections import Counter
from functools import cache
from importlib.resources import files
from typing import Any, NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from auditcore._model.display import display
from auditcore._model.effects import Effects
from auditcore._model.trace import Trace
from auditcore._rank.analysis import TRIAGE, analyze_together
from auditcore._regress.choices import FailOn
from auditcore._regress.diff.findings import Diff
from auditcore._regress.diff.flat_calls import plain
from auditcore._report.audit.content import Content, Run
from auditcore._report.audit.differences import Pair, differences, outdated
from auditcore._report.audit.findings import Finding
from auditcore._report.audit.log_check import LogCheck
from auditcore._report.audit.story import OUTCOMES, amount
from auditcore._report.check import outline as check_words
from auditcore._report.diff import words as diff_words
from auditcore._report.html import drawing, values
from auditcore._report.html.anchors import anchor, anchors
from auditcore._report.html.graphs import MOST_ROWS, Graph
from auditcore._report.html.sides import Comparison
from auditcore._report.html.subjects import PlanSubject, RunSubject
from auditcore._report.plan import as_text as plan_text
from auditcore._report.plan.report import PreReport
from auditcore._report.runs import listing
from auditcore._report.text import dollars, moment, plural, printable
from auditcore._rules.recorded.findings import Check

_MOST_CARDS = 20_000
"""Steps on one page. With the other limits, it keeps any page small enough for a browser."""
_MOST_LISTED = 2000
_MOST_DRAWN = 500


class Listed(NamedTuple):
    run: Run
    graph: Graph | None


def report_page(content: Content) -> str:
    effects, cards = Effects(), _MOST_CARDS
    listed, ids = [], anchors("run", (run.analysis.trace.id for run in content.runs))
    for place, run in enumerate(content.by_urgency[:_MOST_LISTED]):
        graph = None
        if place < _MOST_DRAWN and cards >= MOST_ROWS:
            graph = Graph(ids[run.position], RunSubject(run, effects), run.findings, cards)
            cards -= len(graph.cards)
        listed.append(Listed(run, graph))
    rules = Counter(rule for run, _ in listed for rule in dict.fromkeys(f.rule for f in run.findings))
    return _render(
        "report.html", content=content, listed=listed, rules=rules, plan_graph=_plan_graph(content)
    )


def run_view(trace: Trace) -> str:
    content = Content(LogCheck("unchecked", ""), analyze_together([trace]))
    (run,) = content.runs
    drawn = Graph(anchor("run", trace.id), RunSubject(run, Effects()), run.findings, _MOST_CARDS)
    return _render("run.html", content=content, run=run, drawn=drawn)


def plan_page(report: PreReport) -> str:
    content = Content(LogCheck("unchecked", ""), plan=report, title=plan_text.title_of(report))
    return _render("plan.html", content=content, plan_graph=_plan_graph(content))


def diff_page(diff: Diff, fail_on: FailOn = FailOn.EFFECTS) -> str:
    effects = Effects()
    named = dict.fromkeys(task for finding in (*diff.findings, *diff.unconfirmed) for task in finding.tasks)
    urgency = {task: place for place, task in enumerate(named)}
    tasks = sorted(diff.tasks, key=lambda task: urgency.get(task.task, len(urgency)))[:_MOST_LISTED]
    compared = [Comparison(diff, task, effects) for task in tasks[:_MOST_DRAWN]]
    places = {task.task: place for place, task in enumerate(tasks)}
    return _render("diff.html", diff=diff, fail_on=fail_on, tasks=tasks, compared=compared, places=places)


def check_page(check: Check) -> str:
    return _render("check.html", check=check, words=check_words)


def _plan_graph(content: Content) -> Graph | None:
    if not (content.plan and content.plan.n_steps):
        return None
    findings = [finding for finding in content.findings if finding.node is not None]
    return Graph("plan", PlanSubject(content.plan), findings, _MOST_CARDS)


def _stale_values(content: Content, finding: Finding) -> list[Pair]:
    steps = content.runs[finding.run or 0].analysis.graph.steps
    read, write = (steps[idx] for idx in finding.related)
    return outdated(read.result, write.result, write.args)


def _render(template: str, **context: Any) -> str:
    return _environment().get_template(template).render(context)


def _as_text(value: object) -> object:
    return value if isinstance(value, Markup | int | float) else printable(str(value), multiline=True)


def _asset(name: str) -> tuple[Markup, str]:
    """A file to inline, and the source that lets it through the content security policy."""
    text = files(__package__).joinpath(name).read_text("utf-8")
    return Markup(text), f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        finalize=_as_text,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    (style, style_hash), (script, script_hash) = _asset("page.css"), _asset("page.js")
    policy = (
        f"default-src 'none'; style-src {style_hash}; script-src {script_hash}; img-src data:; "
        "base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'"
    )
    helpers = (amount, differences, display, moment, plain, plural, dollars, listing.outcome)
    environment.globals.update(
        {helper.__name__: helper for helper in helpers},
        style=style,
        script=script,
        policy=Markup(policy),
        OUTCOMES=OUTCOMES,
        TRIAGE=TRIAGE,
        drawing=drawing,
        values=values,
        diff_words=diff_words,
        plan_text=plan_text,
        stale_values=_stale_values,
    )
    return environment
