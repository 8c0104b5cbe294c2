"""The fields inside a step's arguments or result, and the distinctive values inside those."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from decimal import Decimal
from typing import Any, NamedTuple

import orjson

from auditcore._model.display import readable
from auditcore._model.sameness import number_text
from auditcore._model.values import Withheld

_ORDINARY = """
    about above accept account action active address after again agent all also amount and answer any approve
    approved are assistant available back bad basic been before below best both but can cancel canceled
    cancelled card class click closed code complete completed confirm confirmed content context correct cost
    could create created current customer data date dear default delete deleted delivered description detail
    disabled does done each else email empty enabled end error example exception fail failed failure false
    file final first for found from full given good great has have hello help here high how important
    inactive info information input invalid item just large last let line list low main many medium message
    method more most must name need new next none normal not note now null number okay only open option order
    other our out output page paid payment pending plan please price processed processing progress query
    question ready reason rejected report request response result review running search second see sent
    service shipped should small some sorry start state status step stop street success successful summary
    sure system task team terminate test text than thank that the their them then there these they third this
    those time title today tool total true type unknown update updated urgent user valid value view warning
    was were what when where which while who why will with would yes you your
    monday tuesday wednesday thursday friday saturday sunday january february march april may june july
    august september october november december
"""
TOKEN = re.compile(r"\d{1,3}(?:,\d{3})+(?:\.\d+)?(?!\w)|\w+(?:[-.@+]\w+)*", re.ASCII)
_WORD = re.compile(r"[^\W\d_]+")
# A capital counts unless it opens a sentence or a line, or the word is a label before a colon.
_NAME = re.compile(r"(?<=[\w,:] )[*\"'(]{0,2}([^\W\d_a-z][^\W\d_]{3,})\b(?![\w ]{0,20}\**:)")
_NUMBER = re.compile(r"(?:0|[1-9][\d,]*)(?:\.\d+)?")
_QUANTITY = re.compile(r"[\d.]{1,5}(?:-?[a-z]{1,3}|(?:-[a-zA-Z][a-z]+)+)")
_JSON = re.compile(r"\s*[{\[]")
_STEM = re.compile(r"[A-Za-z][\w-]*\d{3}(?=[@.][A-Za-z])")
_DIGIT = re.compile(r"\d")
# Escapes and field names, where JSON is quoted in prose.
_SYNTAX = re.compile(r'\\(?:[nrt]|u[0-9a-f]{4})|"[A-Za-z_]+":')
_FIELD_NAME = re.compile(r"[A-Za-z_ -]+\d?")
_SHORT = 64
_LONGEST = 200
WITHHELD = "\x00withheld:"


class Field(NamedTuple):
    path: str
    text: str
    is_key: bool = False


class Value(NamedTuple):
    key: str
    """What all spellings of the value share."""
    spelt: str
    path: str


def fields(value: Any, path: str = "") -> Iterator[Field]:
    """Each text and number in a value, with its path. JSON inside a string is opened."""
    pending = [(path, value)]
    opened: dict[int, Any] = {}
    while pending:
        path, item = pending.pop()
        if type(item) is str and _JSON.match(item):
            with suppress(orjson.JSONDecodeError):
                item = orjson.loads(item)
        if isinstance(item, str):
            yield Field(path, item)
        elif item is None or isinstance(item, bool) or id(item) in opened:
            continue
        elif isinstance(item, dict):
            opened[id(item)] = item
            for key in reversed(item):
                inner = f"{path}.{key}" if path else str(key)
                pending.append((inner, item[key]))
                if not isinstance(key, str) or not key.replace("_", "").isalpha():
                    yield Field(inner, str(key), is_key=True)
        elif isinstance(item, list | tuple):
            opened[id(item)] = item
            pending += [(f"{path}[{at}]", item[at]) for at in reversed(range(len(item)))]
        else:
            pending += [(path, plain) for plain in _plain(item)]


def _plain(item: Any) -> list[Any]:
    """A withheld value is known by its digest, and by what was left of its text."""
    if isinstance(item, Withheld):
        return [item.preview, f"{WITHHELD}{item.digest}"] if item.digest else []
    plain = item if type(item) is float else readable(item)
    return [plain if isinstance(plain, dict | list) else str(plain)]


class Vocabulary:
    """Finds distinctive values, and learns from a run's own prose which words are ordinary in it."""

    def __init__(self, speakers: Iterable[str]) -> None:
        self._common = set(_ORDINARY.split())
        self._ordinary = set(self._common)
        self._short: dict[str, dict[str, str]] = {}
        for speaker in set(speakers):
            self.meet(speaker)

    def meet(self, speaker: str) -> None:
        words = _WORD.findall(speaker.lower())
        self._common.update(words)
        self._ordinary.update(words)

    def values(self, content: Any, root: str) -> list[Value]:
        found = []
        for path, text, is_key in fields(content, root):
            candidates = self._short.get(text)
            if candidates is None:
                candidates = self._candidates(text)
                if len(text) <= _SHORT:
                    self._short[text] = candidates
            for key, spelt in candidates.items():
                if not self._is_ordinary(key) and not (is_key and _FIELD_NAME.fullmatch(text)):
                    found.append(Value(key, spelt, path))
        return found

    def is_common(self, word: str) -> bool:
        """Whether a word is ordinary in any run, or part of a speaker's name."""
        return word in self._common or word.removesuffix("s") in self._common

    def _candidates(self, text: str) -> dict[str, str]:
        if text.startswith(WITHHELD):
            return {text: "[withheld]"}
        found = _whole(text)
        if "\\" in text or '":' in text:
            text = _SYNTAX.sub(" ", text)
        is_prose = " " in text
        for token in dict.fromkeys(TOKEN.findall(text)):
            if not token.isalpha():
                found.update(_with_stem(token))
            elif token.islower():
                if is_prose:
                    self._ordinary.add(token)
            elif token.isupper() and len(token) >= 5:
                found[token.lower()] = token
        if is_prose and not text.islower():
            found.update((name.lower(), name) for name in _NAME.findall(text) if name[0].isupper())
        return found

    def _is_ordinary(self, key: str) -> bool:
        if key.isalpha():
            return key in self._ordinary or key.removesuffix("s") in self._ordinary
        return "_" in key and self._ordinary.issuperset(key.split("_"))


