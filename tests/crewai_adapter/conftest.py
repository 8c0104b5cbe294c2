from importlib.util import find_spec

import pytest

# CrewAI has an environment of its own.
collect_ignore_glob = [] if find_spec("crewai") else ["*"]


@pytest.fixture(params=[False, True], ids=["native", "react"])
def react(request):
    """Both of CrewAI's ways to call tools."""
    return request.param
