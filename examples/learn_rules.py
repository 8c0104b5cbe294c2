"""From an unguarded agent to a refused refund, with no rule written by hand: record, learn, check, enforce.

    python examples/learn_rules.py

It runs offline, in a temporary folder, on the agent in shop.py.
"""

import subprocess
import sysconfig
import tempfile
from contextlib import chdir
from pathlib import Path

import auditcore


def run(*command):
    print("\n$ auditcore", *command, flush=True)
    subprocess.run([Path(sysconfig.get_path("scripts"), "auditcore"), *command], check=True)


def main():
    import shop

    print("1. Record an agent that has no guard. One of its refunds is ten times the order's total.")
    shop.history()
    run("learn", "runs.db", "--out", "auditcore.yaml")
    run("check", "runs.db")

    print("\n2. Review the draft, and enforce it: `warn` becomes `block`, and `shadow: true` goes.")
    rules = Path("auditcore.yaml")
    rules.write_text(rules.read_text().replace("else: warn", "else: block").replace("shadow: true", ""))
    auditcore.configure(rules=rules)
    for request in ("Refund 900 on A61", "Refund 50 on A62", "Refund 50 on A62"):
        print(f"\nCustomer: {request}\nAgent:    {shop.ask(request)}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder, chdir(folder):
        auditcore.configure(store="runs.db")
        main()