def _whole(text: str) -> dict[str, str]:
    """A field that is one name, one path or one long phrase is a value as it stands."""
    if not 4 <= len(text) <= _LONGEST:
        return {}
    words = text.split()
    if words and words[0].isalpha() and words[0][0].isupper() and text.istitle() and len(words) <= 4:
        return {word.lower(): word for word in words if len(word) >= 4 and word.isalpha()}
    if (len(words) == 1 and "/" in text and len(text) >= 8) or len(words) >= 5:
        return {text.lower(): text}
    return {}


def _with_stem(token: str) -> dict[str, str]:
    """An id also counts where it opens an address or a file name."""
    stem = _STEM.match(token)
    return {key: spelt for spelt in ([token, stem[0]] if stem else [token]) if (key := _key(spelt))}


def _key(token: str) -> str | None:
    if not 4 <= len(token) <= _LONGEST:
        return None
    if _NUMBER.fullmatch(token):
        return _number(token)
    if _DIGIT.search(token):
        short_range = len(token) < 6 and not token.isdigit() and not _WORD.search(token)
        return None if short_range or _QUANTITY.fullmatch(token) else token.lower()
    return token.lower() if len(token) >= 6 and any(mark in token for mark in "_.@") else None


def _number(token: str) -> str | None:
    """Whole numbers count from 1,000, but for years and round ones. Fractions count from three digits."""
    plain = number_text(Decimal(token.replace(",", "")))
    digits = len(plain.replace(".", "").strip("0"))
    if not plain.isdigit():
        return plain if digits >= 3 else None
    is_year = token.isdigit() and 1900 <= int(plain) <= 2100
    return plain if len(plain) >= 4 and digits >= 2 and not is_year else None
