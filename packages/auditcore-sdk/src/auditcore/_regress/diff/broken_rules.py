"""Rules of the rule file that the current runs break. Once is enough, whatever the baseline did."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from auditcore._ingest.results import Violation
from auditcore._model.trace import Trace
from auditcore._regress.choices import RESULT_CHARS
from auditcore._regress.diff.findings import Change, Finding
from auditcore._regress.suite.rule_file import RuleFile


def judged(traces: Sequence[Trace], rules: RuleFile) -> list[Trace]:
    """A verdict that `run` reached by the same file stands, because it saw the whole run."""
    conversations: dict[str, list[Trace]] = defaultdict(list)
    runs = [replace(trace) for trace in traces]
    for run in sorted(runs, key=lambda run: run.started_at or 0):
        earlier = conversations[run.conversation] if run.conversation else []
        if run.task and run.attrs.get("results", {}).get("rules_digest") != rules.digest:
            run.attrs = run.attrs | {"violations": rules.violations(run, earlier), "judged_late": True}
        earlier.append(run)
    return runs


def caveats(traces: Sequence[Trace]) -> Iterator[str]:
    if any(all(map(trace.attrs.get, ("abridged", "judged_late", "violations"))) for trace in traces):
        yield (
            f"the rules were applied to a results file, which keeps {RESULT_CHARS} characters of each result "
            "and no system prompt or model; to judge whole runs, give the file to `auditcore run --rules`"
        )


def broken_rules(after: Mapping[str, list[Trace]]) -> list[Finding]:
    changes: dict[tuple[str, str], list[Change]] = defaultdict(list)
    for task, runs in after.items():
        found: dict[tuple[str, str], list[Violation]] = defaultdict(list)
        for run in runs:
            for key, violation in {(v.tool, v.title): v for v in run.attrs.get("violations", ())}.items():
                found[key].append(violation)
        for key, violations in found.items():
            text = f"{violations[0]} (in {len(violations)} of {len(runs)} repeats)"
            changes[key].append(Change(task=task, text=text, after=len(violations)))
    return [
        Finding(
            category="regression",
            kind="rule",
            tool=tool,
            argument=None,
            effect=False,
            title=title,
            changes=tuple(tasks),
            basis="prohibition",
        )
        for (tool, title), tasks in changes.items()
    ]
