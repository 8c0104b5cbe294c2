"""What each report says, in each form, about inputs that never change.

stored/gate.db and stored/hostile.db hold what `scenarios` wrote with the first release.
"""

import re
import shutil
import time
from pathlib import Path

import pytest

import auditcore
from support.reports import forked_run, hostile_plan, long_chat

HERE = Path(__file__).parent
NOW = 1_798_300_000.0
"""About a day after the stores were written."""
ENDINGS = {"text": "txt", "markdown": "md", "mermaid": "mmd"}
COMMANDS = {
    "audit-gate": ("report gate.db --key public.pem", "text markdown"),
    "audit-rails": ("report gate.db --key public.pem --tool wire", "text markdown json"),
    "audit-hostile": ("report hostile.db --key public.pem", "text markdown json html"),
    "audit-kinds": ("report v1/log.db --key v1/public.pem", "text markdown json html"),
    "audit-untrusted": ("report v1/bundle.zip --key public.pem", "text markdown"),
    "audit-chat": ("report chat.json", "text markdown json html"),
    "plan": ("lint plan.yaml", "text markdown json mermaid sarif"),
    "plan-runs": ("lint plan.yaml --runs chat.json --select write_with_no_prior_read", "text markdown json"),
    "ranking-chat": ("rank chat.json", "text json"),
    "ranking-kinds": ("rank v1/log.db", "text json"),
    "runs-gate": ("runs gate.db", "text"),
    "runs-kinds": ("runs v1/log.db", "text json"),
    "show-gate": ("show gate.db", "text"),
    "show-rails": ("show gate.db --tool wire", "json"),
    "show-hostile": ("show hostile.db", "text"),
    "show-kinds": ("show v1/log.db", "text json"),
    "show-step": ("show chat.json --step 6", "text json"),
    "status": ("status gate.db", "text json"),
    "reviews": ("review list --all", "text json"),
}


@pytest.fixture(autouse=True)
def stored(own_folder, monkeypatch):
    shutil.copytree(HERE / "stored", ".", dirs_exist_ok=True)
    shutil.copytree(HERE.parent / "formats/v1/log", "v1")
    with monkeypatch.context() as patch:
        patch.setenv("AUDITCORE_STORE", "gate.db")
        patch.setenv("AUDITCORE_TRUST", "public.pem")
        patch.setenv("TZ", "UTC")
        patch.setattr(time, "time", lambda: NOW)
        time.tzset()
        yield
    time.tzset()


def steady(text):
    """Without this folder, the version, and a page's style and script, which the browser's tests cover."""
    text = text.replace(str(Path.cwd()), "<folder>").replace(auditcore.__version__, "<version>")
    return re.sub(r"(?s)(?<=<style>).*?(?=</style>)|(?<=<script>).*?(?=</script>)|'sha256-.*?'", "", text)


@pytest.mark.parametrize(
    ("name", "form"), [(name, form) for name, (_, forms) in COMMANDS.items() for form in forms.split()]
)
def test_a_command_prints_what_it_did(name, form, cli, snapshot):
    finished = cli(*COMMANDS[name][0].split(), "--format", form)
    assert finished.code in (0, 1), finished.err
    snapshot(f"reports/{name}.{ENDINGS.get(form, form)}", steady(finished.out))


def both():
    return auditcore.AuditReport.from_run(
        pre=auditcore.analyze_plan("plan.yaml"), post=auditcore.analyze_run(forked_run())
    )


OBJECTS = {
    "run-chat": lambda: auditcore.analyze_run("chat.json"),
    "run-unscored": lambda: auditcore.analyze_run([{"role": "user", "content": "Hello"}]),
    "run-long": lambda: auditcore.analyze_run(long_chat(60, invented_at=20)),
    "plan-hostile": lambda: auditcore.analyze_plan(hostile_plan()),
    "plan-clean": lambda: auditcore.analyze_plan({"nodes": [{"idx": 0, "agent": "a", "kind": "decision"}]}),
    "plan-and-run": both,
}


@pytest.mark.parametrize("name", OBJECTS)
def test_a_report_object_writes_what_it_did(name, snapshot):
    report = OBJECTS[name]()
    snapshot(f"reports/{name}.txt", steady(report.summary()))
    snapshot(f"reports/{name}.md", steady(report.to_markdown(level=2)))


def test_the_pages_of_a_plan(cli, snapshot):
    cli("lint", "plan.yaml", "--html", "plan.html")
    snapshot("reports/plan.html", steady(Path("plan.html").read_text("utf-8")))
    snapshot("reports/plan-and-run.html", steady(both().to_html()))
