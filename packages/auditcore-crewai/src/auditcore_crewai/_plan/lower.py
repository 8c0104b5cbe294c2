"""`lower`: an app's structure, with no model call. `_lower_crews` has crews and agents."""

import ast
import inspect
import sys
import sysconfig
from collections.abc import Mapping
from itertools import product
from types import MethodType
from typing import Any

from crewai import Agent, Crew
from crewai.flow.runtime import Flow
from crewai.llms.base_llm import BaseLLM
from crewai.tools.base_tool import BaseTool

from auditcore import Plan
from auditcore.adapter import Part, PlanBuilder, PlanTool, Source, declaration, definition, find_calls
from auditcore_crewai._apps import app_name, built, is_flow_class, is_project, options_of, require_app
from auditcore_crewai._capture.order import triggers
from auditcore_crewai._capture.state import StateUse, has_fields, state_use
from auditcore_crewai._instrument import check
from auditcore_crewai._plan.crews import add_agent, add_crew, plan_tool, spanning

_LIBRARIES = (sysconfig.get_path("stdlib"), sysconfig.get_path("purelib"))
_INERT = {
    *("asyncio", "builtins", "collections", "copy", "crewai", "dataclasses", "datetime", "decimal", "enum"),
    *("functools", "itertools", "json", "logging", "math", "pydantic", "re", "time", "types", "uuid"),
}
_ACTING_BUILTINS = (open, exec, eval, input, __import__)
_FILE_METHODS = {"open", "write_text", "write_bytes", "mkdir", "touch", "unlink", "to_csv", "to_excel"}


def lower(app: Any) -> Plan:
    """The plan of a crew, a Flow or an agent. A `@CrewBase` class is built, which runs its own methods."""
    require_app(app)
    check()
    source, given = _source_of(app), options_of(app)
    app = built(app) if is_project(app) else app
    options = options_of(app) or given
    plan = PlanBuilder("crewai", app_name(app), source=source, rules=options.rules if options else None)
    _Lowering(plan).add(app, plan.start, source)
    return plan.build()


def _class_of(app: Any) -> Any:
    return app if isinstance(app, type) else type(app)


def _source_of(app: Any) -> Source | None:
    return None if isinstance(app, Crew | Agent) else Source.of(_class_of(app))


