"""Fixes that can be pasted: a write's options, spelt out in the terms in which it is declared."""

import json
import re
from collections.abc import Sequence
from typing import Any

from auditcore._lint.checks.hits import listed
from auditcore._lint.checks.relevance import as_named_by, fields
from auditcore._lint.resources import shape
from auditcore._model.plan import PlanNode


def rely(node: PlanNode, resources: Sequence[str]) -> str:
    """Advice to have a write rely on these. One that code calls may first need more arguments."""
    templates = {resource: as_named_by(node, resource) for resource in resources}
    relied: dict[str, str] = {}
    for resource, template in templates.items():
        name = re.sub(r"\W+", "_", shape(resource)).strip("_") or "value"
        relied[f"{name}_{len(relied)}" if name in relied else name] = template or resource
    advice = option(node, relies_on=relied)
    if node.relies_on and node.sees:
        advice = f"add the entries of {_json(relied)} to the relies_on of {node.name!r}"
    needed = [name for resource, template in templates.items() if not template for name in fields(resource)]
    if lacking := [name for name in dict.fromkeys(needed) if name not in (node.arguments or ())]:
        return f"pass {listed(lacking)} to {node.name!r} too, and {advice}"
    return advice


def keyed(node: PlanNode) -> str:
    """Advice to give a write a key, from all its plain arguments: fewer may take two actions for one."""
    if node.arguments is None:
        names = [name for resource in node.effects for name in fields(resource)]
    else:
        names = [name for name, is_plain in node.arguments.items() if is_plain]
    if not names:
        return f"give {node.name!r} a `key` made from an argument that names the business object"
    advice = option(node, key=":".join(f"{{{name}}}" for name in names))
    return f"{advice}. Calls with one key run once, whoever asks, so check that it names one business object"


def option(node: PlanNode, **options: Any) -> str:
    """Advice to set options of a write, and to declare it if nothing does."""
    if not node.sees:
        in_plan = {k: list(v.values()) if isinstance(v, dict) else v for k, v in options.items()}
        return f"give {node.name!r} {_as_yaml(in_plan)}"
    resource = node.effects[0] if node.effects else node.name
    if node.declared_in:
        declared = {} if node.writes else {"writes": resource}
        return f"give {node.name!r} {_as_yaml(declared | options)} under `tools:` in {node.declared_in}"
    in_code = ", ".join(
        f"{name}={True if value is True else _json(value)}" for name, value in options.items()
    )
    if node.kind != "tool_call":
        return f"move the effect of {node.name!r} into a function with @writes({_json(resource)}, {in_code})"
    if node.hosted:
        return f"replace the hosted {node.name!r} by a function with @writes({_json(resource)}, {in_code})"
    if node.writes:
        return f"add {in_code} to the @writes of {node.name!r}"
    return f"declare {node.name!r} with @writes({_json(resource)}, {in_code})"


def _as_yaml(options: dict[str, Any]) -> str:
    return " and ".join(f"`{name}: {_json(value)}`" for name, value in options.items())


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)
