import os
from pathlib import Path

import pytest

EXPECTED = Path(__file__).with_name("expected")


@pytest.fixture
def snapshot():
    """`snapshot(name, text)` asserts that the file expected/NAME holds `text`."""

    def compare(name, text):
        path = EXPECTED / name
        if os.environ.get("UPDATE_SNAPSHOTS"):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text, "utf-8")
        assert text == path.read_text("utf-8"), f"if the change to {name} is meant, run `make snapshots`"

    return compare