class _Lowering:
    def __init__(self, plan: PlanBuilder) -> None:
        self._plan = plan
        self._open_flows: list[type] = []

    def add(self, app: Any, start: Part, source: Source | None) -> Part:
        if isinstance(app, Crew):
            return add_crew(self._plan, app, start, source)
        if isinstance(app, Agent):
            retried = bool(app.guardrail) and app.guardrail_max_retries > 0
            agent = add_agent(self._plan, app, source, retried=retried)
            self._plan.edge(start, agent)
            return spanning(start, agent, ())
        self._open_flows.append(_class_of(app))
        part = self._add_flow(app, start)
        self._open_flows.pop()
        return part

    def _add_flow(self, flow: Any, start: Part) -> Part:
        plan, kind = self._plan, _class_of(flow)
        methods = (flow.flow_definition() if flow is kind else flow._definition).methods
        functions = {name: inspect.unwrap(inspect.getattr_static(kind, name, None)) for name in methods}
        nested = len(self._open_flows) > 1
        # A plan has one state: that of the outermost Flow.
        uses = {name: StateUse(opaque=True) if nested else state_use(kind, name) for name in methods}
        if not nested:
            self._declare_state(
                flow, uses, [name for name, method in methods.items() if method.start is True]
            )
        parts = {
            name: self._add_method(flow, name, method, functions[name], uses[name])
            for name, method in methods.items()
        }
        labels = self._add_routes(methods, functions, parts)
        starts = [name for name, method in methods.items() if method.start is True]
        for name in starts or [name for name, method in methods.items() if method.start]:
            plan.edge(start, parts[name])
        for name, method in methods.items():
            for group in triggers(method):
                senders = ([by[event] for by in (parts, labels) if event in by] for event in group)
                for before in product(*senders):
                    if len(before) > 1:
                        plan.join(before, parts[name])
                    else:
                        plan.edge(before[0], parts[name])
        if not nested:
            return start
        done = plan.step(f"{app_name(flow)} (end)", source=_source_of(flow))
        heard = {event for method in methods.values() for group in triggers(method) for event in group}
        for name in methods.keys() - heard:
            plan.branch(parts[name], [done])
        return spanning(start, done, [*parts.values(), *labels.values()])

    def _declare_state(self, flow: Any, uses: Mapping[str, StateUse], starts: list[str]) -> None:
        """In a dict state, a key is an input unless a method produces it and no start needs it."""
        written = {key for use in uses.values() for key in use.writes}
        produced = {key for use in uses.values() for key in use.writes if key not in use.needs}
        produced -= {key for name in starts for key in uses[name].needs}
        certain = not has_fields(flow) and not any(use.opaque for use in uses.values())
        for key in dict.fromkeys(key for use in uses.values() for key in (*use.reads, *use.writes)):
            self._plan.state(key, reducer=key not in written, given=not (certain and key in produced))

    def _add_method(self, flow: Any, name: str, method: Any, function: Any, use: StateUse) -> Part:
        plan = self._plan
        source = Source.of(function) if function else None
        found = find_calls(MethodType(function, flow), self._recognise) if function else None
        builds = [thing for thing in found or () if thing is Crew or thing is Agent]
        unseen = [thing for thing in found or () if isinstance(thing, str)]
        unseen += _file_methods(function) if function else ()
        models = [thing for thing in found or () if _is_model(thing)]
        calls = [
            thing if isinstance(thing, PlanTool) else self._add_inner(thing, source)
            for thing in found or ()
            if not any(thing is other for other in (*builds, *unseen, *models))
        ]
        if method.human_feedback:
            calls.append(plan.approval(f"{name} (feedback)", source=source))
        part = plan.step(
            name,
            calls=calls,
            model=bool(models),
            reads=[f"state.{key}" for key in use.reads],
            writes=[f"state.{key}" for key in (*use.writes, *use.grows)],
            needs=[f"state.{key}" for key in use.needs],
            source=source,
        )
        if found is None:
            plan.unknown(part, "calls", "it has no Python source to read")
        elif builds:
            plan.unknown(part, "calls", "it builds a crew or an agent as it runs")
        if unseen:
            plan.unknown(part, "access", f"it uses {unseen[0]}, which has no @reads or @writes")
        elif use.opaque and found is not None:
            plan.unknown(part, "access", "which keys of the state it uses cannot be read from its source")
        return part

    def _recognise(self, thing: Any) -> Any:
        if isinstance(thing, BaseTool):
            return plan_tool(thing)
        if inspect.isroutine(thing) and (declared := declaration(thing)):
            return PlanTool(declared.name, declared, takes=thing)
        kind = _class_of(thing)
        if issubclass(kind, Flow):
            return None if kind in self._open_flows else thing
        is_app = isinstance(thing, Crew | Agent) or thing is Crew or thing is Agent or is_project(kind)
        return thing if is_app or _is_model(thing) else _opaque(thing)

    def _add_inner(self, app: Any, source: Source | None) -> Part:
        source = _source_of(app) or source
        app = app if is_flow_class(app) else built(app)
        name = f"{app_name(app)} (start)" if isinstance(app, Agent) else app_name(app)
        return self.add(app, self._plan.step(name, source=source), source)

    def _add_routes(
        self, methods: Mapping[str, Any], functions: Mapping[str, Any], parts: Mapping[str, Part]
    ) -> dict[str, Part]:
        """A node for each label that a router can give, since all of its listeners then run together."""
        plan = self._plan
        routes = {name: _labels(method, functions[name]) for name, method in methods.items() if method.router}
        heard = dict.fromkeys(event for m in methods.values() for group in triggers(m) for event in group)
        given = {label for labels in routes.values() for label in labels or ()}
        guessing = None in routes.values()
        nodes = {
            label: plan.step(f"on {label!r}")
            for label in heard
            if label in given or (guessing and label not in methods)
        }
        for name, labels in routes.items():
            if labels is None:
                reason = "its labels are computed: give the router `emit=` or a Literal return type"
                plan.unknown_branch(parts[name], nodes.values(), reason)
            else:
                plan.branch(parts[name], [nodes[label] for label in labels if label in nodes])
        return nodes


def _is_model(thing: Any) -> bool:
    return issubclass(_class_of(thing), BaseLLM)


def _opaque(thing: Any) -> str | None:
    """The name of a library's function or class that may read or write something. The user's are followed."""
    if any(thing is builtin for builtin in _ACTING_BUILTINS):
        return str(thing.__name__)
    if inspect.ismodule(thing) and thing.__name__ not in sys.modules:  # Imported only when the method runs.
        return None if thing.__name__.partition(".")[0] in _INERT else thing.__name__
    named = thing if inspect.isroutine(thing) else _class_of(thing)
    module = str(getattr(named, "__module__", None) or "builtins")
    file = getattr(sys.modules.get(module), "__file__", None)
    in_library = module in sys.builtin_module_names or (file or "").startswith(_LIBRARIES)
    return f"{module}.{named.__name__}" if in_library and module.partition(".")[0] not in _INERT else None


def _file_methods(function: Any) -> list[str]:
    """In `(folder / name).write_text(…)` only running gives the object, so the method's name must tell."""
    tree = definition(function)
    calls = [node.func for node in ast.walk(tree) if isinstance(node, ast.Call)] if tree else []
    return [
        call.attr
        for call in calls
        if isinstance(call, ast.Attribute)
        and call.attr in _FILE_METHODS
        and ast.unparse(call.value) != "self"
    ]


def _labels(method: Any, function: Any) -> list[str] | None:
    """What a router declares; or else what it returns, if that is all spelt out."""
    if declared := method.emit or (method.human_feedback and method.human_feedback.emit):
        return list(declared)
    if function is None or (tree := definition(function)) is None:
        return None
    values, labels = [node.value for node in ast.walk(tree) if isinstance(node, ast.Return)], []
    for value in values:
        if isinstance(value, ast.IfExp):
            values += [value.body, value.orelse]
        elif isinstance(value, ast.Constant):
            labels.append(str(value.value))
        elif value is not None:
            return None
    return list(dict.fromkeys(labels))
