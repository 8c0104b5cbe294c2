"""What each kind of event stores. A change here is a change of the stored format: see docs/format.md."""

import json
import os
import re
import sqlite3
from contextlib import closing
from typing import get_type_hints

import pytest

from auditcore._log.events import Kind
from auditcore._log.payloads import PAYLOADS
from snapshots.scenarios import SCENARIOS
from support import every_kind

CHAINING = {"v", "id", "seq", "prev", "run_seq", "run_prev", "at", "key", "digest", "secret"}
ID = re.compile(r"\b(?:[0-9a-f]{16,}\b|[0-9a-f]{8}(?=\.\d))")
LOCKS = re.compile(r'(?<="locks": \[)[^\]]*')
"""They are stored in the order of their tags, which differs with the secret."""
READERS = re.compile(r"(?<=\. Call ).*?(?= first, then decide)")
"""The advice names every reader in the process, and so those that other tests have defined."""
TIME = re.compile(r"\b(?!1700000000\b)[12]\d{9}\.\d+")


def stored_events():
    """A line for each event, with its members sorted. Ids and tags are numbered as they first appear."""
    with closing(sqlite3.connect(".auditcore/log.db")) as store:
        rows = store.execute("SELECT envelope, content FROM events ORDER BY seq").fetchall()
    lines = []
    for envelope, content in rows:
        event = {name: value for name, value in json.loads(envelope).items() if name not in CHAINING}
        parts = (event, content and json.loads(content))
        if content and event["kind"] != Kind.RECORD:
            assert parts[1].keys() <= get_type_hints(PAYLOADS[event["kind"]]).keys()
        lines.append(" ".join([event.pop("kind"), *(json.dumps(part, sort_keys=True) for part in parts)]))
    numbers = {}
    text = ID.sub(lambda found: f"<id {numbers.setdefault(found[0], len(numbers))}>", "\n".join(lines))
    text = LOCKS.sub(lambda found: ", ".join(sorted(found[0].split(", "))), text)
    text = re.sub(rf"(?<=, ){os.getpid()}(?=\])", "<pid>", text)
    text = READERS.sub("<readers>", text)
    return TIME.sub("<time>", text) + "\n"


def test_every_kind_of_event(cli, snapshot):
    every_kind.write_store(lambda subject: cli("erase", "--subject", subject, "--by", "dpo", "--apply"))
    events = stored_events()
    assert {line.split()[0] for line in events.splitlines()} == set(Kind)
    snapshot("events/every_kind.txt", events)


@pytest.mark.parametrize("scenario", SCENARIOS, ids=lambda scenario: scenario.__name__)
def test_the_variants_of_events(scenario, snapshot):
    scenario()
    snapshot(f"events/{scenario.__name__}.txt", stored_events())
