from pathlib import Path

import pytest

from auditcore._log.integrity.verify import verify
from support.processes import together
from support.storm import storm

PAYER = """
from pathlib import Path
import auditcore

auditcore.configure(lock_timeout=200)

@auditcore.reads("budget")
def get_budget():
    return 5000 - 100 * len(Path("paid").read_text().split())

@auditcore.writes(
    "invoice:{invoice}", key="{invoice}", relies_on={"budget": "budget"},
    policy=lambda state, action: (state["budget"] >= 100, "spent"),
)
def pay(invoice):
    with open("paid", "a") as paid:
        print(invoice, file=paid)
"""


def test_eight_cold_processes_spend_a_budget_exactly():
    Path("paid").touch()
    printed = together(
        8,
        PAYER,
        """
        for number in range(20):
            with auditcore.capture("payer"):
                get_budget()
                try:
                    pay(f"{sys.argv[1]}-{number}")
                except auditcore.ActionBlocked as refusal:
                    print(refusal)
        """,
    )
    refusals = "\n".join(filter(None, printed)).splitlines()
    assert len(set(Path("paid").read_text().split())) == 50
    assert (len(refusals), all("spent" in refusal for refusal in refusals)) == (110, True)
    assert verify().ok


@pytest.mark.parametrize("lookup", [False, True])
def test_killed_workers_never_repeat_an_effect(request, store, lookup):
    def restart():
        if store.startswith("postgres"):
            request.getfixturevalue("postgres_server").restart(crash=True)

    after = storm(24, lookup=lookup, midway=restart)
    assert (after.repeated, after.without_intent, after.verified) == (0, 0, True)
    assert after.effects > 0
    assert after.in_doubt <= after.kills
