"""Runs the Python blocks of a Markdown page, in order, as one script in the current folder."""

import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]


def run_code_blocks(page):
    blocks = re.findall(r"^```python\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)
    assert blocks
    Path("page.py").write_text("\n".join(blocks))
    return subprocess.run([sys.executable, "page.py"], capture_output=True, text=True, check=False)
