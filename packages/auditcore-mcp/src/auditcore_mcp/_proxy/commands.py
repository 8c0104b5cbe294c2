"""The two commands. Every `auditcore` command loads this module, so each imports the rest when it runs."""

from pathlib import Path
from typing import Annotated

import typer

Words = Annotated[
    list[str] | None, typer.Argument(metavar="[-- COMMAND...]", help="The command that starts the server.")
]
Url = Annotated[str | None, typer.Option("--url", metavar="URL", help="The server, if it speaks HTTP.")]
Headers = Annotated[
    list[str] | None,
    typer.Option(
        "--header", metavar="'NAME: VALUE'", help="Send this to --url. ${NAME} is read from the environment."
    ),
]


def proxy(
    command: Words = None,
    url: Url = None,
    header: Headers = None,
    rules: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The rule file. Without one, calls are only recorded.")
    ] = None,
    store: Annotated[
        str | None,
        typer.Option(
            "--store",
            metavar="STORE",
            help="Default: that of the rule file's folder, or else of the home folder.",
        ),
    ] = None,
    name: Annotated[
        str | None,
        typer.Option("--name", metavar="NAME", help="The name of its runs. Default: the server's own."),
    ] = None,
    label: Annotated[
        list[str] | None, typer.Option(metavar="NAME=VALUE", help="A label for its runs.")
    ] = None,
    conversation: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Over standard input: go on with this one after a restart."),
    ] = None,
    timeout: Annotated[
        float, typer.Option(metavar="SECONDS", help="A guarded call that takes longer is in doubt.")
    ] = 300,
    port: Annotated[
        int | None,
        typer.Option("--port", metavar="PORT", min=0, max=65535, help="Serve HTTP here. 0 picks a free one."),
    ] = None,
    host: Annotated[
        str | None,
        typer.Option(metavar="ADDRESS", help="Default: 127.0.0.1. A wider one needs AUDITCORE_MCP_TOKEN."),
    ] = None,
    allow_origin: Annotated[
        list[str] | None, typer.Option(metavar="ORIGIN", help="Accept this Origin too, besides loopback.")
    ] = None,
) -> None:
    """Put the log, the rules and the gate between an MCP client and a server."""
    from auditcore import InputError
    from auditcore_mcp._proxy import running
    from auditcore_mcp._proxy.gate.proxy import Proxy
    from auditcore_mcp._proxy.wire.servers import server_from

    if port is None and (host or allow_origin):
        raise InputError("--host and --allow-origin need --port")
    if port is not None and conversation:
        raise InputError("--conversation would make all HTTP clients one. Each can name its own in a header")
    if not timeout > 0:
        raise InputError("--timeout must be above zero")
    server, labels = server_from(command or [], url, header or []), running.labels_from(label or [])
    between = Proxy(server, running.settle_in(rules, store), name=name, labels=labels, timeout=timeout)
    if port is None:
        from auditcore_mcp._proxy.fronts.stdio import serve_stdio

        running.run(between, lambda between: serve_stdio(between, conversation))
    else:
        from auditcore_mcp._proxy.fronts.http import Endpoint

        running.run(between, Endpoint(host or "127.0.0.1", port, allow_origin or []).serve)


def init(
    command: Words = None,
    url: Url = None,
    header: Headers = None,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write it to this new file. Default: print it.")
    ] = None,
) -> None:
    """Draft a rule file from a server's tool list. It calls no tool."""
    import asyncio

    from auditcore import InputError
    from auditcore_mcp._proxy.draft import draft, listed_tools
    from auditcore_mcp._proxy.wire.servers import server_from

    text = draft(asyncio.run(listed_tools(server_from(command or [], url, header or []))))
    if out is None:
        print(text, end="")
        return
    try:
        with out.open("x", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        raise InputError(f"{out}: {error.strerror}") from error
