import os
import tempfile
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import HealthCheck
from hypothesis import settings as hypothesis_settings

# Set before any framework is imported, so that none of them phones home.
os.environ.update(
    CREWAI_DISABLE_TELEMETRY="true",
    CREWAI_DISABLE_VERSION_CHECK="true",
    CREWAI_TRACING_ENABLED="false",
    CREWAI_STORAGE_DIR=tempfile.mkdtemp(prefix="crewai-"),
    LANGCHAIN_TRACING_V2="false",
    LANGSMITH_TRACING="false",
    OPENAI_AGENTS_DISABLE_TRACING="1",
)

from auditcore._cli.app import main
from auditcore._model import settings

hypothesis_settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
hypothesis_settings.load_profile("seeded")

pytest_plugins = ["support.browser", "support.postgres"]

SHARED = Path(__file__).parents[2] / "shared"
SLOW = (
    "tests/docs/*",
    "test_demo.py",
    "test_example.py",
    "test_action.py",
    "test_pytest_plugin.py",
    "langgraph_adapter/test_server.py",
    "release/test_limits.py",
)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "browser" in item.fixturenames or any(map(item.path.match, SLOW)):
            item.add_marker("slow")


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    """Each test, and each process that it starts, has its own working folder, store and key."""
    for name in [name for name in os.environ if name.startswith("AUDITCORE_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "home" / ".config"))
    monkeypatch.chdir(tmp_path)
    settings.reset()
    yield
    settings.reset()


@pytest.fixture(scope="session")
def shared():
    """The folder of outside data beside the checkout."""
    if not SHARED.is_dir():
        pytest.skip("needs the public data in ../shared")
    return SHARED


@dataclass
class Finished:
    code: int
    out: str
    err: str

    @property
    def json(self):
        import json

        return json.loads(self.out)


@pytest.fixture
def cli(capsys):
    """Run the command in this process: `cli("runs", "--format", "json").json`."""

    def run(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as ended:
            main([str(argument) for argument in arguments])
        return Finished(ended.value.code or 0, *capsys.readouterr())

    return run
