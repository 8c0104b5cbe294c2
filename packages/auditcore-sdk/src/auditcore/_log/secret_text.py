"""Finds the secrets in a text, by their own shape or by the name before them, in linear time."""

import re
from collections.abc import Callable, Iterator

REDACTED_MARK = "[redacted "
"""How the placeholder for a redacted secret begins, inside a text."""
MARK = re.compile(r"\[redacted \w+ [0-9a-f]{16}\]")
Span = tuple[int, int]

_SHAPE = re.compile(
    r"""
    (?P<key>
        -----BEGIN[A-Z ]{0,20}PRIVATE\ KEY-----[\s\S]*?(?:-----END[A-Z ]{0,20}PRIVATE\ KEY-----|\Z)
      | (?<![\w-])(?: sk-[\w-]{16,} | [sr]k_(?:live|test)_\w{10,} | (?:AKIA|ASIA)[0-9A-Z]{16}
                    | gh[pousr]_\w{20,} | github_pat_\w{20,} | xox[abprs]-[\w-]{10,} | AIza[\w-]{30,}
                    | eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]* ))
    | (?i:\bbearer|\bauthorization:\ basic)
      \ (?P<token>(?=[\w.~+/-]{0,200}(?:\d|[a-z][A-Z])|[\w.~+/-]{32})[\w.~+/-]{8,}=*)
    | ://[^\s/:@"]*+:(?P<password>[^\s/@]{1,200}+|[^\s/@"]++)@
    | (?<![^\W_])(?<!\d[.-])
      (?P<card>[2-6](?:\d{12,18}|\d{3}(?P<gap>[ -])\d{4,6}(?P=gap)\d{4,5}(?:(?P=gap)\d{4})?))
      (?![^\W_]|-\w)
    """,
    re.VERBOSE,
)
_CARD = re.compile(
    r"4\d{12}(?:\d{3}){0,2}|(?:5[1-5]|2[2-7])\d{14}|3[47]\d{13}|3[068]\d{12}|(?:35|6\d)\d{14,17}"
)
_CURL_USER = re.compile(r"""\s(?:-u|--user)[ =]?\\*+["']?(?!\d+:\d)[^\s:"']*+:(?![$/\[])([^\s"'\\]++)""")

# The last group to match names the form. A backslash and a letter is a line break in a repr or in JSON.
_NAME = re.compile(
    r"""(?:\\[nrt]|(?<![\w-]))(?P<name>[\w-]++)(?:
        (?P<assigned> =(?![ ]|=\s) | \\*+["']\]?\s*+(?:=>|:|=(?!=))\s*+
                    | \\*+["'],\s*+\\*+["']value\\*+["']:\s*+ )
      | (?P<spaced> [ \t]*+=(?!=)[ \t]*+ | :[ ]str[ ]=[ ] )
      | (?P<colon> [ ]?:(?!:)[ \t]*+ )
      | (?P<pair> \\*+["'],\s*+ )
      | (?P<element> > )
      | (?P<option> [ ](?=[^\s-]) ) )""",
    re.VERBOSE,
)
_OPENING = re.compile(r"""(?:\[(?:\s|\\++[nrt])*+)?[bru]?(\\*+)("{3}|'{3}|"|')""")
_NEXT_IN_LIST = re.compile(r"""\\*+["'],(?:\s|\\++[nrt])*+""")
_CLOSING = {quote: re.compile(rf"(?<!\\)(\\*+){quote}") for quote in ('"', "'", '"""', "'''")}
_AFTER_STRING = re.compile(r"\s*+[)+,]++(?:\s|\\n|$)")
_END_OF_PAIR = re.compile(r"""\\*+["']\s*+[)\]]""")
_START_OF_PAIR = re.compile(r"""(?:[(\[]|[)\]],)\s*[(\[]\s*b?\\*["']\Z""")
_START_OF_LINE = re.compile(r"""(?:\A|[\n"']|\\n)[ \t]*(?:[-<>] |export )?\Z""")
_WORD = re.compile(r"""[^\s"'\\&,;\[\]{}()]++""")
_SHELL_WORD = re.compile(r"""(?:[^\s"'\\]|\\(?![nr"'\\]))++""")
_REST_OF_LINE = re.compile(
    r"""(?:(?<==)\\*+"[^"\r\n]{1,500}+" | [^\r\n"'\\] | \\(?![nr"'\\]) | (?<=\w)'(?=\w))++""", re.VERBOSE
)
_ELEMENT = re.compile(r"[^<>\s][^<>]*+(?=</)")
_NO_VALUE = re.compile(r"(?i:null|none|true|false)")
_PLACEHOLDER = re.compile(r"\$\{.*|\$\(.*|\$[A-Z_]+|\{\{.*|\{\w+\}|<[A-Za-z_-]+>?|\*+|\.{3}|[|>]-?")
_CODE_OR_PROSE = re.compile(
    r"""(?: (?i:str|string|bytes|int|integer|number|bool|boolean|any|none|null|true|false|optional|required
              |secretstr|await|new|the|an?|your|this)(?![^\s,;)|.\[])
          | [A-Za-z_][A-Za-z_.]*+[(\[] | [A-Za-z_]++(?:\.[A-Za-z_]++)++(?![^\s,;)])
          | [A-Z][a-z]*+[ ][A-Za-z] | [(\[{] )""",
    re.VERBOSE,
)
_CREDENTIALS = re.compile(
    r"(?:[\w.-]+=|(?i:basic|bearer|digest|token|apikey|key|bot|aws4\S*) (?P<hidden>\[redacted |[$<{])?)"
)
_HEADERS = ("authorization", "cookie")
_LOOK_BACK = 40


