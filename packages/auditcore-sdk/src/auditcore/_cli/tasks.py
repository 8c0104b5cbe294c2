"""The commands by what a person wants to do, for `--help` and the manual."""

from typing import Any

from typer.core import TyperGroup

TASKS = {
    "Look at what happened": ("runs", "show", "rank", "compare", "grade", "report"),
    "Draft and try rules": ("learn", "check", "fit", "lint"),
    "Guard, approve and settle": ("serve", "review", "resolve", "undo", "sweep", "pause", "unpause", "mcp"),
    "Test a change": ("suite", "run", "diff"),
    "Give evidence": ("verify", "export", "checkpoint", "key"),
    "Run a store": ("status", "fleet", "erase", "prune", "upgrade", "repair"),
}


class ByTask(TyperGroup):
    def by_task(self) -> dict[str, list[str]]:
        others = sorted(self.commands.keys() - {name for names in TASKS.values() for name in names})
        known = {task: [name for name in names if name in self.commands] for task, names in TASKS.items()}
        return {task: names for task, names in {**known, "Other": others}.items() if names}

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        widest = max(map(len, self.commands))
        for task, names in self.by_task().items():
            with formatter.section(task):
                formatter.write_dl(
                    [(name.ljust(widest), self.commands[name].get_short_help_str(200)) for name in names]
                )
