"""The pages. Every value is escaped, and the policy lets only our own style and script run."""

import base64
import hashlib
import shlex
from collections import Counter
from collections.abc import Callable
from functools import cache
from importlib.resources import files
from typing import Any, NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from auditcore._model.display import display
from auditcore._model.effects import Effects
from auditcore._model.guarded import GuardedCall
from auditcore._model.trace import Trace
from auditcore._model.words import VERDICTS, word
from auditcore._rank.analysis import TRIAGE, analyze_together
from auditcore._regress.choices import FailOn
from auditcore._regress.diff.findings import Diff
from auditcore._regress.diff.flat_calls import plain
from auditcore._report.audit.content import Content, Run
from auditcore._report.audit.differences import Pair, differences, is_partial, outdated
from auditcore._report.audit.findings import Finding
from auditcore._report.audit.log_check import LogCheck
from auditcore._report.audit.story import OUTCOMES, amount
from auditcore._report.check import outline as check_words
from auditcore._report.diff import words as diff_words
from auditcore._report.html import drawing, values
from auditcore._report.html.anchors import anchor, anchors, run_name
from auditcore._report.html.graphs import MOST_ROWS, Graph
from auditcore._report.html.links import Places, link, linked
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
    id: str
    graph: Graph | None


def report_page(content: Content, template: str = "report.html", **context: Any) -> str:
    effects, cards, room, places = Effects(), _MOST_CARDS, values.Room(), Places()
    listed, ids = [], anchors("run", (run_name(run.analysis.trace) for run in content.runs))
    for place, run in enumerate(content.by_urgency[:_MOST_LISTED]):
        graph, id = None, ids[run.position]
        if place < _MOST_DRAWN and cards >= MOST_ROWS:
            graph = Graph(id, RunSubject(run, effects, room, content.source), run.findings, cards)
            cards -= len(graph.cards)
        listed.append(Listed(run, id, graph))
        places.add(id, run.findings, run.stories if graph else ())
        places.runs.setdefault(run.analysis.trace.id, (id, graph))
    general = [finding for finding in content.findings if finding.run is None]
    places.add("report", general, [story for story in content.stories if story.run is None])
    return _render(
        template,
        shlex.join(["auditcore", "report", *filter(None, [content.source]), "--format", "json"])
        if content.runs or content.stories
        else "auditcore lint --format json",
        content=content,
        listed=listed,
        rules=Counter(rule for one in listed for rule in dict.fromkeys(f.rule for f in one.run.findings)),
        plan_graph=_plan_graph(content),
        places=places,
        **context,
        room=room,
    )


def run_view(trace: Trace, page_of: Callable[[GuardedCall], str] | None) -> str:
    content = Content(LogCheck("unchecked", ""), analyze_together([trace]))
    return report_page(content, "run.html", page_of=page_of)


def plan_page(report: PreReport) -> str:
    content = Content(LogCheck("unchecked", ""), plan=report, title=plan_text.title_of(report))
    return report_page(content, "plan.html")


def diff_page(diff: Diff, fail_on: FailOn = FailOn.EFFECTS) -> str:
    effects, rows = Effects(), _MOST_CARDS // 2
    named = dict.fromkeys(task for finding in (*diff.findings, *diff.unconfirmed) for task in finding.tasks)
    urgency = {task: place for place, task in enumerate(named)}
    tasks = sorted(diff.tasks, key=lambda task: urgency.get(task.task, len(urgency)))[:_MOST_LISTED]
    compared = []
    for task in tasks[:_MOST_DRAWN]:
        compared.append(Comparison(diff, task, effects, rows))
        rows -= len(compared[-1].rows)
    return _render(
        "diff.html",
        "auditcore diff --format json",
        diff=diff,
        fail_on=fail_on,
        tasks=tasks,
        compared=compared,
        ids={task.task: anchor("task", task.task) for task in tasks},
        room=values.Room(),
    )


def check_page(check: Check) -> str:
    return _render("check.html", "auditcore check --format json", check=check, words=check_words)


def _plan_graph(content: Content) -> Graph | None:
    if not (content.plan and content.plan.n_steps):
        return None
    findings = [finding for finding in content.findings if finding.node is not None]
    return Graph("plan", PlanSubject(content.plan), findings, _MOST_CARDS)


def _stale_values(content: Content, finding: Finding) -> list[Pair]:
    steps = content.runs[finding.run or 0].analysis.graph.steps
    read, write = (steps[idx] for idx in finding.related)
    return outdated(read.result, write.result, write.args)


def _render(template: str, command: str, **context: Any) -> str:
    """`command` prints what the page has no room for."""
    return _environment().get_template(template).render(context, ALL=command)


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
    helpers = (amount, differences, is_partial, moment, plain, plural, dollars, listing.outcome, word)
    naming = (anchor, link, linked, display, values.short)
    environment.globals.update(
        {helper.__name__: helper for helper in (*helpers, *naming)},
        style=style,
        script=script,
        policy=Markup(policy),
        page_of=None,
        OUTCOMES=OUTCOMES,
        TRIAGE=TRIAGE,
        VERDICTS=VERDICTS,
        drawing=drawing,
        values=values,
        diff_words=diff_words,
        plan_text=plan_text,
        stale_values=_stale_values,
    )
    return environment