def is_card(digits: str) -> bool:
    return (
        _CARD.fullmatch(digits) is not None
        and not sum(
            int(d) if place % 2 == 0 else sum(divmod(int(d) * 2, 10)) for place, d in enumerate(digits[::-1])
        )
        % 10
    )


def is_header(name: str) -> bool:
    return "-" in name or name.lower() in _HEADERS


def replace_secrets(text: str, is_secret: Callable[[str], bool], mark: Callable[[str, str], str]) -> str:
    """`is_secret` judges a field's name. `mark` turns a kind and a secret into what replaces it."""

    def by_shape(match: re.Match[str]) -> str:
        kind = str(match.lastgroup)
        found = match[kind]
        if kind == "card" and not is_card(found := re.sub("[ -]", "", found)):
            return match[0]
        start, end = (position - match.start() for position in match.span(kind))
        return f"{match[0][:start]}{mark(kind, found)}{match[0][end:]}"

    text = _SHAPE.sub(by_shape, text)
    if "curl " in text:
        text = _CURL_USER.sub(lambda user: user[0].removesuffix(user[1]) + mark("password", user[1]), text)
    pieces, done = [], 0
    for start, end in _named_values(text, is_secret):
        if (value := text[start:end]) and not MARK.fullmatch(value) and not _NO_VALUE.fullmatch(value):
            pieces += [text[done:start], mark("secret", value)]
            done = end
    return "".join([*pieces, text[done:]])


def _named_values(text: str, is_secret: Callable[[str], bool]) -> Iterator[Span]:
    done = 0
    for name in _NAME.finditer(text):
        if name.end("name") <= done or (name.lastgroup == "option" and not name["name"].startswith("--")):
            continue
        if not is_secret(name["name"]):
            continue
        if opening := _OPENING.match(text, name.end()):
            spans = _quoted_values(text, name, opening)
        else:
            spans = [span] if (span := _bare_value(text, name, is_secret)) else []
        for start, done in spans:
            yield start, done


def _quoted_values(text: str, name: re.Match[str], opening: re.Match[str]) -> list[Span]:
    """One string, or those of a list."""
    if _AFTER_STRING.match(text, opening.end()):  # The quote closes a string, as in input("password: ").
        return []
    if name.lastgroup == "pair":
        if not is_header(name["name"]) and not _START_OF_PAIR.search(_before(name)):
            return []
        start, end = _string(text, opening)
        paired = _END_OF_PAIR.match(text, end) or end == len(text) or name["name"].startswith("--")
        return [(start if paired else end, end)]
    spans = [_string(text, opening)]
    while opening[0].startswith("[") and (comma := _NEXT_IN_LIST.match(text, spans[-1][1])):
        if not (following := _OPENING.match(text, comma.end())):
            break
        spans.append(_string(text, following))
    return spans


def _string(text: str, opening: re.Match[str]) -> Span:
    """Nested JSON has 1, 3 or 7 backslashes before its quotes. A string that was cut ends with the text."""
    depth = len(opening[1])
    for quote in _CLOSING[opening[2]].finditer(text, opening.end()):
        escapes = len(quote[1])
        # JSON around a repr doubles the backslash of \' but does not mark the opening quote.
        if escapes <= depth or (opening[2] == '"' and escapes % (2 * depth + 2) == depth):
            return opening.end(), quote.end(1) - min(depth, escapes)
    return opening.end(), len(text)


def _bare_value(text: str, name: re.Match[str], is_secret: Callable[[str], bool]) -> Span | None:
    form, start = name.lastgroup, name.end()
    starts_line = bool(_START_OF_LINE.search(_before(name)))
    if form == "pair" or (form == "element" and not _before(name).endswith(("<", ":"))):
        return None
    pattern: re.Pattern[str] | None
    if form == "element":
        pattern = _ELEMENT
    elif form == "assigned":
        variable = starts_line and name[form] == "=" and name["name"].isupper()
        pattern = _SHELL_WORD if variable and not MARK.match(text, start) else _WORD
    else:
        pattern = _loose_extent(name, starts_line, is_secret)
    value = pattern.match(text, start) if pattern else None
    return (start, start + len(value[0].rstrip())) if value else None


def _loose_extent(
    name: re.Match[str], starts_line: bool, is_secret: Callable[[str], bool]
) -> re.Pattern[str] | None:
    """Prose and source code also put words after `password:` or `password =`, so these forms are choosy."""
    glimpse = name.string[name.end() : name.end() + 100]
    word = found[0] if (found := _SHELL_WORD.match(glimpse)) else ""
    if not word or _PLACEHOLDER.fullmatch(word):
        return None
    if name["name"].lower().endswith(_HEADERS) and (credentials := _CREDENTIALS.match(glimpse)):
        return None if credentials["hidden"] else _REST_OF_LINE
    variable = word.rstrip(",;)")
    if _CODE_OR_PROSE.match(glimpse) or variable == name["name"]:
        return None
    if re.fullmatch(r"[a-z]*(_[a-z]+)+", variable) and is_secret(variable):
        return None
    if starts_line and name.lastgroup != "option":
        return _REST_OF_LINE
    return _SHELL_WORD if is_header(name["name"]) or re.search(r"\d|\w{20}", word) else None


def _before(name: re.Match[str]) -> str:
    start = name.start("name")
    return name.string[max(start - _LOOK_BACK, 0) : start]
