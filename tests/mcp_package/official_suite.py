"""Run the official MCP conformance suite straight at a server and through the proxy, and compare each check.

Words on the command line keep the routes whose names hold one of them.
"""

import json
import os
import re
import socket
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import contextmanager, suppress
from pathlib import Path

HERE = Path(__file__).absolute().parent
SUITE = HERE / "node/node_modules/.bin/conformance"
SERVER = [sys.executable, "-W", "ignore", HERE / "suite_server.py"]
PROXY = [Path(sys.executable).with_name("auditcore"), "mcp", "proxy"]
REVISIONS = ("2025-11-25", "2026-07-28")
# Every tool goes through the gate. The suite sends the same failing calls again, which must not be in doubt.
RULES = """
tools:
  "*": {writes: everything, no_effect: error != null}
"""


@contextmanager
def serving(folder, *command):
    """The URL of a command, in which `...` stands for a free port."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    words = [str(port if word is ... else word) for word in command]
    environment = {name: text for name, text in os.environ.items() if not name.startswith("AUDITCORE_")}
    process = subprocess.Popen(
        words, env={**environment, "HOME": str(folder), "XDG_CONFIG_HOME": str(folder)}
    )
    try:
        while process.poll() is None:
            with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                break
            time.sleep(0.1)
        yield f"http://127.0.0.1:{port}/mcp"
    finally:
        process.terminate()
        process.wait()


def checks(url, revision):
    """Each check's status, by its scenario and id."""
    with tempfile.TemporaryDirectory() as name:
        command = [SUITE, "server", "--url", url, "--requirements", revision, "--output-dir", name]
        finished = subprocess.run(command, capture_output=True, text=True, check=False)
        found = Counter(
            (re.sub(r"^server-|-\d{4}-\d\d-\d\dT.*", "", file.parent.name), check["id"], check["status"])
            for file in Path(name).rglob("checks.json")
            for check in json.loads(file.read_text())
            if check["status"] != "INFO"
        )
    if not any(status == "SUCCESS" for *_, status in found):
        sys.exit(f"The suite did not run:\n{finished.stdout[-2000:]}{finished.stderr[-2000:]}")
    return found


def tally(found):
    statuses = Counter(status.lower() for *_, status in found.elements())
    scenarios = len({scenario for scenario, *_ in found})
    return f"{scenarios} scenarios; " + ", ".join(f"{n} {status}" for status, n in statuses.most_common())


def main(words):
    differences = 0
    with tempfile.TemporaryDirectory() as name, serving(folder := Path(name), *SERVER, ...) as server:
        (folder / "rules.yaml").write_text(RULES)
        routes = {
            "recorded, to a URL": ["--url", server],
            "gated, to a URL": ["--rules", folder / "rules.yaml", "--url", server],
            "recorded, to a command": ["--", *SERVER],
        }
        straight = {revision: checks(server, revision) for revision in REVISIONS}
        for revision, found in straight.items():
            failing = sorted({scenario for scenario, _, status in found if status == "FAILURE"})
            print(f"{revision}, straight: {tally(found)}. The server fails {failing}", flush=True)
        for route, arguments in routes.items():
            if words and not any(word in route for word in words):
                continue
            with serving(folder, *PROXY, "--port", ..., *arguments) as proxy:
                for revision, expected in straight.items():
                    found = checks(proxy, revision)
                    print(f"{revision}, {route}: {tally(found)}", flush=True)
                    for side, only in (
                        ("straight", expected - found),
                        ("through the proxy", found - expected),
                    ):
                        for check in only:
                            differences += 1
                            print(f"  only {side}:", *check)
    sys.exit(f"{differences} checks differ" if differences else 0)


if __name__ == "__main__":
    main(sys.argv[1:])
