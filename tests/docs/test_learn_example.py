import subprocess
import sys
from pathlib import Path


def test_the_example_learns_rules_that_refuse_a_bad_refund():
    example = Path(__file__).parents[2] / "examples/learn_rules.py"
    printed = subprocess.run([sys.executable, example], stdout=subprocess.PIPE, text=True, check=True).stdout

    assert "from 60 runs: 1 read, 1 write and 2 rules." in printed
    assert "args.amount is 1400, state.order.total is 140" in printed
    assert [line.removeprefix("Agent:").strip() for line in printed.splitlines() if "Agent:" in line] == [
        'refund did not run: it breaks the rule "amount is at most the order\'s total".',
        '{"status": "refunded", "total": 206, "refunded": 50.0}',
        'refund did not run: it breaks the rule "the order\'s status is delivered".',
    ]
