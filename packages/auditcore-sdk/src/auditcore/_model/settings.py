"""Settings: `configure(...)` wins over the environment, which wins over `[tool.auditcore]`."""

import os
import re
import tomllib
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypedDict, Unpack

from auditcore._model.errors import InputError, suggestion
from auditcore._model.guarded import Review

StrPath = str | os.PathLike[str]


class Options(TypedDict, total=False):
    store: StrPath | None
    key: StrPath | None
    trust: StrPath | None
    secret: StrPath | None
    rules: StrPath | None
    shadow: bool | None
    reads: Sequence[str] | None
    writes: Sequence[str] | None
    redact: Sequence[str] | None
    redact_exempt: Sequence[str] | None
    lock_timeout: float | None
    read_timeout: float | None
    answer_ttl: float | None
    max_file_bytes: int | None
    max_steps: int | None
    max_depth: int | None
    max_value_bytes: int | None
    on_review: Callable[[Review], object] | None


@dataclass(frozen=True)
class Inline:
    """A key or a secret that was given in place of its file's name. It is never shown."""

    setting: str
    text: str = field(repr=False)

    def __str__(self) -> str:
        return f"the value of AUDITCORE_{self.setting.upper()} (or of the {self.setting} setting)"


@dataclass(frozen=True, kw_only=True)
class Settings:
    store: str = field(default=".auditcore/log.db", repr=False)
    key: str | Inline | None = field(default=None, repr=False)
    trust: str | Inline | None = None
    secret: str | Inline | None = field(default=None, repr=False)
    rules: str | None = None
    shadow: bool = False
    reads: tuple[str, ...] = ()
    writes: tuple[str, ...] = ()
    redact: tuple[str, ...] = ()
    redact_exempt: tuple[str, ...] = ()
    lock_timeout: float = 30.0
    read_timeout: float = 30.0
    answer_ttl: float = 3600.0
    max_file_bytes: int = 2**30
    max_steps: int = 1_000_000
    max_depth: int = 200
    max_value_bytes: int = 2**20
    on_review: Callable[[Review], object] | None = None
    lint: Mapping[str, Any] = field(default_factory=dict)


_CONNECTION = re.compile(
    r"""postgres(ql)?://|(?!\.{0,2}/|[a-z]:\\)(.*[\s;"'])?(host|hostaddr|port|dbname|user|password|service)\s*=""",
    re.IGNORECASE | re.DOTALL,
)


# PEM; PEM in base64, as in a Kubernetes manifest; the line between the dashes of an Ed25519 private key.
_KEY = re.compile(r"-----BEGIN |LS0tLS1CRUdJT|MC4CAQAwBQYDK2Vw")
MIN_SECRET_LENGTH = 32


def is_postgres(location: str) -> bool:
    """Whether this is meant as one of libpq's two forms: a URL, or `host=… dbname=…`."""
    return bool(_CONNECTION.match(location))


def _location(value: Any, folder: Path) -> str:
    text = os.fspath(value)
    if _KEY.search(text) or "://" in text or re.match(r"(?i)\s*postgres(ql)?:", text):
        raise ValueError("expected a path or a postgresql:// URL")
    return str(folder / Path(text).expanduser())


def _key(setting: str) -> Callable[[Any, Path], str | Inline]:
    def parse(value: Any, folder: Path) -> str | Inline:
        return (
            Inline(setting, value)
            if isinstance(value, str) and _KEY.search(value)
            else _location(value, folder)
        )

    return parse


def _secret(value: Any, folder: Path) -> str | Inline:
    """A path that is mistyped, or not mounted yet, must not become a secret that anyone can guess."""
    if isinstance(value, str) and len(text := value.strip()) >= MIN_SECRET_LENGTH:
        like_path = re.search(r"[/\\]|\.[a-z]{1,6}$|-----BEGIN", text)  # A key is refused as a path is.
        random = text.endswith("=") or sum(map(str.isupper, text)) > len(text) / 5
        like_base64 = random and re.fullmatch(r"[A-Za-z0-9+/\s]{40,}+=*", text)
        if (like_base64 or not like_path) and not os.path.lexists(folder / value):
            return Inline("secret", text)
    return _location(value, folder)


def _store(value: Any, folder: Path) -> str:
    """An empty name is refused only when the store is needed."""
    if not isinstance(value, str) or (value.strip() and not is_postgres(value.strip())):
        return _location(value, folder)
    if value.strip() and os.path.isfile(folder / value):  # noqa: PTH113 (The name may be too long for one.)
        raise ValueError(
            f"this names a PostgreSQL server, but also a file in {folder}, which may hold used keys. "
            "To go on with that file, rename it and name it here; to use the server, move it away"
        )
    return value.strip()


_FLAGS = {
    "1": True,
    "true": True,
    "yes": True,
    "on": True,
    "0": False,
    "false": False,
    "no": False,
    "off": False,
}


