"""Keeps credentials, card numbers and oversized values out of the log."""

import base64
import re
from collections.abc import Callable, Mapping
from functools import lru_cache
from itertools import islice
from typing import Any

from auditcore._log.events import dump_content
from auditcore._log.secret_text import MARK, is_card, is_header, replace_secrets
from auditcore._log.secret_text import REDACTED_MARK as REDACTED_MARK
from auditcore._log.signing.keys import Secret
from auditcore._model.sameness import fingerprint
from auditcore._model.settings import Settings
from auditcore._model.values import PREVIEW_CHARS, TAG, NamedTuples, encode

_FIELD_NAMES = frozenset({"token", "authorization", "proxyauthorization", "cookie", "setcookie"})
_FIELD_ENDINGS = (
    *("password", "passwd", "passphrase", "secret", "cardnumber", "cvv", "cvc"),
    *(
        f"{kind}key"
        for kind in ("api", "access", "secret", "private", "subscription", "signing", "encryption")
    ),
    *(f"{kind}token" for kind in ("access", "refresh", "auth", "api", "session", "bearer", "id")),
    *(f"{kind}token" for kind in ("bot", "private", "security")),
)
_VARIABLE = re.compile(r"[A-Z0-9_]*(?<!PAGE)(?<!NEXT)(?<!MAX)(?<![BE]OS)(?<!PAD)_(?:TOKEN|PASS|PWD)")
_LONGEST_NAME = 100
# Every secret name and shape holds one of these, so most values skip the walk.
_HINTS = (
    *("pass", "secret", "key", "token", "authorization", "cookie", "card", "cv", "bearer", "://", "sk-"),
    *("k_live", "k_test", "akia", "asia", "ghp_", "gho_", "ghu_", "ghs_", "ghr_", "_pat_", "xox", "aiza"),
    *("eyj", "_pwd", "curl ", '"byte'),
)
_DIGITS_ALIKE = bytes.maketrans(b"123456789", b"0" * 9)
_CARD_LENGTH_RUN = b"0" * 13
_SHORTEST_SECRET = 7
_SHORT = 80
_MARGIN = 1000
"""Text is cut this much later than it must be, so that no secret is cut in two before it is recognised."""


def _is_suspect(data: bytes) -> bool:
    if len(data) < _SHORTEST_SECRET:
        return False
    folded = data.lower().decode("latin-1")
    for hint in _HINTS:
        if hint in folded:
            return True
    return _CARD_LENGTH_RUN in data.translate(_DIGITS_ALIKE, b" -")


@lru_cache(maxsize=1024)
def _is_harmless(text: str) -> bool:
    """Names and labels come again and again."""
    return text.isascii() and not _is_suspect(text.encode())


def _beginning(tree: Any, depth: int = 6) -> Any:
    """Enough of a large value for a preview."""
    if isinstance(tree, str):
        return tree[: PREVIEW_CHARS + _MARGIN]
    if isinstance(tree, list):
        return [_beginning(item, depth - 1) for item in tree[:5]] if depth > 0 else []
    if not isinstance(tree, dict):
        return tree
    if TAG in tree:
        return "…"
    return {key: _beginning(item, depth - 1) for key, item in islice(tree.items(), 5)} if depth > 0 else {}


@lru_cache(maxsize=4096)
def _plain_name(name: str) -> str:
    return re.sub(r"[\W_]", "", name).lower()


def _text_of(tree: Any) -> str:
    """An encoded string, or encoded bytes that are text, as headers and bodies often are."""
    if type(tree) is dict and tree.get(TAG) in ("bytes", "bytearray"):
        try:
            return base64.b64decode(tree["v"]).decode()
        except ValueError:
            return ""
    return tree if isinstance(tree, str) else ""


def _pair(tree: Any) -> list[Any] | None:
    items = tree["v"] if type(tree) is dict and tree.get(TAG) == "tuple" else tree
    return items if type(items) is list and len(items) == 2 and _text_of(items[0]) else None


