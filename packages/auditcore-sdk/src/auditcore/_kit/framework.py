"""Which releases of a framework an adapter works with, and what the user is told about any other."""

import inspect
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import import_module, metadata

from packaging.version import Version

from auditcore._model.errors import AuditError, warn


class UnsupportedFramework(AuditError, ModuleNotFoundError):
    """It is an import error too, for programs that import an adapter only if they can."""


@dataclass(frozen=True)
class Framework:
    """`adapter` is a distribution. `tested` has the oldest and newest release of each one that it needs."""

    adapter: str
    tested: Mapping[str, tuple[str, str]]

    @contextmanager
    def importing(self) -> Iterator[None]:
        """Goes around the adapter's imports. Refuses an older release, and warns of a newer one."""
        if any(found < Version(self.tested[name][0]) for name, found in self._installed().items()):
            raise self._refusal("the installed release is too old")
        try:
            yield
        except (ImportError, AttributeError) as error:
            raise self._refusal(str(error)) from error
        if self._is_newer():
            warn(
                f"{self.adapter} has not been tested with a release this new. {self._versions()} "
                f"If steps are missing from your runs, upgrade {self.adapter}, or run: {self._command()}"
            )

    def require(self, names: Iterable[str], *, missing: Iterable[str] = ()) -> None:
        """Refuse a release in which something has moved, rather than record less in silence.

        A name is `module:Class.attribute`. A function's may end in the parameters that it must start with,
        as in `module:Class.method(first second)`. `missing` is what the adapter has looked for by itself.
        """
        if lacking := [*(name for name in names if not _exists(name)), *missing]:
            raise self._refusal(f"it needs {', '.join(lacking)}, which the framework has moved or changed")

    def _installed(self) -> dict[str, Version]:
        """A bundled program may have a framework without its metadata: only an import shows it absent."""
        return {
            name: Version(Version(found.version).public)
            for name in self.tested
            if (found := next(iter(metadata.distributions(name=name)), None))
        }

    def _is_newer(self) -> bool:
        return any(found > Version(self.tested[name][1]) for name, found in self._installed().items())

    def _refusal(self, cause: str) -> UnsupportedFramework:
        advice = f"Upgrade {self.adapter}, or run" if self._is_newer() else "Run"
        return UnsupportedFramework(
            f"{self.adapter} cannot run: {cause}. {self._versions()} {advice}: {self._command()}"
        )

    def _versions(self) -> str:
        installed = self._installed()
        found = (f"{name} {installed[name]}" if name in installed else f"no {name}" for name in self.tested)
        ranges = (f"{name} {oldest} to {newest}" for name, (oldest, newest) in self.tested.items())
        return f"You have {' and '.join(found)}; it supports {' and '.join(ranges)}."

    def _command(self) -> str:
        ranges = (f'"{name}>={oldest},<={newest}"' for name, (oldest, newest) in self.tested.items())
        return f"pip install {' '.join(ranges)}"


def _exists(name: str) -> bool:
    place, _, parameters = name.removesuffix(")").partition("(")
    module, _, path = place.partition(":")
    try:
        found: object = import_module(module)
        for part in path.split("."):
            found = _attribute(found, part)
    except (ImportError, AttributeError):
        return False
    if not (wanted := parameters.split()):
        return True
    taken = inspect.signature(found).parameters if callable(found) else ()
    return [parameter for parameter in taken if parameter != "self"][: len(wanted)] == wanted


def _attribute(owner: object, name: str) -> object:
    """Some descriptors answer only for an instance."""
    return getattr(owner, name) if hasattr(owner, name) else inspect.getattr_static(owner, name)
