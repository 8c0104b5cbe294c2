import os
from importlib.util import find_spec
from pathlib import Path

import pytest

# The other environments have an older SDK.
collect_ignore_glob = [] if find_spec("auditcore_mcp") else ["*"]


@pytest.fixture
def bank(tmp_path):
    from mcp_package.harness import Bank

    return Bank(tmp_path / "bank")


@pytest.fixture
def start(tmp_path):
    """`start(*arguments)` runs the proxy, in a folder that is not the store's."""
    from mcp_package.harness import Proxy

    started, elsewhere = [], tmp_path / "elsewhere"
    elsewhere.mkdir()
    Path.home().mkdir(exist_ok=True)

    def start(*arguments, command="proxy", **environment):
        errors = tmp_path / f"errors-{len(started)}.txt"
        started.append(Proxy([command, *arguments], os.environ | environment, elsewhere, errors))
        return started[-1]

    yield start
    for proxy in reversed(started):
        proxy.stop()
    assert not [proxy.errors for proxy in started if "the proxy failed" in proxy.errors]
    assert not (elsewhere / ".auditcore").exists()


@pytest.fixture
def connect(start, bank):
    """A client over standard input, through a proxy, to the bank."""
    from mcp_package.harness import HELLO, rule_file

    def connect(*rules, options=(), stateless=False, **file):
        client = start("--rules", rule_file(*rules, **file), *options, "--", *bank.command)
        client.stateless = stateless
        if not stateless:
            client.ask("initialize", HELLO)
            client.notify("notifications/initialized")
        return client

    return connect
