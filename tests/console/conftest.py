import logging
from contextlib import ExitStack

import pytest


@pytest.fixture(scope="session")
def issuer():
    """A real OpenID Connect provider on loopback."""
    from oidc_provider_mock import User, run_server_in_thread

    from support.console import ROLES

    def user(name, **claims):
        return User(sub=name, claims={"email": f"{name}@example.com", "email_verified": True, **claims})

    users = [user(name, roles=roles) for name, roles in ROLES.items()]
    users.append(user("mallory", email="ann@example.com", email_verified=False, roles=["finance"]))
    users.append(user("kim", realm_access={"roles": ["7f3a", "operator"]}))
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("NO_PROXY", "localhost,127.0.0.1")
        with run_server_in_thread(require_nonce=True, user_claims=users) as server:
            yield f"http://localhost:{server.server_port}"


@pytest.fixture
def start(own_folder):
    """Starts a console. Ask for `store` first, so that the console stops before its store goes."""
    from support.console import Console

    with ExitStack() as running:
        yield lambda *arguments, **options: running.enter_context(Console(*arguments, **options))
