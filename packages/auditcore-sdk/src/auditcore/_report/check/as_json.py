"""A check as JSON. Its fields are a contract."""

from dataclasses import asdict
from typing import Any

from auditcore._rules.recorded.findings import Check


def check_document(check: Check) -> dict[str, Any]:
    document = {
        "ok": not check.fails,
        "file": check.source,
        "digest": check.digest,
        "runs": len(check.runs),
        "calls": check.calls,
        "rules": list(map(asdict, check.rules)),
        "violations": list(map(asdict, check.violations)),
        "unknown": list(map(asdict, check.unknown)),
        "notes": check.notes,
    }
    if check.against:
        document |= {"against": check.against, "lifted": list(map(asdict, check.lifted))}
    return document
