"""Install each distribution outside the checkout, as a user would, and run the command and its example.

`make check-dist` runs every case. Words on the command line keep the cases whose names hold them all, and
--quick keeps the few that CI has time for.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
import tomllib
import zipfile
from itertools import product
from pathlib import Path
from urllib.parse import urljoin
from urllib.request import HTTPCookieProcessor, ProxyHandler, build_opener

ROOT = Path(__file__).parents[2]
UV = shutil.which(os.environ.get("UV", "uv"))
EXAMPLES = {
    "sdk": ["ledger.py"],
    "langgraph": ["langgraph_agent.py"],
    "crewai": ["crewai_crew.py"],
    "openai-agents": ["openai_agents_agent.py"],
    "console": ["ledger.py"],
    "mcp": ["mcp/payables.py"],
}
FRAMEWORKS = {"langgraph": "langgraph", "crewai": "crewai", "openai-agents": "openai-agents"}
HERE = f"3.{sys.version_info.minor}"
CASES = [
    *product(EXAMPLES, ("wheel", "git"), ("uv", "pip"), ("3.11", "3.12", "3.13")),
    *product(EXAMPLES, ["wheel"], ["lowest"], ["3.11"]),
    *product([package for package in EXAMPLES if package != "crewai"], ["wheel"], ["uv"], ["3.14"]),
]
QUICK = [
    ("sdk", "wheel", "pip", HERE),
    ("langgraph", "git", "uv", HERE),
    ("openai-agents", "wheel", "uv", HERE),
    ("console", "wheel", "uv", HERE),
    ("mcp", "wheel", "uv", HERE),
    ("sdk", "wheel", "uv", "3.14"),
]
DEFERRED = """
import auditcore
@auditcore.writes("invoice:{invoice}")
def pay(invoice: NotImported, host: ToolRuntime[NotImported]) -> NotImported: return "paid"
with auditcore.capture("deferred"):
    assert pay("A-17", object()) == "paid"
(run,) = [run for run in auditcore.runs() if run.name == "deferred"]
assert run.tool_calls[0].args == {"invoice": "A-17"}
"""


def run(*command, **options):
    finished = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False, **options)
    if finished.returncode:
        sys.exit(f"{' '.join(map(str, command))}\n{finished.stdout}{finished.stderr}")
    return finished.stdout


def interpreter(version):
    found = sorted(
        Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv")).glob(f"versions/{version}.*/bin/python")
    )
    return sys.executable if version == HERE else found[-1] if found else version


def wheel(package):
    return next((ROOT / "dist").glob(f"auditcore_{package.replace('-', '_')}-*.whl"))


def requirements(package, source, installer):
    """From git, uv finds the core by itself, and pip needs both URLs."""
    packages = list(dict.fromkeys(["sdk", package]))
    if source == "git":
        named = packages if installer == "pip" else [package]
        return [f"git+{ROOT.as_uri()}#subdirectory=packages/auditcore-{name}" for name in named]
    wheels = [wheel(name) for name in packages]
    if installer != "lowest":
        return wheels
    # Only direct requirements are lowered, so ours are repeated as direct ones.
    projects = (
        tomllib.loads((ROOT / f"packages/auditcore-{name}/pyproject.toml").read_text()) for name in packages
    )
    ours = [need for project in projects for need in project["project"]["dependencies"]]
    return [*wheels, *(need for need in ours if not need.startswith("auditcore"))]


def check(package, source, installer, version):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        python = folder / "env/bin/python"
        run(
            UV,
            "venv",
            "--no-project",
            "--python",
            interpreter(version),
            *["--seed"] * (installer == "pip"),
            "env",
            cwd=folder,
        )
        pip = [python, "-m", "pip", "install", "--no-compile"]
        uv = [
            UV,
            "pip",
            "install",
            "--python",
            python,
            *["--resolution=lowest-direct"] * (installer == "lowest"),
        ]
        run(*(pip if installer == "pip" else uv), *requirements(package, source, installer), cwd=folder)

        listed = json.loads(run(UV, "pip", "list", "--python", python, "--format", "json", cwd=folder))
        strangers = {"auditcore", *FRAMEWORKS.values()} - {FRAMEWORKS.get(package)}
        assert not strangers & {entry["name"].lower() for entry in listed}, listed

        examples = EXAMPLES[package]
        if package == "langgraph":  # Its examples use create_agent, which is in langchain.
            run(*uv[:5], "langchain", cwd=folder)
            examples = [*examples, "end_to_end.py"]
        inside = {"cwd": folder, "env": {**os.environ, "HOME": name, "XDG_CONFIG_HOME": name}}
        for example in examples:
            run(python, shutil.copy(ROOT / "examples" / example, folder), **inside)
        run(python, "-c", "import auditcore; auditcore.writes('x')(lambda: 1)()", **inside)
        if version == "3.14":
            run(python, "-c", DEFERRED, **inside)
        for command in ("verify", "rank", "report --out report.html"):
            run(python.with_name("auditcore"), *command.split(), **inside)
        if package == "console":
            open_console(python.with_name("auditcore"), **inside)


def open_console(command, **inside):
    """Its pages need the wheel's templates, and link to its static files."""
    browser = build_opener(ProxyHandler({}), HTTPCookieProcessor())
    with subprocess.Popen([command, "serve", "--port", "0"], stdout=subprocess.PIPE, **inside) as console:
        try:
            link = console.stdout.readline().split()[-1].decode()
            paths = set(re.findall(r'(?:href|src)="(/[^"]*)"', browser.open(link).read().decode()))
            assert {"/overview", "/docs"} < paths and any("console.js" in path for path in paths), paths
            for path in paths:
                assert browser.open(urljoin(link, path)).read(), path
        finally:
            console.terminate()


def main(words):
    for package in EXAMPLES:
        with zipfile.ZipFile(wheel(package)) as archive:
            names = archive.namelist()
            metadata = archive.read(next(name for name in names if name.endswith("/METADATA")))
        assert {"LICENSE", "py.typed"} <= {Path(name).name for name in names}, package
        assert (ROOT / f"packages/auditcore-{package}/README.md").read_bytes().strip() in metadata, package
    for case in QUICK if words == ["--quick"] else [case for case in CASES if set(words) <= set(case)]:
        start = time.monotonic()
        check(*case)
        print(*case, f"ok in {time.monotonic() - start:.0f} s", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