class Redactor:
    """Each secret becomes a digest keyed by the store's secret, so that different ones still differ."""

    def __init__(self, settings: Settings, secret: Callable[[], Secret]) -> None:
        self._settings = settings
        self._secret = secret
        self._fields = frozenset(map(_plain_name, settings.redact))
        self._exempt = frozenset(map(_plain_name, settings.redact_exempt))

    def conceal(self, value: Any) -> Any:
        """`value` as the log may hold it: encoded, redacted, and within the size limit."""
        if value is None or (
            type(value) is str and len(value) <= _SHORT and not self._fields and _is_harmless(value)
        ):
            return value
        named: NamedTuples = []
        tree = encode(value, self._settings.max_depth, named)
        data = dump_content(tree)
        if len(data) > self._settings.max_value_bytes:
            preview = dump_content(self._walk(_beginning(tree)))[:PREVIEW_CHARS].decode(errors="ignore")
            return {TAG: "lossy", "v": preview, "digest": self._secret().tag("large", data)}
        suspect = bool(self._fields) or _is_suspect(data)
        for names, items in named:
            for place, (name, item) in enumerate(zip(names, items, strict=False)):
                if self._holds_secret(str(name), item):
                    items[place], suspect = {TAG: "secret", "v": item}, True
        return self._walk(tree) if suspect else tree

    def scrub(self, text: str) -> str:
        """Text that must stay text, such as an error or a resource, with each secret in it replaced."""
        if len(text) <= _SHORT and not self._fields and _is_harmless(text):
            return text
        data = text[: self._settings.max_value_bytes + _MARGIN].encode(errors="backslashreplace")
        clean = self._clean(data.decode()) if self._fields or _is_suspect(data) else data.decode()
        return clean[: self._settings.max_value_bytes]

    def mask(self, name: str, text: str) -> str:
        """The text of a field, or a digest of it if a field of that name is secret."""
        return self._mark("secret", text) if self._is_secret(name) else text

    def labels(self, labels: Mapping[str, str]) -> dict[str, str]:
        """Labels as the log holds them. Equal values stay equal, so this also gives what to search for."""
        return {name: self._label(name, value) for name, value in labels.items()}

    def _label(self, name: str, value: str) -> str:
        clean = self.scrub(value)
        # Erasure finds a person's runs by these two, in old stores too, so they keep one form.
        by_name = value and name not in ("subject", "tenant") and self._is_secret(name)
        return self.mask(name, value) if by_name and not MARK.fullmatch(clean) else clean

    def _holds_secret(self, name: str, item: Any) -> bool:
        return self._is_secret(name) and item is not None and item != "" and not isinstance(item, bool)

    def _is_secret(self, name: str) -> bool:
        name = name[-_LONGEST_NAME:]
        plain = _plain_name(name)
        named = plain in self._fields or plain in _FIELD_NAMES or plain.endswith(_FIELD_ENDINGS)
        return (named or bool(name.isupper() and _VARIABLE.fullmatch(name))) and plain not in self._exempt

    def _mark(self, kind: str, secret: str) -> str:
        return f"{REDACTED_MARK}{kind} {self._secret().tag('text', secret)[:16]}]"

    def _clean(self, text: str) -> str:
        return replace_secrets(text, self._is_secret, self._mark)

    def _walk(self, tree: Any) -> Any:
        kind = type(tree)
        if kind is str:
            clean = self._clean(tree) if self._fields or _is_suspect(tree.encode()) else tree
            return tree if clean == tree else self._redacted(tree, clean)
        if kind is int:
            return self._redacted(tree) if tree > 0 and is_card(str(tree)) else tree
        if kind is list:
            return self._walk_list(tree)
        if kind is not dict:
            return tree
        if TAG in tree:
            return self._walk_tagged(tree)
        if any(self._walk(name) is not name for name in tree):
            return self._walk_tagged({TAG: "map", "v": list(tree.items())})
        if "value" in tree and self._holds_secret(_text_of(tree.get("name", tree.get("key"))), tree["value"]):
            tree = {**tree, "value": {TAG: "secret", "v": tree["value"]}}
        return {name: self._field(name, item) for name, item in tree.items()}

    def _walk_list(self, items: list[Any], *, among_pairs: bool = False) -> list[Any]:
        """["password", "email"] alone is two names. Among pairs, or with a header's name, it is a field."""
        if among_pairs or (_pair(items) and is_header(_text_of(items[0]))):
            secret = self._holds_secret(_text_of(items[0]), items[1])
            return [self._walk(items[0]), self._redacted(items[1]) if secret else self._walk(items[1])]
        if all(map(_pair, items)):
            pairs = (self._walk_list(_pair(item) or [], among_pairs=True) for item in items)
            return [
                new if type(old) is list else {**old, "v": new} for old, new in zip(items, pairs, strict=True)
            ]
        return [
            self._field(before, item) if type(before) is str and before.startswith("--") else self._walk(item)
            for before, item in zip([None, *items], items, strict=False)
        ]

    def _walk_tagged(self, tree: dict[str, Any]) -> Any:
        payload = tree["v"]
        match tree[TAG]:
            case "secret":
                return self._redacted(payload)
            case "map":
                return {**tree, "v": [[self._walk(key), self._field(key, item)] for key, item in payload]}
            case "tuple" | "set" | "frozenset":
                return {**tree, "v": self._walk(payload)}
            case "lossy":
                return {**tree, "v": self.scrub(payload)}
            case "str" | "path" | "decimal" if self._walk(payload) != payload:
                return self._redacted(tree)
            case "bytes" | "bytearray" if self._walk(text := _text_of(tree)) is not text:
                return self._redacted(tree)
            case "int" if len(payload) < 20 and is_card(str(abs(int(payload, 16)))):
                return self._redacted(tree)
        return tree

    def _field(self, name: Any, item: Any) -> Any:
        name = _text_of(name)
        if _plain_name(name) in self._exempt and not (isinstance(item, dict) and item.get(TAG) == "secret"):
            return item
        return self._redacted(item) if self._holds_secret(name, item) else self._walk(item)

    def _redacted(self, original: Any, preview: str = "") -> dict[str, Any]:
        return {TAG: "redacted", "v": preview, "digest": self._secret().tag("value", fingerprint(original))}
