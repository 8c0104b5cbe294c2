"""`auditcore serve`. Every command loads this module, so each imports what it needs when it runs."""

import os
import sys
from typing import Annotated, Any

import typer

commands = typer.Typer()
DEFAULT_PORT = 8470


def _option(name: str, metavar: str, help: str, **more: Any) -> Any:
    variable = f"AUDITCORE_CONSOLE_{name.upper().replace('-', '_')}"
    return typer.Option(f"--{name}", metavar=metavar, help=help, envvar=variable, **more)


@commands.command()
def serve(
    app: Annotated[
        str | None,
        _option("app", "MODULE", "The module that defines the tools: run approved work, and undo."),
    ] = None,
    # With no variable: Kubernetes sets AUDITCORE_CONSOLE_PORT to a URL, for a service of that name.
    port: Annotated[int, typer.Option(help="0 takes any that is free.", min=0, max=65535)] = DEFAULT_PORT,
    host: Annotated[str, _option("host", "ADDRESS", "Beyond loopback, it needs sign-in.")] = "127.0.0.1",
    url: Annotated[str | None, _option("url", "URL", "Where people reach it, behind a TLS proxy.")] = None,
    role: Annotated[
        list[str] | None,
        _option("role", "ROLE[=VALUE]", "An approval role to give, to those whose claim has it. Repeatable."),
    ] = None,
    issuer: Annotated[
        str | None, _option("issuer", "URL", "Sign in with this OpenID Connect provider.")
    ] = None,
    client_id: Annotated[
        str | None, _option("client-id", "ID", "The console's name at the provider.")
    ] = None,
    identity_claim: Annotated[str, _option("identity-claim", "NAME", "Who a person is.")] = "email",
    roles_claim: Annotated[str, _option("roles-claim", "NAME", "Their roles, or groups.")] = "roles",
    scopes: Annotated[
        str, _option("scopes", "NAMES", "What to ask the provider for.")
    ] = "openid email profile",
    session_hours: Annotated[float, _option("session-hours", "HOURS", "How long a sign-in lasts.")] = 8,
    open_browser: Annotated[bool, typer.Option("--open", help="Open the link in a browser.")] = False,
) -> None:
    """Open the console, where people approve, settle and look.

    AUDITCORE_CONSOLE_TOKEN sets the local token, and AUDITCORE_CONSOLE_CLIENT_SECRET the client's secret.
    AUDITCORE_CONSOLE_SLACK_URL and AUDITCORE_CONSOLE_WEBHOOK_URL name where notices go.
    """
    import secrets
    from contextlib import redirect_stdout

    from auditcore import InputError
    from auditcore.adapter import import_object
    from auditcore_console import _server
    from auditcore_console._config import Config, Provider, is_loopback, parse_roles

    if client_id and not issuer:
        raise InputError("--client-id needs --issuer, the provider's address")
    if not is_loopback(host) and not (issuer and url):
        raise InputError(
            f"--host {host} is beyond loopback, so it needs sign-in: give --issuer and --client-id for "
            "OpenID Connect, and the https:// address of your proxy as --url"
        )
    provider, token = None, os.environ.get("AUDITCORE_CONSOLE_TOKEN", "").strip() or None
    if issuer:
        provider = Provider(
            issuer=issuer,
            client_id=client_id or "",
            client_secret=os.environ.get("AUDITCORE_CONSOLE_CLIENT_SECRET", "").strip() or None,
            scopes=scopes,
            identity_claim=identity_claim,
            roles_claim=roles_claim,
        )
    with _server.listen(host, port) as listener:
        own = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
        config = Config(
            url=(url or own).strip().rstrip("/").lower().removesuffix(":443"),
            token=token if provider else token or secrets.token_urlsafe(),
            provider=provider,
            roles=parse_roles(role or ()),
            session_seconds=session_hours * 3600,
            has_tools=app is not None,
        )
        with redirect_stdout(sys.stderr):
            _kept_alive = import_object(app) if app else None
        _server.serve(config, listener, open_browser=open_browser)
