"""The proxy as a process: where its settings come from, and how it ends."""

import asyncio
import os
import signal
from collections.abc import Callable, Coroutine, Sequence
from contextlib import suppress
from pathlib import Path

from auditcore import InputError, configure
from auditcore.adapter import GatewayRules
from auditcore_mcp._proxy.gate.proxy import Proxy


def settle_in(rules: Path | None, store: str | None) -> GatewayRules:
    """Take the settings of the rule file's folder, or else of the home folder.

    A client starts the proxy wherever it likes, and a store that moved with that would forget used keys.
    """
    if store:
        configure(store=store)
    given = rules or os.environ.get("AUDITCORE_RULES")
    file = Path(given).expanduser().absolute() if given else None
    configure(rules=file)
    with suppress(OSError):  # If the file's folder is missing, so is the file, and that is reported.
        os.chdir(file.parent if file else Path.home())
    return GatewayRules(file)


def labels_from(pairs: Sequence[str]) -> dict[str, str]:
    split = [pair.partition("=") for pair in pairs]
    if not all(name.strip() and value for name, _, value in split):
        raise InputError("--label takes NAME=VALUE")
    return {name.strip(): value for name, _, value in split}


def run(proxy: Proxy, serve: Callable[[Proxy], Coroutine[None, None, None]]) -> None:
    """A signal ends it in good order: the server is stopped, and the runs are ended and stored."""

    async def main() -> None:
        serving, loop = asyncio.create_task(serve(proxy)), asyncio.get_running_loop()

        def stop() -> None:
            if not serving.cancelling():
                serving.cancel()

        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: loop.call_soon_threadsafe(stop))
        try:
            with suppress(asyncio.CancelledError):
                await serving
        finally:
            await proxy.close()

    asyncio.run(main())
