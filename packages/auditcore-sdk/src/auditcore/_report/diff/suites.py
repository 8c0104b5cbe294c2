"""A suite, and a run of it, for the terminal."""

import sys
from collections import Counter
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TaskID, TextColumn, TimeRemainingColumn

from auditcore._regress.choices import Split
from auditcore._regress.run.results import Record
from auditcore._regress.suite.loading import Suite
from auditcore._regress.suite.reveals import Reveals
from auditcore._report.text import inline, plural, printable

_LINE = 300


def suite_document(suite: Suite, reveals: Reveals) -> dict[str, Any]:
    return {
        "suite": suite.name,
        "version": suite.version,
        "seed": suite.file.seed,
        "dev": [task.id for task in suite.tasks(Split.DEV)],
        "holdout": [task.id for task in suite.tasks(Split.HOLDOUT)],
        "tags": dict(Counter(tag for task in suite.file.tasks for tag in task.tags)),
        "max_holdout_reveals": suite.file.max_holdout_reveals,
        "holdout_reveals": reveals.holdout_reveals,
        "overridden": reveals.overridden,
    }


def suite_text(document: dict[str, Any]) -> str:
    overridden = f", {document['overridden']} over the budget" if document["overridden"] else ""
    rows = {
        "suite": document["suite"],
        "version": document["version"],
        "dev": ", ".join(document["dev"]) or "(none)",
        "holdout": ", ".join(document["holdout"]) or "(none)",
        "reveals": f"{document['holdout_reveals']} of {document['max_holdout_reveals']} spent{overridden}",
    }
    if document["tags"]:
        rows["tags"] = ", ".join(f"{tag} ({count})" for tag, count in document["tags"].items())
    return "\n".join(f"{name + ':':9}{printable(value)}" for name, value in rows.items())


def results_text(results: Record) -> str:
    summary = results["summary"]
    repeats = plural(results["repeats"], "repeat")
    lines = [f"{results['suite']} (version {results['suite_hash']}), split {results['split']}, {repeats}", ""]
    for name, task in results["tasks"].items():
        passes = sum(repeat["passed"] for repeat in task["repeats"])
        state = "FLAKY" if task["flaky"] else "PASS" if passes else "FAIL"
        cost = _cost(task["mean_cost_usd"], task["stdev_cost_usd"])
        tools = inline(" → ".join(map(str, task["modal_tool_sequence"])) or "no tool calls", 80)
        others = f" (one of {task['sequence_variants']} sequences)" if task["sequence_variants"] > 1 else ""
        lines.append(f"{state:6}{name}: {passes} of {len(task['repeats'])}, {cost}, {tools}{others}")
        failures = dict.fromkeys(text for repeat in task["repeats"] for text in repeat["failures"])
        lines += [f"        {inline(text, _LINE)}" for text in list(failures)[:5]]
    rates = [f"pass rate {summary['mean_pass_rate']:.0%}"]
    rates += [f"pass^{k} {rate:.0%}" for k, rate in list(summary["pass_hat_k"].items())[1:][-1:]]
    total = _cost(summary["total_mean_cost_usd"], summary["total_stdev_cost_usd"])
    passing = f"{summary['fully_passing']} of {plural(summary['tasks'], 'task')} always passed"
    lines += ["", f"{passing}; {', '.join(rates)}; for one pass of the suite, {total}"]
    if summary["flaky_tasks"]:
        lines.append(f"flaky: {', '.join(summary['flaky_tasks'])}")
    return "\n".join(map(printable, lines))


def _cost(mean: float | None, spread: float | None) -> str:
    if mean is None:
        return "cost unknown"
    return f"${mean:.4f} ± {spread:.4f}" if spread else f"${mean:.4f}"


class ProgressBar:
    """On standard error: a bar on a terminal, and a line for each tenth of the work elsewhere."""

    def __init__(self) -> None:
        console = Console(stderr=True)
        columns = TextColumn("{task.description}"), BarColumn(), MofNCompleteColumn(), TimeRemainingColumn()
        self._bar = Progress(*columns, console=console, transient=True, disable=not console.is_terminal)
        self._stage = TaskID(0)

    def __enter__(self) -> "ProgressBar":
        self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if not self._bar.disable:
            self._bar.stop()

    def note(self, text: str) -> None:
        print(printable(text), file=sys.stderr)

    def stage(self, title: str, total: int) -> None:
        self._stage = self._bar.add_task(title, total=total)

    def advance(self) -> None:
        self._bar.advance(self._stage)
        stage = self._bar.tasks[self._stage]
        done, total = int(stage.completed), int(stage.total or 1)
        if self._bar.disable and 10 * done // total > 10 * (done - 1) // total:
            self.note(f"{stage.description}: {done} of {total}")
