"""The GitHub Action: run the suite, diff it, and keep one comment on the pull request up to date."""

import hashlib
import json
import os
import secrets
import subprocess
import sys
import tempfile
import urllib.request
from itertools import count
from pathlib import Path
from typing import Any

PAGE = 100
UNUSABLE = "## auditcore diff\n\n**Nothing was compared.** The job's log has the cause.\n"


def given(name: str) -> str:
    return os.environ.get(f"INPUT_{name.upper().replace('-', '_')}", "").strip()


def flags(*names: str) -> list[str]:
    return [f"--{name}={given(name)}" for name in names if given(name)]


def auditcore(*arguments: str) -> int:
    """Run the command without the token, and so that nothing it prints is taken for a workflow command."""
    environment = {name: value for name, value in os.environ.items() if name != "INPUT_GITHUB_TOKEN"}
    resume = secrets.token_hex(16)
    print(f"::stop-commands::{resume}", flush=True)
    command = [sys.executable, "-P", "-c", "from auditcore._cli.app import main; main()", *arguments]
    code = subprocess.call(command, env=environment, stderr=subprocess.STDOUT)
    print(f"\n::{resume}::", flush=True)
    return code


def append(variable: str, text: str) -> None:
    if path := os.environ.get(variable):
        with Path(path).open("a", encoding="utf-8") as file:
            file.write(text)


def github(method: str, path: str, body: str | None = None) -> Any:
    request = urllib.request.Request(
        f"{os.environ['GITHUB_API_URL']}/repos/{os.environ['GITHUB_REPOSITORY']}/issues/{path}",
        data=None if body is None else json.dumps({"body": body}).encode(),
        method=method,
        headers={"Accept": "application/vnd.github+json", "Content-Type": "application/json"},
    )
    request.add_unredirected_header("Authorization", f"Bearer {given('github-token')}")
    with urllib.request.urlopen(request, timeout=30) as response:
        return json.load(response)


def comment(markdown: str) -> None:
    event = json.loads(Path(os.environ["GITHUB_EVENT_PATH"]).read_bytes())
    if "pull_request" not in event:
        return
    comments = f"{event['pull_request']['number']}/comments"
    # Each suite, agent and split has a comment of its own.
    check = hashlib.sha256(repr(flags("suite", "agent", "split")).encode()).hexdigest()[:12]
    marker = f"<!-- auditcore diff {check} -->\n"
    for page in count(1):
        listed = github("GET", f"{comments}?per_page={PAGE}&page={page}")
        for earlier in listed:
            if (earlier.get("body") or "").startswith(marker):
                github("PATCH", f"comments/{earlier['id']}", marker + markdown)
                return
        if len(listed) < PAGE:
            github("POST", comments, marker + markdown)
            return


def main() -> int:
    folder = Path(tempfile.mkdtemp(prefix="auditcore-", dir=os.environ.get("RUNNER_TEMP")))
    results, report, baseline = folder / "results.json", folder / "diff.md", given("baseline")
    confirm = [f"--confirm={baseline}", *flags("confirm-budget")] if baseline else []
    # With a baseline, it is the diff that reports a broken rule.
    verdict = ["--fail-on=none"] if baseline or given("fail-on").lower() == "none" else []
    options = flags("suite", "agent", "rules", "repeats", "split")
    code = auditcore("run", *options, f"--out={results}", *confirm, *verdict)
    append("GITHUB_OUTPUT", f"results={results}\n")
    if not baseline:
        print("::warning::No baseline was given, so nothing was compared.")
        return code
    code = code or auditcore("diff", *flags("fail-on"), f"--md={report}", "--", baseline, str(results))
    if not report.exists():
        report.write_text(UNUSABLE, "utf-8")
    append("GITHUB_OUTPUT", f"markdown={report}\n")
    append("GITHUB_STEP_SUMMARY", markdown := report.read_text("utf-8"))
    if given("github-token"):
        try:
            comment(markdown)
        except (OSError, ValueError) as error:
            # A pull request from a fork has a token that cannot write. The check stands without the comment.
            print(f"::warning::No comment was written ({error}). The job needs `pull-requests: write`.")
    return code


if __name__ == "__main__":
    sys.exit(main())
