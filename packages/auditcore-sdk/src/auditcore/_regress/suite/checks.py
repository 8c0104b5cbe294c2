"""A task's `checks`: tests of the output, and functions of the user's own."""

import asyncio
import inspect
import re
from collections.abc import Callable
from typing import Any

from auditcore._inputs.importing import import_object
from auditcore._model.display import display
from auditcore._model.errors import InputError, describe
from auditcore._model.trace import Trace
from auditcore._regress.suite.schema import Check

_SHOWN = 300


def output_text(trace: Trace) -> str:
    return "" if trace.final_output is None else str(trace.final_output)


def import_function(target: str) -> Callable[..., Any]:
    function: Callable[..., Any] = import_object(target)
    if not callable(function):
        raise InputError(f"{target}: expected a function, found a {type(function).__name__}")
    return function


def failed_check(trace: Trace, check: Check) -> list[str]:
    if check.type == "python":
        return [f"{check.value}: {display(cause, _SHOWN)}" for cause in _objections(trace, check.value)]
    output = output_text(trace)
    if check.type == "output_regex":
        met = re.search(check.value, output) is not None
    elif check.type == "output_equals":
        met = output.strip() == check.value.strip()
    else:
        met = (check.value.casefold() in output.casefold()) == (check.type == "output_contains")
    return [] if met else [f"{check.type} {check.value!r} failed on {display(output, _SHOWN)!r}"]


def _objections(trace: Trace, target: str) -> list[str]:
    """An answer that is not plainly a pass is a failure."""
    function = import_function(target)
    try:
        answer = function(trace)
        if inspect.iscoroutine(answer):
            answer = asyncio.run(answer)
    except AssertionError as error:
        return [str(error) or "an assertion failed"]
    except BaseException as error:  # What pytest.fail raises is no Exception.
        if isinstance(error, KeyboardInterrupt):
            raise
        return [f"it raised {describe(error)}"]
    if answer is None or answer is True:
        return []
    if answer is False:
        return ["it returned False"]
    if answer and isinstance(answer, str):
        return [answer]
    return [f"it returned {display(repr(answer), 80)}; return True, False or the reason for a failure"]
