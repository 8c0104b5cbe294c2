"""The test `usual`: what a call relies on, set beside the profile of the tool that read it."""

from collections.abc import Iterator, Mapping
from typing import Any

from auditcore._fitted.usual import judge
from auditcore._model.values import Withheld
from auditcore._rules.questions import Readers
from auditcore._rules.ruleset import Rules, Usual
from auditcore._rules.values import Unknown, why_unknown


def unusual(test: Usual, rules: Rules, state: Mapping[str, Any], readers: Readers) -> str | None:
    """Why the test fails, or None if it passes. One unusual value settles it, whatever else is Unknown."""
    profiles = rules.fitted.reads if rules.fitted else {}
    doubts = [f"state.{n} is not something that this tool relies on" for n in test.names if n not in state]
    for place, tool, value in _values(test, state, readers):
        shape, resource = profiles.get(tool), rules.tool(tool).options.reads
        if shape and resource and resource.gives_list:
            shape = shape.items
        if isinstance(value, Withheld):
            doubts.append(f"{place} {why_unknown(value)}")
        elif shape is None:
            doubts.append(f"the fitted file has no profile of {tool or 'the tool'}, which read {place}")
        elif (judged := judge(shape, value)).unusual:
            return judged.sentence(place)
        elif judged.withheld:
            doubts.append(f"part of {place} {why_unknown(judged.withheld[0])}")
    if doubts:
        raise Unknown(doubts[0])
    return None


def _values(test: Usual, state: Mapping[str, Any], readers: Readers) -> Iterator[tuple[str, str, Any]]:
    for name in filter(state.__contains__, test.names):
        if isinstance(tools := readers.get(name, ""), str):
            yield f"state.{name}", tools, state[name]
        else:
            for position, (tool, value) in enumerate(zip(tools, state[name], strict=True)):
                yield f"state.{name}[{position}]", tool, value
