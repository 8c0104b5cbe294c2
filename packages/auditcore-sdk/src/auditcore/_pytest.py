"""The pytest plugin. It loads in every test session, so it imports nothing until its fixture is used."""

from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from auditcore._report.diff.assertions import AgentRun


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("auditcore")
    group.addoption(
        "--auditcore-update", action="store_true", help="Write the baselines that agent_run.matches() names."
    )
    group.addoption(
        "--auditcore-rules",
        metavar="FILE",
        help="Fail any test in which a run of agent_run breaks this file.",
    )


@pytest.fixture
def agent_run(request: pytest.FixtureRequest) -> "AgentRun":
    """Capture an agent's run, then assert on it with `expect` or compare it with `matches`."""
    from auditcore._report.diff.assertions import AgentRun

    config = request.config
    rules = config.getoption("auditcore_rules")
    path = config.invocation_params.dir / rules if rules else None
    return AgentRun(request.node.name, request.path.parent, config.getoption("auditcore_update"), path)
