"""Run the conformance suite on the oldest release of each framework that its adapter supports.

`make floors` runs all three. Names on the command line, such as `crewai`, keep those adapters.
"""

import os
import runpy
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).parents[2]
UV = os.environ.get("UV", "uv")
# What each driver needs besides. LangGraph's own bounds allow a langgraph-prebuilt that is too new for it.
ADAPTERS = {
    "crewai": [],
    "langgraph": ["langchain==1.0.0", "langchain-openai==1.0.0", "langgraph-prebuilt==1.0.2"],
    "openai-agents": [],
}


def tested(adapter):
    """The oldest and newest release, by distribution. It is read without importing the framework."""
    (path,) = ROOT.glob(f"packages/auditcore-{adapter}/src/*/_versions.py")
    return runpy.run_path(str(path))["FRAMEWORK"].tested


def passes(adapter):
    start, python = time.monotonic(), f".venv-floor-{adapter}/bin/python"
    floors = [f"{name}=={oldest}" for name, (oldest, _) in tested(adapter).items()]
    ours = ["-e", "packages/auditcore-sdk", "-e", f"packages/auditcore-{adapter}"]
    others = [*ADAPTERS[adapter], "hypothesis", "pytest", "pytest-timeout"]
    for command in (
        [UV, "venv", "--allow-existing", "--no-project", "--python", sys.executable, Path(python).parents[1]],
        [UV, "pip", "install", "--exact", "--python", python, *ours, *floors, *others],
        [python, "-m", "pytest", "-q", "-p", "no:cacheprovider", "tests/conformance"],
    ):
        done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
        if done.returncode:
            print(*floors, f"failed:\n{done.stdout}{done.stderr}", flush=True)
            return False
    print(*floors, done.stdout.splitlines()[-1], f"({time.monotonic() - start:.0f} s in all)", flush=True)
    return True


if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - set(ADAPTERS):
        sys.exit(f"no adapter is named {', '.join(unknown)}: choose from {', '.join(ADAPTERS)}")
    with ThreadPoolExecutor(2) as pool:
        sys.exit(not all(list(pool.map(passes, sys.argv[1:] or ADAPTERS))))
