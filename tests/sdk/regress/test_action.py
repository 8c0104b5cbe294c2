"""The Action's own steps, run against a stand-in for GitHub's API on the loopback address."""

import importlib.util
import json
import os
import re
import shutil
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import parse_qs, urlparse

import pytest
from ruamel.yaml import YAML

ROOT = Path(__file__).parents[3]
ACTION = YAML(typ="safe").load(ROOT / "action.yml")
SUITE = "my suite; $(touch injected).yaml"
EVENT = '{"pull_request": {"number": 7, "head": {"sha": "c0ffee1"}}}'
AGENT = """
import os
def agent(task):
    assert not any("the-token" in value for value in os.environ.values())
    args = {"amount": float(os.environ["AMOUNT"])}
    return {"steps": [{"kind": "tool_call", "name": "refund", "args": args}]}
"""


@pytest.fixture
def github():
    class Api(BaseHTTPRequestHandler):
        def answer(self):
            url = urlparse(self.path)
            body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
            status, reply = 200, {}
            if (faults := server.faults.get(self.command)) and (fault := faults.pop(0)) is not None:
                self.wfile.write(fault)
                return
            if self.headers["Authorization"] != "Bearer the-token":
                status = 403
            elif (self.command, url.path) == ("GET", "/repos/o/r/issues/7/comments"):
                size, page = (int(parse_qs(url.query)[key][0]) for key in ("per_page", "page"))
                reply = server.comments[size * (page - 1) : size * page]
            elif (self.command, url.path) == ("POST", "/repos/o/r/issues/7/comments"):
                server.comments.append({"id": len(server.comments), **body})
            else:
                assert self.command == "PATCH"
                server.comments[int(url.path.removeprefix("/repos/o/r/issues/comments/"))].update(body)
            self.send_response(status)
            self.end_headers()
            self.wfile.write(json.dumps(reply).encode())

        do_GET = do_POST = do_PATCH = answer

    with HTTPServer(("127.0.0.1", 0), Api) as server:
        server.comments = [{"id": n, "body": "Looks good"} for n in range(120)]
        server.faults = {}
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def run_action(github, amount, **inputs):
    Path("bot.py").write_text(AGENT)
    Path(SUITE).write_text("holdout_fraction: 0\ntasks: [{id: a}]")
    Path("event.json").write_text(EVENT)
    Path("outputs").write_text("")
    defaults = {name: spec.get("default") for name, spec in ACTION["inputs"].items()}
    inputs = (
        defaults
        | {"suite": SUITE, "agent": "bot:agent", "github-token": "the-token", "comment-key": "null"}
        | inputs
    )
    step = ACTION["runs"]["steps"][-1]
    environment = {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "AMOUNT": str(amount),
        "RUNNER_TEMP": str(Path.cwd()),
        "GITHUB_ACTION_PATH": str(ROOT),
        "GITHUB_API_URL": f"http://127.0.0.1:{github.server_port}",
        "GITHUB_REPOSITORY": "o/r",
        "GITHUB_EVENT_PATH": "event.json",
        "GITHUB_OUTPUT": "outputs",
        "GITHUB_STEP_SUMMARY": "summary.md",
        **{
            name: inputs[re.fullmatch(r"\${{ inputs\.(\S+) }}", value)[1]]
            for name, value in step["env"].items()
        },
    }
    done = subprocess.run(["bash", "-ec", step["run"]], env=environment, capture_output=True, text=True)
    return done, dict(line.split("=", 1) for line in Path("outputs").read_text().splitlines())


def test_one_comment_follows_the_pull_request(github):
    done, outputs = run_action(github, 49.99)
    assert (done.returncode, "No baseline" in done.stdout, len(github.comments)) == (0, True, 120)
    baseline = outputs["results"]
    assert json.loads(Path(baseline).read_text())["summary"]["fully_passing"] == 1

    done, outputs = run_action(github, 499.99, baseline=baseline)
    assert (done.returncode, outputs.keys()) == (1, ACTION["outputs"].keys())
    assert "nothing to confirm" in done.stdout
    for text in (
        github.comments[120]["body"],
        Path(outputs["markdown"]).read_text(),
        Path("summary.md").read_text(),
    ):
        assert "49.99 → 499.99" in text

    done, _ = run_action(github, 49.99, baseline="absent.json")
    assert (done.returncode, len(github.comments)) == (2, 121)
    assert "Nothing was compared" in github.comments[120]["body"]
    assert not Path("injected").exists()

    done, _ = run_action(
        github, 499.99, baseline=baseline, **{"github-token": "read-only", "fail-on": "none"}
    )
    assert (done.returncode, "::warning::No comment was written" in done.stdout) == (0, True)


def test_a_broken_rule_fails_the_job_with_or_without_a_baseline(github):
    Path("rules.yaml").write_text("rules: [{name: small refunds, tools: refund, require: args.amount < 10}]")
    done, outputs = run_action(github, 50, rules="rules.yaml")
    assert (done.returncode, "small refunds" in done.stdout) == (1, True)
    done, _ = run_action(github, 50, rules="rules.yaml", baseline=outputs["results"])
    assert (done.returncode, "small refunds" in github.comments[120]["body"]) == (1, True)


