"""For `sourced`: the tokens that a text, a field or an argument holds.

A token is a value without its case, its spacing and a leading `#`. Vouching for one is a point look-up, so a
user's text gives a token for each run of words that could be one value.
"""

import re
from decimal import Decimal
from functools import lru_cache
from itertools import accumulate

from auditcore._model.effects import name_words
from auditcore._model.sameness import number_text

_LONGEST_PHRASE = 10
"""In words. The longest IBAN has nine groups."""
_LONGEST_FIELD = 2048
_PLAIN_WORDS_OF_PROSE = 4
_OPENERS = "([{<\"'“\u2018`*#$€£"
_CLOSERS = ")]}>\"'”\u2019`*.,;:!?€"
_SEPARATORS = re.compile(r"""[\s;()\[\]{}<>"“”|—]+|(?<!\d),|,(?!\d)""")
_NUMBER = re.compile(r"-?(?:0|[1-9]\d{0,2}(?:,\d{3})+|[1-9]\d*)(?:\.\d+)?")
_EMAIL = r"[\w.!#$%&'*+/=?^~-]+@[\w-]+(?:\.[\w-]+)*"
_REST_OF_LINK = r"""(?:(?!\]\()[^\s<>"`])*"""
_ADDRESS = re.compile(
    "|".join(
        (
            rf"(?:[a-zA-Z]{{2,16}}://|(?<![\w.-])[wW]{{3}}\.){_REST_OF_LINK}",
            rf"(?<![\w.!#$%&'*+/=?^~-]){_EMAIL}",
            rf"(?<![\w.-])(?:[\w-]+\.)+[a-zA-Z]{{2,}}/{_REST_OF_LINK}",
            r"\b[A-Z]{2}\d\d(?: ?[A-Z0-9]{4}){2,7}(?: ?[A-Z0-9]{1,3})?\b",  # An IBAN.
        )
    )
)
_MAILBOX = re.compile(rf"""\s*(?:[\w\s.'"-]*<({_EMAIL})>|({_EMAIL}))\s*""")
_TEXT_NAMES = frozenset(
    """body caption comment content description html memo message note notes subject summary text
    title""".split()  # noqa: SIM905
)


def _token(value: str) -> str:
    """1,200.50 is 1200.5. A leading zero makes a code, and no number."""
    token = "".join(value.split()).lower().removeprefix("#")
    is_number = ("." in token or "," in token) and _NUMBER.fullmatch(token)
    return number_text(Decimal(token.replace(",", ""))) if is_number else token


def field_token(value: str) -> str:
    """The one token of a whole value. Empty if it has none."""
    return _token(value) if len(value) <= _LONGEST_FIELD else ""


def addresses(text: str) -> list[str]:
    """The links, e-mail addresses and IBANs in a text."""
    return [found.lstrip("'*").rstrip(_CLOSERS) for found in _ADDRESS.findall(text)]


@lru_cache(maxsize=64)
def text_tokens(text: str) -> frozenset[str]:
    """Every value that someone who wrote `text` can be said to have given."""
    found = set(map(_token, addresses(text)))
    for word in _SEPARATORS.split(text):
        # As in "order:#A17". What follows the colon of a link or a time is no value of its own.
        labelled = re.fullmatch(r"[a-zA-Z_]+[:=](?!//)(.+)", word)
        for value in (word, labelled[1]) if labelled else (word,):
            found.add(_token(value.lstrip(_OPENERS).rstrip(_CLOSERS)))
    words = text.lower().split()
    for start, word in enumerate(words):
        # Punctuation at either end may be the sentence's or the value's, as in "(555) 0100" and "Acme Inc.".
        for first in {word.removeprefix("#"), word.lstrip(_OPENERS)}:
            for phrase in accumulate(words[start + 1 : start + _LONGEST_PHRASE], initial=first):
                found.add(phrase)
                if phrase[-1:] in _CLOSERS:
                    found.update((phrase[:-1], phrase.rstrip(_CLOSERS)))
    return frozenset(found - {""})


def argument_values(name: str, value: str) -> dict[str, str]:
    """What must be vouched for in one text of the argument `name`: each value, by its token."""
    values = addresses(value) if _is_text(name, value) else _recipients(value) or [value]
    return {_token(item) or item: item for item in values if item.strip()}


def _recipients(value: str) -> list[str]:
    """The addresses of "Ann <ann@example.com>, bo@example.com", if it holds nothing else."""
    if "@" not in value or len(value) > _LONGEST_FIELD:
        return []
    boxes = [_MAILBOX.fullmatch(part) for part in re.split("[,;]", value)]
    return [box[1] or box[2] for box in boxes if box] if all(boxes) else []


def _is_text(name: str, value: str) -> bool:
    """By the argument's name, which the model cannot choose; or else because it reads as a sentence."""
    if _TEXT_NAMES.intersection(name_words(name)[-1:]):
        return True
    plain = sum(len(word) > 1 and word.isalpha() and word.islower() for word in value.split())
    return plain >= _PLAIN_WORDS_OF_PROSE and not value.lstrip()[:1].isdigit()
