import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

DEMO = Path(__file__).parents[2] / "examples/end_to_end.py"


def test_the_demo_tells_its_story_twice_and_leaves_only_its_page(tmp_path):
    pytest.importorskip("auditcore_langgraph")
    (tmp_path / "tmp").mkdir()
    environment = os.environ | {
        "TMPDIR": str(tmp_path / "tmp"),
        "AUDITCORE_STORE": "mine.db",
        "AUDITCORE_SHADOW": "1",
    }
    page = tmp_path.resolve() / "auditcore-report.html"
    for _ in range(2):
        done = subprocess.run(
            [sys.executable, DEMO], env=environment, capture_output=True, text=True, check=False
        )
        assert (done.returncode, done.stderr) == (0, "")
        rest = " ".join(done.stdout.split())
        for expected in (
            "Clean: no findings",
            "The bank holds $47,916.80",
            "it no longer holds",
            "It is undone. The bank holds $50,000.00",
            "pay did not run",
            "still holds $50,000.00",
            "steps rest on step",
            "REVIEW: 2 findings",
            "1 undone; 1 refused before it ran",
            "Log verified",
            str(page),
        ):
            _, found, rest = rest.partition(expected)
            assert found, expected
        assert [path for path in tmp_path.resolve().rglob("*") if path.is_file()] == [page]
        assert len(done.stdout.splitlines()) < 40
        assert "<title>REVIEW: " in page.read_text("utf-8")
        assert re.findall(r'class="(?:old|new)">(?:<[^>]+>)*([\d.]+)', page.read_text("utf-8"))[-4:] == [
            "10000.0",
            "1500.0",
            "1500.0",
            "400.0",
        ]