@pytest.fixture
def job(github, monkeypatch):
    """The Action's script in this process, around a command that only gives a verdict."""
    spec = importlib.util.spec_from_file_location("action_run", ROOT / "action/run.py")
    spec.loader.exec_module(script := importlib.util.module_from_spec(spec))
    Path("event.json").write_text(EVENT)
    github.comments, github.waits = [], []
    script.time = SimpleNamespace(time=lambda: 1000, sleep=github.waits.append)

    def run(verdict, *, number=1, leg="null", baseline="base.json"):
        def command(name, *arguments):
            if verdict == "cancelled":
                raise KeyboardInterrupt
            if name == "diff":
                Path(arguments[0].removeprefix("--md=")).write_text(verdict)
            return int(verdict != "Passed" and (name == "diff" or not baseline))

        script.auditcore = command
        for name, value in {
            "no_proxy": "127.0.0.1",
            "RUNNER_TEMP": Path.cwd(),
            "GITHUB_API_URL": f"http://127.0.0.1:{github.server_port}",
            "GITHUB_REPOSITORY": "o/r",
            "GITHUB_EVENT_PATH": "event.json",
            "GITHUB_OUTPUT": "outputs",
            "GITHUB_STEP_SUMMARY": "summary.md",
            "GITHUB_RUN_ID": number,
            "INPUT_GITHUB_TOKEN": "the-token",
            "INPUT_BASELINE": baseline,
            "INPUT_COMMENT_KEY": leg,
        }.items():
            monkeypatch.setenv(name, str(value))
        return script.main()

    return run


def reply(status, *headers, body=""):
    return "\r\n".join([f"HTTP/1.0 {status} Reason", *headers, "", body]).encode()


@pytest.mark.parametrize(
    ("limit", "wait"),
    [
        (reply(429, "Retry-After: 7"), 7),
        (reply(403, "X-RateLimit-Remaining: 0", "X-RateLimit-Reset: 1030"), 30),
        (reply(403, body='{"message": "You have exceeded a secondary rate limit"}'), 60),
    ],
)
def test_a_rate_limit_is_waited_out(job, github, limit, wait):
    github.faults["POST"] = [limit]
    assert (job("Passed"), github.waits, len(github.comments)) == (0, [wait], 1)


@pytest.mark.parametrize(("seconds", "waits"), [(5, [5, 5]), (3000, [])])
def test_a_lasting_rate_limit_is_not_blamed_on_permissions(job, github, capsys, seconds, waits):
    github.faults["POST"] = [reply(403, f"Retry-After: {seconds}")] * 3
    assert (job("Passed"), github.waits) == (0, waits)
    said = capsys.readouterr().out
    assert "::warning::No comment was written (GitHub's rate limit" in said and "pull-requests" not in said


@pytest.mark.parametrize(
    "broken",
    [b"", b"nonsense", reply(502), reply(200, "Content-Length: 99", body="[")]
    + [reply(200, body=body) for body in ("<html>", "null", '{"message": "x"}', "[1]")],
)
def test_a_broken_reply_does_not_change_the_jobs_result(job, github, capsys, broken):
    github.faults["GET"] = [broken] * 4
    assert (job("Passed"), job("Failed")) == (0, 1)
    assert "::warning::No comment was written" in capsys.readouterr().out


@pytest.mark.parametrize("how", ["cancelled", "no baseline", "last request fails", "older run ends last"])
def test_no_passed_stays_on_a_failing_pull_request(job, github, how):
    job("Passed")
    assert "Passed\nFor commit c0ffee1." in github.comments[0]["body"]
    if how == "cancelled":
        with pytest.raises(KeyboardInterrupt):
            job("cancelled", number=2)
    elif how == "no baseline":
        job("Failed", number=2, baseline="")
    elif how == "last request fails":
        github.faults["PATCH"] = [None, reply(500)]
        job("Failed", number=2)
    else:
        job("Failed", number=2)
        job("Passed", number=1)
    (comment,) = github.comments
    assert "Passed" not in comment["body"]


def test_each_leg_of_a_matrix_keeps_its_own_comment(job, github):
    assert ACTION["inputs"]["comment-key"]["default"] == "${{ toJSON(matrix) }}"
    small, large = (json.dumps({"model": model}, indent=2) for model in ("small", "large"))
    for verdict, leg in [("Passed", small), ("Failed", small), ("Passed", large)]:
        job(verdict, leg=leg)
    first, second = (comment["body"] for comment in github.comments)
    assert "Failed" in first and '\n\n    { "model": "small" }' in first
    assert "Passed" in second and "large" in second


def test_no_input_is_pasted_into_a_script():
    assert all("${{" not in step["run"] for step in ACTION["runs"]["steps"])


def test_actionlint_accepts_the_action_its_steps_and_the_documented_workflow():
    if shutil.which("actionlint") is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("actionlint is not on PATH")
    workflows = Path(".github/workflows")
    workflows.mkdir(parents=True)
    Path(".git").mkdir()
    shutil.copy(ROOT / "action.yml", "action.yml")
    documented = re.search(
        r"```yaml\n(on: pull_request.*?)```", (ROOT / "docs" / "diffs.md").read_text(), re.S
    )[1]
    (workflows / "documented.yml").write_text(re.sub(r"uses: OWNER/auditcore@\S+", "uses: ./", documented))
    # actionlint reads the steps of workflows only, so the Action's are given to it as a workflow's.
    inputs = {name: {"type": "string"} for name in ACTION["inputs"]}
    outputs = {name: output["value"] for name, output in ACTION["outputs"].items()}
    job = {"runs-on": "ubuntu-latest", "outputs": outputs, "steps": ACTION["runs"]["steps"]}
    (workflows / "steps.yml").write_text(
        json.dumps({"on": {"workflow_call": {"inputs": inputs}}, "jobs": {"a": job}})
    )
    done = subprocess.run(["actionlint"], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
