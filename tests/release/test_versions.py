"""Each adapter states one range everywhere, and says so when its framework is absent."""

import tomllib

import pytest
from packaging.requirements import Requirement

from release import floors
from support.processes import python

IMPORT_EACH = """
import sys
import auditcore

sys.path += {sources}
sys.modules.update(dict.fromkeys(["agents", "crewai", "langchain_core", "langgraph"]))
for name in {adapters}:
    try:
        __import__("auditcore_" + name.replace("-", "_"))
    except auditcore.AuditError as error:
        print(error)
"""


@pytest.mark.parametrize("adapter", floors.ADAPTERS)
def test_the_package_and_its_pages_give_the_tested_range(adapter):
    folder = floors.ROOT / f"packages/auditcore-{adapter}"
    needs = map(
        Requirement, tomllib.loads((folder / "pyproject.toml").read_text())["project"]["dependencies"]
    )
    declared = {need.name: need.specifier for need in needs}

    for name, (oldest, newest) in floors.tested(adapter).items():
        assert f">={oldest}" in map(str, declared[name])
        assert newest in declared[name]
        assert f"{name} {oldest} to {newest}" in " ".join((folder / "README.md").read_text().split())
        assert f"| {name} | {oldest} | {newest} |" in (floors.ROOT / "docs/adapters.md").read_text()


def test_importing_an_adapter_without_its_framework_says_what_to_install():
    sources = [str(path) for path in floors.ROOT.glob("packages/*/src")]

    said = python(IMPORT_EACH.format(sources=sources, adapters=list(floors.ADAPTERS))).splitlines()

    for adapter, message in zip(floors.ADAPTERS, said, strict=True):
        assert message.startswith(f"auditcore-{adapter} cannot run")
        assert f'Run: pip install "{adapter}>=' in message
