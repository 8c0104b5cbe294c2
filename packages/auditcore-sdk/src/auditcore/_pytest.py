"""The pytest plugin. It loads in every test session, so it imports nothing until its fixture is used."""

from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from auditcore._report.diff.assertions import AgentRun


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("auditcore").addoption(
        "--auditcore-update", action="store_true", help="Write the baselines that agent_run.matches() names."
    )


@pytest.fixture
def agent_run(request: pytest.FixtureRequest) -> "AgentRun":
    """Capture an agent's run, then assert on it with `expect` or compare it with `matches`."""
    from auditcore._report.diff.assertions import AgentRun

    return AgentRun(request.node.name, request.path.parent, request.config.getoption("auditcore_update"))
