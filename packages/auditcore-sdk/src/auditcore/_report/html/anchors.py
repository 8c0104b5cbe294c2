"""The ids that links point to. They come from names, so a link outlives a change in what else is reported."""

import hashlib
import re
from collections import Counter
from collections.abc import Iterable


def anchor(kind: str, name: str) -> str:
    """Two dashes never occur in it, so they can join it to a part's own name."""
    plain = "-".join(re.findall("[A-Za-z0-9_]+", name))[:48].rstrip("-")
    if plain and plain == name:
        return f"{kind}-{name}"
    return f"{kind}-{plain}.{hashlib.sha256(name.encode(errors='backslashreplace')).hexdigest()[:8]}"


def anchors(kind: str, names: Iterable[str]) -> list[str]:
    """One for each name. Of equal names, all but the first get a number."""
    seen: Counter[str] = Counter()
    found = []
    for name in names:
        seen[name] += 1
        found.append(anchor(kind, name) + (f".{seen[name]}" if seen[name] > 1 else ""))
    return found
