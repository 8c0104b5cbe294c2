"""The GitHub Action: run the suite, diff it, and keep one comment on the pull request up to date."""

import hashlib
import json
import os
import re
import secrets
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Iterator
from itertools import count
from pathlib import Path
from typing import Any
from urllib.error import HTTPError

PAGE = 100
RETRIES = 2
LONGEST_WAIT_SECONDS = 90
UNFINISHED = "## auditcore diff\n\n**No result yet.** The check is running, or its job was stopped.\n"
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


class RateLimited(Exception):
    pass


def rate_limit_seconds(error: HTTPError) -> float | None:
    """How long GitHub asks us to wait. It answers 403 both for a rate limit and for a missing permission."""
    if error.code not in (403, 429):
        return None
    if seconds := error.headers.get("Retry-After"):
        return float(seconds)
    if error.headers.get("X-RateLimit-Remaining") == "0":
        return max(0.0, float(error.headers["X-RateLimit-Reset"]) - time.time())
    return 60.0 if error.code == 429 or b"rate limit" in error.read().lower() else None


def github(method: str, path: str, body: str | None = None) -> bytes:
    request = urllib.request.Request(
        f"{os.environ['GITHUB_API_URL']}/repos/{os.environ['GITHUB_REPOSITORY']}/issues/{path}",
        data=None if body is None else json.dumps({"body": body}).encode(),
        method=method,
        headers={"Accept": "application/vnd.github+json", "Content-Type": "application/json"},
    )
    request.add_unredirected_header("Authorization", f"Bearer {given('github-token')}")
    retries = RETRIES
    while True:
        try:
            with urllib.request.urlopen(request, timeout=30) as response:
                return bytes(response.read())
        except HTTPError as error:
            if (seconds := rate_limit_seconds(error)) is None:
                raise
        if not retries or seconds > LONGEST_WAIT_SECONDS:
            raise RateLimited(f"GitHub's rate limit was reached, and lasts another {seconds:.0f} s")
        print(f"GitHub's rate limit was reached. Trying again in {seconds:.0f} s.", flush=True)
        time.sleep(seconds)
        retries -= 1


def earlier_comments(number: int, marker: str) -> Iterator[dict[str, Any]]:
    for page in count(1):
        listed = json.loads(github("GET", f"{number}/comments?per_page={PAGE}&page={page}"))
        yield from (earlier for earlier in listed if (earlier.get("body") or "").startswith(marker))
        if len(listed) < PAGE:
            return


def write_comment(markdown: str, *, create: bool) -> None:
    pull = json.loads(Path(os.environ["GITHUB_EVENT_PATH"]).read_bytes()).get("pull_request")
    if not pull:
        return
    # Each suite, agent, split and leg of a matrix has a comment of its own.
    leg = [] if given("comment-key") in ("", "null", "{}") else [" ".join(given("comment-key").split())]
    check = hashlib.sha256(repr(flags("suite", "agent", "split") + leg).encode()).hexdigest()[:12]
    marker, run = f"<!-- auditcore diff {check} -->\n", int(os.environ.get("GITHUB_RUN_ID", 0))
    label = "".join(f"\n    {key[:200]}\n" for key in leg)  # Indented, it stays text.
    body = f"{marker}<!-- run {run} -->\n{markdown}\nFor commit {pull['head']['sha']}.\n{label}"
    found = list(earlier_comments(pull["number"], marker))
    for earlier in found:
        # A slow run of an older commit must not replace what a later run said.
        written_by = re.match(r"<!-- run (\d+) -->", earlier["body"].removeprefix(marker))
        if not written_by or int(written_by[1]) <= run:
            github("PATCH", f"comments/{earlier['id']}", body)
    if create and not found:
        github("POST", f"{pull['number']}/comments", body)


def comment(markdown: str, *, create: bool) -> None:
    """The check stands without the comment, whatever GitHub answers. A fork's token cannot write."""
    if not given("github-token"):
        return
    try:
        write_comment(markdown, create=create)
    except Exception as error:
        refused = isinstance(error, HTTPError) and error.code in (401, 403, 404)
        advice = " The job needs `pull-requests: write`." if refused else ""
        cause = " ".join(str(error).replace("%", "%25").split())
        print(f"::warning::No comment was written ({cause}).{advice} An earlier one may be out of date.")


def main() -> int:
    # Withdrawn first, an earlier verdict cannot outlive a job that is cancelled, or whose last request fails.
    comment(UNFINISHED, create=False)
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
        comment(UNUSABLE, create=False)
        return code
    code = code or auditcore("diff", *flags("fail-on"), f"--md={report}", "--", baseline, str(results))
    if not report.exists():
        report.write_text(UNUSABLE, "utf-8")
    append("GITHUB_OUTPUT", f"markdown={report}\n")
    append("GITHUB_STEP_SUMMARY", markdown := report.read_text("utf-8"))
    comment(markdown, create=True)
    return code


if __name__ == "__main__":
    sys.exit(main())
