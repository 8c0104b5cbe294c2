"""All that the core knows of frameworks: which adapter serves an object, and what they pass to tools."""

import re
from dataclasses import dataclass
from importlib.metadata import entry_points
from types import ModuleType

from auditcore._model.errors import InputError, describe

_DISTRIBUTIONS = {
    "langgraph": "auditcore-langgraph",
    "crewai": "auditcore-crewai",
    "agents": "auditcore-openai-agents",
}

MODULES = ("langchain", "langgraph", "agents.")
"""What the modules of the types below begin with."""
INJECTED_NAMES = frozenset({"runtime", "config", "context", "ctx", "run_manager", "callbacks"})
"""Parameters that are taken to be a framework's when they have no annotation."""
CALL_IDS = frozenset({"InjectedToolCallId", "tool_call_id"})
"""A type and a name for what differs in every call, and so tells no callers apart."""


@dataclass(frozen=True)
class InjectedType:
    names: str
    """A pattern for class names."""
    same_as: str | None = None
    """Another type's name for the same object."""
    any_value: bool = False
    """It marks a parameter that may hold anything, such as one field of the state."""


# Keys leave out injected arguments, so this cannot depend on which adapters are installed.
_INJECTED_TYPES = (
    InjectedType("ToolContext", same_as="RunContextWrapper"),
    InjectedType("InjectedStore", same_as="BaseStore"),
    InjectedType("InjectedToolArg|InjectedState", any_value=True),
    InjectedType(
        r"(Tool)?Runtime|RunnableConfig|RunContextWrapper|BaseStore|\w*CallbackManager\w*|Injected\w+"
    ),
)


def injected_type(name: str) -> InjectedType | None:
    return next((kind for kind in _INJECTED_TYPES if re.fullmatch(kind.names, name)), None)


def adapter_for(app: object) -> ModuleType | None:
    """The adapter that is registered under the top-level module of `app`'s class, a base or its metaclass."""
    adapters = entry_points(group="auditcore.adapters")
    kind = app if isinstance(app, type) else type(app)
    bases = (*kind.__mro__, *type(kind).__mro__)
    for framework in dict.fromkeys(str(base.__module__).partition(".")[0] for base in bases):
        if framework in adapters.names:
            try:
                adapter: ModuleType = adapters[framework].load()
            except ImportError as error:
                raise InputError(
                    f"the adapter for {framework} cannot be imported: {describe(error)}"
                ) from error
            return adapter
        if name := _DISTRIBUTIONS.get(framework):
            advice = f"In a clone: pip install ./packages/auditcore-sdk ./packages/{name}"
            raise InputError(f"this {kind.__name__} from {framework} needs {name}. {advice}")
    return None
