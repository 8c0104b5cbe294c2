"""Keeps credentials, card numbers and oversized values out of the log."""

import re
from collections.abc import Callable
from functools import lru_cache
from itertools import islice
from typing import Any

from auditcore._log.events import dump_content
from auditcore._log.signing.keys import Secret
from auditcore._model.sameness import fingerprint
from auditcore._model.settings import Settings
from auditcore._model.values import PREVIEW_CHARS, TAG, encode

_FIELD_NAMES = frozenset({"token", "authorization", "cookie", "setcookie"})
_FIELD_ENDINGS = (
    *("password", "passwd", "passphrase", "secret", "cardnumber", "cvv", "cvc"),
    *(f"{kind}key" for kind in ("api", "access", "secret", "private")),
    *(f"{kind}token" for kind in ("access", "refresh", "auth", "api", "session", "bearer", "id")),
)
REDACTED_MARK = "[redacted "
_PATTERN = re.compile(
    r"""
    (?P<key>
        -----BEGIN[A-Z ]{0,20}PRIVATE\ KEY-----[\s\S]*?(?:-----END[A-Z ]{0,20}PRIVATE\ KEY-----|\Z)
      | (?<![\w-])(?: sk-[\w-]{16,} | [sr]k_(?:live|test)_\w{10,} | (?:AKIA|ASIA)[0-9A-Z]{16}
                    | gh[pousr]_\w{20,} | github_pat_\w{20,} | xox[abprs]-[\w-]{10,} | AIza[\w-]{30,}
                    | eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]* ))
    | (?i:\bbearer|\bauthorization:\ basic)
      \ (?P<token>(?=[\w.~+/-]{0,200}(?:\d|[a-z][A-Z]))[\w.~+/-]{8,}=*)
    | ://[^\s/:@]{0,100}:(?P<password>[^\s/@]{1,200})@
    | (?<![^\W_])(?<!\d[.-])
      (?P<card>[2-6](?:\d{12,18}|\d{3}(?P<gap>[ -])\d{4,6}(?P=gap)\d{4,5}(?:(?P=gap)\d{4})?))
      (?![^\W_]|-\w)
    """,
    re.VERBOSE,
)
# `name=value`, or `"name": value` as JSON and Python's repr have it.
_NAME = re.compile(r"""(?<![\w-])([\w-]{1,60}+)(?:=|\\?["']\s?[:=]\s?)""")
_VALUE = re.compile(
    r"""\\?(["'])(?P<quoted>(?!\[redacted ).{1,1000}?)\\?\1|(?P<bare>[^\s"'\\&,;\[\]{}()]+)"""
)
_CARD = re.compile(
    r"4\d{12}(?:\d{3}){0,2}|(?:5[1-5]|2[2-7])\d{14}|3[47]\d{13}|3[068]\d{12}|(?:35|6\d)\d{14,17}"
)
# Every field name and pattern above holds one of these, so most values skip the walk.
_HINTS = (
    *("pass", "secret", "key", "token", "authorization", "cookie", "card", "cv", "bearer", "://", "sk-"),
    *(
        "k_live",
        "k_test",
        "akia",
        "asia",
        "ghp_",
        "gho_",
        "ghu_",
        "ghs_",
        "ghr_",
        "_pat_",
        "xox",
        "aiza",
        "eyj",
    ),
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


def _is_card(digits: str) -> bool:
    luhn = sum(
        int(d) if place % 2 == 0 else sum(divmod(int(d) * 2, 10)) for place, d in enumerate(digits[::-1])
    )
    return luhn % 10 == 0 and _CARD.fullmatch(digits) is not None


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
        tree = encode(value, self._settings.max_depth)
        data = dump_content(tree)
        if len(data) > self._settings.max_value_bytes:
            preview = dump_content(self._walk(_beginning(tree)))[:PREVIEW_CHARS].decode(errors="ignore")
            return {TAG: "lossy", "v": preview, "digest": self._secret().tag("large", data)}
        return self._walk(tree) if self._fields or _is_suspect(data) else tree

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

    def _is_secret(self, name: str) -> bool:
        plain = _plain_name(name)
        named = plain in self._fields or plain in _FIELD_NAMES or plain.endswith(_FIELD_ENDINGS)
        return named and plain not in self._exempt

    def _mark(self, kind: str, secret: str) -> str:
        return f"{REDACTED_MARK}{kind} {self._secret().tag('text', secret)[:16]}]"

    def _clean(self, text: str) -> str:
        text = _PATTERN.sub(self._by_shape, text)
        pieces, done = [], 0
        for name in _NAME.finditer(text):
            if (
                name.start() < done
                or not self._is_secret(name[1])
                or not (value := _VALUE.match(text, name.end()))
            ):
                continue
            part = str(value.lastgroup)
            if value[part].lower() not in ("null", "none", "true", "false"):
                pieces += [text[done : value.start(part)], self._mark("secret", value[part])]
                done = value.end(part)
        return "".join([*pieces, text[done:]])

    def _by_shape(self, match: re.Match[str]) -> str:
        kind = str(match.lastgroup)
        found = match[kind]
        if kind == "card" and not _is_card(found := re.sub("[ -]", "", found)):
            return match[0]
        start, end = (position - match.start() for position in match.span(kind))
        return f"{match[0][:start]}{self._mark(kind, found)}{match[0][end:]}"

    def _walk(self, tree: Any) -> Any:
        kind = type(tree)
        if kind is str:
            clean = self._clean(tree) if self._fields or _is_suspect(tree.encode()) else tree
            return tree if clean == tree else self._redacted(tree, clean)
        if kind is int:
            return self._redacted(tree) if tree > 0 and _is_card(str(tree)) else tree
        if kind is list:
            return [self._walk(item) for item in tree]
        if kind is not dict:
            return tree
        if TAG in tree:
            return self._walk_tagged(tree)
        if any(self._walk(name) is not name for name in tree):
            return self._walk_tagged({TAG: "map", "v": list(tree.items())})
        return {name: self._field(name, item) for name, item in tree.items()}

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
            case "int" if len(payload) < 20 and _is_card(str(abs(int(payload, 16)))):
                return self._redacted(tree)
        return tree

    def _field(self, name: Any, item: Any) -> Any:
        name = name if isinstance(name, str) else ""
        if _plain_name(name) in self._exempt and not (isinstance(item, dict) and item.get(TAG) == "secret"):
            return item
        if self._is_secret(name) and item is not None and item != "" and not isinstance(item, bool):
            return self._redacted(item)
        return self._walk(item)

    def _redacted(self, original: Any, preview: str = "") -> dict[str, Any]:
        return {TAG: "redacted", "v": preview, "digest": self._secret().tag("value", fingerprint(original))}
