"""Agents that write their calls as text, as in ReAct. Such calls are not read, so the run says so."""

import re

from auditcore._model.trace import Trace

NOTE = "Its model seems to write tool calls as text, as in ReAct. They are not read as calls."
_CALL = re.compile(
    r"""^[ \t*#]{0,8}Action(?:\ \d+)?\**:\**\s{0,4}
          (?: [\w.-]{1,80}[\[(] | [\w.\ `-]{1,80}\s{1,4}\**Action\ Input | ``` | \{ )
      | <(?:tool_call|tool_use|function_calls|execute_bash|execute_ipython)> | <function= | <invoke\ name=
      | \[TOOL_CALLS\] | ^```tool_code
      | "(?:name|tool|tool_name|action)"\s{0,4}:\s{0,4}"[\w.\ -]{1,80}",
          \s{0,20}"(?:arguments|args|parameters|action_input|tool_input)"
      | "keystrokes"\s{0,4}:""",
    re.MULTILINE | re.VERBOSE,
)


def writes_calls(trace: Trace) -> bool:
    """Whether a run has no calls, though a model turn reads like one."""
    if trace.tool_calls:
        return False
    turns = (step.result for step in trace.steps if step.kind == "decision")
    return any(_CALL.search(text) for text in turns if isinstance(text, str))
