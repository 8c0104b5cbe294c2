from importlib import import_module
from importlib.util import find_spec

import pytest

# CrewAI cannot share an environment with the other two, so each run of the tests has some of these.
FRAMEWORKS = {"langgraph": "langgraph", "crewai": "crewai", "openai_agents": "agents"}


@pytest.fixture(params=[name for name, module in FRAMEWORKS.items() if find_spec(module)])
def driver(request):
    return import_module(f"conformance.{request.param}_driver").Driver()
