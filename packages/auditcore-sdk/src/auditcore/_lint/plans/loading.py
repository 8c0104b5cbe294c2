"""From whatever a user names to its plan."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from auditcore._inputs.frameworks import adapter_for
from auditcore._inputs.importing import import_object, source_of
from auditcore._lint.plans.declared import read_plan
from auditcore._model.errors import AuditError, InputError, describe
from auditcore._model.plan import Plan

_SUFFIXES = (".json", ".yaml", ".yml")


def load_target(target: str) -> Plan:
    """The plan of a command's argument: a file, or `module:object`."""
    if Path(target).is_file() or not re.fullmatch(r".+:[\w.]+", target) or target.endswith(_SUFFIXES):
        if target.endswith(".py"):
            raise InputError(f"{target}: name the object to lint, as in {target.removesuffix('.py')}:graph")
        return read_plan(target)
    app = import_object(target)
    try:
        plan = plan_of(app)
    except AuditError as error:
        raise InputError(f"{target}: {error}") from error
    except Exception as error:
        raise InputError(f"{target}: cannot read its structure: {describe(error)}") from error
    plan.name, plan.source = target, source_of(target)
    return plan


def plan_of(source: Any) -> Plan:
    if isinstance(source, Plan):
        return _whole(source)
    if isinstance(source, Mapping | list | str | os.PathLike | None):
        return read_plan(source)
    if adapter := adapter_for(source):
        return _whole(adapter.lower(source))
    hint = "; if it builds the app, lint what it returns" if callable(source) else ""
    raise InputError(
        f"expected a plan, or a graph, crew, flow or agent; found a {type(source).__name__}{hint}"
    )


def _whole(plan: Plan) -> Plan:
    nodes = {node.idx: node for node in plan.nodes}
    for node in plan.nodes:
        if nodes[node.idx] is not node:
            raise InputError(f"the plan: two nodes have idx {node.idx}")
        for idx in (*node.control_preds, *node.sees, node.called_by, *(r.producer for r in node.reads)):
            if idx is not None and idx not in nodes:
                raise InputError(f"the plan: node {node.name!r} refers to idx {idx}, which no node has")
    return plan
