"""Run two versions of an agent on one suite, and compare them. It needs no key and no network.

The second version cancels a shipped order, refunds ten times too much, and sends a far longer prompt.
"""

import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).parent


def auditcore(*arguments):
    print(f"\n$ auditcore {shlex.join(arguments)}", flush=True)
    return subprocess.call([Path(sys.executable).with_name("auditcore"), *arguments], cwd=HERE)


with tempfile.TemporaryDirectory() as folder:
    results = {version: str(Path(folder, f"{version}.json")) for version in ("before", "after")}
    for version, out in results.items():
        auditcore(
            "run", "--suite", "suite.yaml", "--agent", f"agent:{version}", "--repeats", "3", "--out", out
        )
    print(f"exit code {auditcore('diff', *results.values())}")
