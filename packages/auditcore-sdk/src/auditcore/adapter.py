"""The kit that framework adapters are built on. docs/adapters.md shows how to write one."""

from auditcore._capture.playback import Departure, Playback, Recording
from auditcore._capture.run import Run, latest_run, open_run
from auditcore._capture.scopes import OpenStep, Scope, add_locator, current
from auditcore._capture.turns import ToolRequest
from auditcore._gate.declare.arguments import accepts
from auditcore._gate.declare.comparing import compare_by
from auditcore._gate.declare.ruled import declaration, rule_file
from auditcore._gate.declare.schema_tools import apply_gate, function_from_schema, undeclared
from auditcore._gate.declare.signatures import signature_of
from auditcore._gate.decorators import by_rules
from auditcore._gate.entry import pending_review
from auditcore._gate.running.answers import NotBegun, Unanswered, Verbatim, mark_answer
from auditcore._ingest.usage import pricing_fields
from auditcore._inputs.importing import import_object
from auditcore._kit.framework import Framework
from auditcore._kit.gateways import GatewayRules, Gating
from auditcore._kit.options import Options
from auditcore._kit.patches import patch
from auditcore._kit.reader import Page, Reader
from auditcore._kit.resuming import fetch_run
from auditcore._kit.rules import prepare_copy, report_ungated, report_unmatched, ruled_copy
from auditcore._lint.plans.builder import Part, PlanBuilder, PlanTool
from auditcore._lint.plans.callees import definition, find_calls
from auditcore._log.reading.attention import ActionStanding, Attention
from auditcore._log.reading.health import Health
from auditcore._log.reading.overview import Figure, Overview, Period
from auditcore._log.reading.summaries import RunSummary
from auditcore._log.redaction import REDACTED_MARK
from auditcore._model.content import mcp_value, unwrap_content
from auditcore._model.display import json_or_text, readable
from auditcore._model.errors import warn
from auditcore._model.plan import Declaration, Source
from auditcore._report.embedding import page_asset, run_html

__all__ = [
    "REDACTED_MARK",
    "ActionStanding",
    "Attention",
    "Declaration",
    "Departure",
    "Figure",
    "Framework",
    "GatewayRules",
    "Gating",
    "Health",
    "NotBegun",
    "OpenStep",
    "Options",
    "Overview",
    "Page",
    "Part",
    "Period",
    "PlanBuilder",
    "PlanTool",
    "Playback",
    "Reader",
    "Recording",
    "Run",
    "RunSummary",
    "Scope",
    "Source",
    "ToolRequest",
    "Unanswered",
    "Verbatim",
    "accepts",
    "add_locator",
    "apply_gate",
    "by_rules",
    "compare_by",
    "current",
    "declaration",
    "definition",
    "fetch_run",
    "find_calls",
    "function_from_schema",
    "import_object",
    "json_or_text",
    "latest_run",
    "mark_answer",
    "mcp_value",
    "open_run",
    "page_asset",
    "patch",
    "pending_review",
    "prepare_copy",
    "pricing_fields",
    "readable",
    "report_ungated",
    "report_unmatched",
    "rule_file",
    "ruled_copy",
    "run_html",
    "signature_of",
    "undeclared",
    "unwrap_content",
    "warn",
]
