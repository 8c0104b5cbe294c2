"""The ids that links point to. They come from names, so a link outlives a change in what else is reported."""

import hashlib
import re
from collections import Counter
from collections.abc import Iterable

from auditcore._model.display import display
from auditcore._model.trace import Trace

_COUNTED = re.compile(r"\brun(?:-\d+)+$")


def anchor(kind: str, name: str) -> str:
    """Two dashes never occur in it, so they can join it to a part's own name."""
    plain = "-".join(re.findall("[A-Za-z0-9_]+", name))[:48].rstrip("-")
    if plain and plain == name:
        return f"{kind}-{name}"
    return f"{kind}-{plain}.{_digest(name)[:8]}"


def anchors(kind: str, names: Iterable[str]) -> list[str]:
    """One for each name. Of equal names, all but the first get a number."""
    seen: Counter[str] = Counter()
    found = []
    for name in names:
        seen[name] += 1
        found.append(anchor(kind, name) + (f".{seen[name]}" if seen[name] > 1 else ""))
    return found


def run_name(trace: Trace) -> str:
    """A run that its source did not name has an id by its position, so it goes by its content here."""
    if trace.id and not _COUNTED.search(trace.id):
        return trace.id
    return _digest(display([(step.name, step.args, step.result) for step in trace.steps]))[:16]


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()
