"""Does, once, the imports that each forked proxy would otherwise do for itself."""

import pkgutil
from importlib import import_module

from uvicorn.protocols.http import auto  # noqa: F401

from auditcore._cli.app import build

build()
for package in ("auditcore._gate", "auditcore._rules", "auditcore._log.reading", "auditcore_mcp._proxy"):
    for module in pkgutil.walk_packages(import_module(package).__path__, f"{package}."):
        import_module(module.name)
