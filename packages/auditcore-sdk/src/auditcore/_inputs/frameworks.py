"""Which adapter serves an object. Adapters register under their framework's top-level module."""

from importlib.metadata import entry_points
from types import ModuleType

from auditcore._model.errors import InputError, describe

_DISTRIBUTIONS = {
    "langgraph": "auditcore-langgraph",
    "crewai": "auditcore-crewai",
    "agents": "auditcore-openai-agents",
}


def adapter_for(app: object) -> ModuleType | None:
    """The adapter for the framework that defines `app`'s class, a base of it or its metaclass; else None."""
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