def _flag(value: Any, _: Path) -> bool:
    if (flag := _FLAGS.get(str(value).strip().lower())) is None:
        raise ValueError("expected true or false")
    return flag


def _names(value: Any, _: Path) -> tuple[str, ...]:
    names = (value,) if isinstance(value, str) else tuple(value)
    if not all(isinstance(name, str) for name in names):
        raise ValueError("expected a list of strings")
    return names


def _positive(kind: Callable[[Any], float]) -> Callable[[Any, Path], float]:
    def parse(value: Any, _: Path) -> float:
        if not 0 < (number := kind(value)) < float("inf"):
            raise ValueError("expected a number above zero")
        return number

    return parse


def _function(value: Any, _: Path) -> Any:
    if not callable(value):
        raise ValueError("expected a function, passed to auditcore.configure()")
    return value


_PARSERS: dict[str, Callable[[Any, Path], Any]] = {
    "store": _store,
    "key": _key("key"),
    "trust": _key("trust"),
    "secret": _secret,
    "rules": lambda value, folder: str(folder / Path(value).expanduser()),
    **dict.fromkeys(("reads", "writes", "redact", "redact_exempt"), _names),
    **dict.fromkeys(("lock_timeout", "read_timeout", "answer_ttl"), _positive(float)),
    **dict.fromkeys(("max_file_bytes", "max_steps", "max_depth", "max_value_bytes"), _positive(int)),
    "shadow": _flag,
    "on_review": _function,
    "lint": lambda value, _: dict(value),
}
_VARIABLES = {
    name: f"AUDITCORE_{name.upper()}" for name in ("store", "key", "trust", "secret", "shadow", "rules")
}

_home: Path | None = None
_configured: dict[str, Any] = {}
_resolved: tuple[list[str | None], Settings] | None = None


def configure(**options: Unpack[Options]) -> None:
    """Set options for this process. `None` gives an option back to the environment and pyproject.toml."""
    global _resolved
    _configured.update(_parse(options, Path.cwd(), "configure()"))
    for name, value in options.items():
        if value is None:
            _configured.pop(name, None)
    _resolved = None


def reset() -> None:
    """Forget `configure` and the folder that relative paths were resolved in."""
    global _home
    _home = None
    _configured.clear()
    configure()


def are_resolved() -> bool:
    return _resolved is not None and _resolved[0] == [os.environ.get(name) for name in _VARIABLES.values()]


def names_a_rule_file() -> bool:
    """Whether the `rules` setting is given. Asking is no first use, so it fixes no path."""
    if are_resolved():
        return bool(settings().rules)
    with suppress(InputError):  # Broken settings are reported by the gate.
        given = _configured.get("rules") or os.environ.get(_VARIABLES["rules"])
        return bool(given or _from_pyproject(_home or Path.cwd()).get("rules"))
    return False


def settings() -> Settings:
    """The settings in force. Paths are fixed at first use: a `chdir` must not lose the gate's memory."""
    global _resolved, _home
    environment = [os.environ.get(variable) for variable in _VARIABLES.values()]
    resolved = _resolved
    if resolved is None or resolved[0] != environment:
        here = _home = _home or Path.cwd()
        variables = {name: value or None for name, value in zip(_VARIABLES, environment, strict=True)}
        chosen = _from_pyproject(here) | _parse(variables, Path.cwd(), "the environment") | _configured
        if environment[0] == "" and "store" not in _configured and not is_postgres(chosen.get("store", "")):
            chosen["store"] = ""
        fresh = environment, replace(Settings(store=str(here / Settings.store)), **chosen)
        # Threads that start together must end with one object, and so with one log.
        resolved = _resolved = _resolved if _resolved and _resolved[0] == environment else fresh
    return resolved[1]


def _from_pyproject(start: Path) -> dict[str, Any]:
    for folder in (start, *start.parents):
        path = folder / "pyproject.toml"
        if not os.access(path, os.R_OK):
            continue
        try:
            table = tomllib.loads(path.read_text("utf-8-sig")).get("tool", {}).get("auditcore")
        except (OSError, ValueError) as error:
            raise InputError(f"{path}: {error}") from error
        if table is not None:
            return _parse(table, folder, f"{path}: [tool.auditcore]")
    return {}


def _parse(options: Mapping[str, Any], folder: Path, where: str) -> dict[str, Any]:
    parsed = {}
    for spelt, value in options.items():
        name = spelt.replace("-", "_")
        if name not in _PARSERS:
            raise InputError(f"{where}: unknown setting {spelt!r}; {suggestion(name, _PARSERS)}")
        if value is not None:
            try:
                parsed[name] = _PARSERS[name](value, folder)
            except (TypeError, ValueError, OverflowError) as error:
                raise InputError(f"{where}: {spelt}: {error}") from error
    return parsed
