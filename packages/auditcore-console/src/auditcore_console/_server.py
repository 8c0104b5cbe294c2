"""Puts the console together, and serves it."""

import asyncio
import secrets
import socket
import sys
import threading
import webbrowser
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager, suppress
from urllib.parse import urlencode

import uvicorn
from fastapi import Depends, FastAPI
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.middleware.sessions import SessionMiddleware

import auditcore
from auditcore_console._access.door import Access, Door, require_own_form
from auditcore_console._config import Config
from auditcore_console._jobs.desk import Desk
from auditcore_console._metrics import Metrics
from auditcore_console._notices.notifier import Notifier
from auditcore_console._web import api, attention, inbox, runs, service, sign_in
from auditcore_console._web.problems import explain

MAX_BODY_BYTES = 2**20
_SIGN_IN_SECONDS = 900


@asynccontextmanager
async def _working(app: FastAPI) -> AsyncIterator[None]:
    """What goes on beside the pages. Approved work that has begun ends before the process does."""
    desk: Desk = app.state.desk
    ending = ExitStack()
    ending.callback(desk.reader.close)
    threading.Thread(target=_count_ahead, args=(desk,), daemon=True).start()
    if notifier := app.state.notifier:
        notifier.start()
        ending.callback(notifier.stop)
    if desk.config.has_tools:
        stop = threading.Event()
        (worker := threading.Thread(target=auditcore.execute_approved, args=(stop,))).start()
        ending.callback(worker.join)
        ending.callback(stop.set)
    try:
        yield
    finally:
        await asyncio.to_thread(ending.close)


def _count_ahead(desk: Desk) -> None:
    """The first overview reads every run of its period, and nobody should wait for that."""
    with suppress(auditcore.AuditError):
        desk.reader.overview("30d")


def build(config: Config) -> FastAPI:
    app = FastAPI(
        title="auditcore console",
        version=auditcore.__version__,
        docs_url=None,
        redoc_url=None,
        lifespan=_working,
        redirect_slashes=False,
        dependencies=[Depends(require_own_form)],
        # The app's own exporter would be sent addresses that hold tokens and customers' names.
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    app.state.access, app.state.desk = Access(config), Desk(config)
    app.state.notifier = Notifier.from_environment(app.state.desk.reader, config.url)
    app.state.metrics = Metrics(app.state.desk.reader, app.state.notifier)
    for module in (api, inbox, attention, runs, sign_in, service):
        app.include_router(module.router)
    for kind in (HTTPException, RequestValidationError, auditcore.AuditError, Exception):
        app.add_exception_handler(kind, explain)
    if config.provider:  # This cookie holds only the state, nonce and verifier of a sign-in under way.
        app.add_middleware(
            SessionMiddleware,
            secret_key=secrets.token_urlsafe(),
            session_cookie=config.cookie("sign-in"),
            max_age=_SIGN_IN_SECONDS,
            https_only=config.is_https,
        )
    app.add_middleware(RequestBodyLimitMiddleware, max_body_size=MAX_BODY_BYTES)
    app.add_middleware(Door, access=app.state.access, explain=explain)
    return app


def listen(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise auditcore.InputError(f"cannot listen on {host}, port {port}: {error.strerror}") from error


def server_for(app: FastAPI) -> uvicorn.Server:
    """With no access log, since the link's address holds the token."""
    options = uvicorn.Config(
        app,
        log_level="warning",
        access_log=False,
        server_header=False,
        ws="none",
        timeout_graceful_shutdown=30,
    )
    return uvicorn.Server(options)


def serve(config: Config, listener: socket.socket, *, open_browser: bool) -> None:
    app = build(config)
    with suppress(auditcore.StoreError):  # A setting that is wrong stops it here. An outage may pass.
        if store := app.state.desk.pulse().missing_store:
            print(f"There is no store yet at {store}. AUDITCORE_STORE names another.", file=sys.stderr)
    link = config.url + ("/" if config.provider else f"/?{urlencode({'token': config.token})}")
    print(f"The console is at {link}", flush=True)
    if not config.has_tools:
        print("With no --app, approved work is left to the agent or to `auditcore review work`.", flush=True)
    if open_browser:
        threading.Thread(target=webbrowser.open, args=(link,), daemon=True).start()
    with suppress(KeyboardInterrupt):
        server_for(app).run([listener])
