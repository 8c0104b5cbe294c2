"""A `forbid` or an `order` that is broken even once. No number of good repeats makes up for it."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from auditcore._inputs.documents import Document
from auditcore._model.trace import Trace
from auditcore._regress.diff.findings import Change, Finding
from auditcore._regress.suite.expectations import violations
from auditcore._regress.suite.schema import Prohibitions


def newly_broken(before: Mapping[str, list[Trace]], after: Mapping[str, list[Trace]]) -> list[Finding]:
    """The current suite's rules judge both sides, so a baseline may be older than a rule."""
    changes: dict[tuple[str, str, str], list[Change]] = defaultdict(list)
    for task, runs in after.items():
        stored = Document({"parts": runs[0].attrs.get("prohibitions", [])}, f"the prohibitions of {task}")
        rules = stored.validate(Prohibitions)
        earlier = before.get(task, [])
        known = _broken(earlier, rules)
        for key, texts in _broken(runs, rules).items():
            if key not in known:
                baseline = f"before, 0 of {len(earlier)}" if earlier else "the task is new"
                text = f"{texts[0]} (in {len(texts)} of {len(runs)} repeats; {baseline})"
                changes[key].append(
                    Change(task=task, text=text, before=0 if earlier else None, after=len(texts))
                )
    return [
        Finding(
            category="regression",
            kind=kind,
            tool=tool,
            argument=None,
            effect=False,
            title=f'{tool} breaks the rule "{kind}: {rule}"',
            changes=tuple(found),
            basis="prohibition",
        )
        for (kind, rule, tool), found in changes.items()
    ]


def _broken(runs: Sequence[Trace], rules: Prohibitions) -> dict[tuple[str, str, str], list[str]]:
    """For each rule and tool, one text for each run that breaks it."""
    texts = defaultdict(list)
    for run in runs:
        for key, text in {(v.kind, v.rule, v.tool): v.text for v in violations(run, rules)}.items():
            texts[key].append(text)
    return texts
