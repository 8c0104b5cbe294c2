"""Asking the outside system about an action in doubt."""

from dataclasses import replace
from functools import partial

from auditcore._gate.call import recall
from auditcore._gate.call.effects import sequel, unchanged_since
from auditcore._gate.running.runners import Runner
from auditcore._log.events import Kind
from auditcore._log.log import Log
from auditcore._log.payloads import Sequel
from auditcore._log.reading.actions import Attempt
from auditcore._model.display import display
from auditcore._model.errors import cause_of, describe
from auditcore._model.guarded import Outcome
from auditcore._model.values import detached


async def look_up(runner: Runner, log: Log, attempt: Attempt) -> str | None:
    """Ask the action's `lookup`, under its lock, and record the answer. Returns why it is still in doubt."""
    if attempt.state == "undo_in_doubt":
        return "its undo was cut short, so it must be resolved as undone or not undone"
    try:
        call = recall.recall(attempt.intent)
    except Exception as error:
        return f"no lookup could be asked: {cause_of(error)}"
    try:
        if (lookup := call.write.lookup) is None:
            return f"{call.write.name} has no lookup"
        if call.lacks:
            return call.lacks
        may_still_run = await runner.io(lambda: recall.may_still_run(attempt))
        action = replace(call.action, arguments=detached(call.action.arguments))
        with recall.acting(action):
            found = await runner.call_within(log.identity.settings.read_timeout, partial(lookup, action))
    except Exception as error:
        return f"its lookup failed: {describe(error)}"
    if found is None:
        return "its lookup could not tell"
    if not isinstance(found, Outcome) or not isinstance(found.happened, bool):
        return f"its lookup returned {display(found, 100)}, not an auditcore.Outcome or None"
    if not found.happened and may_still_run:
        return "its lookup finds nothing yet, but the process that began it may still be running"
    told = Sequel(by="lookup", result=log.conceal(found.result)) if found.happened else Sequel(by="lookup")
    draft = sequel(attempt.intent, Kind.COMMITTED if found.happened else Kind.ABSENT, told)
    (event,) = await runner.io(lambda: log.append([draft], durable=True, fence=unchanged_since(attempt)))
    recall.results.keep(event.hash, (detached(found.result), None), found.result)
    return None
