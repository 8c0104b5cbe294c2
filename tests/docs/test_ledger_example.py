from pathlib import Path

from support.processes import python


def test_the_ledger_example():
    printed = python((Path(__file__).parents[2] / "examples/ledger.py").read_text())
    assert printed.splitlines() == [
        "read      the balance is 500000",
        "held      INV-7 waits for a person",
        "drift     payroll leaves 200000",
        "refused   pay did not run: the balance is 200000 cents. "
        "balance was 500000 when it was read, and is now 200000.",
        "read      the balance is 600000",
        "held      INV-7 waits for a person",
        "paid      the balance is 180000",
        "repeat    same entry: True; the balance is 180000",
        "undone    the balance is 600000",
    ]
