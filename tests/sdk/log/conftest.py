import pytest

import auditcore


@pytest.fixture
def record():
    def append(number=0, sink=None, **inputs):
        snapshot = auditcore.DependencySnapshot({"budget": 5000})
        with auditcore.audit("pay", snapshot=snapshot, sink=sink) as decision:
            decision.read(**inputs).act(auditcore.Action("pay", {"invoice": number}, cost=100))
        return decision.record

    return append
