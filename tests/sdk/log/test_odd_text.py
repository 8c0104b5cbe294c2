"""Whatever text a field holds, the log verifies and opens."""

import json

import pytest

import auditcore
from auditcore._log.events import Draft, Kind
from auditcore._log.integrity.verify import verify
from auditcore._log.log import new_id
from auditcore._log.opening import current_log

ODD = {"half a pair": "a\ud83d", "a split pair": "\ud83d" + "\ude00", "NUL": "a\0b", "escaped": "\\\udc00"}


@pytest.mark.parametrize("text", ODD.values(), ids=ODD)
def test_odd_text_in_every_field(store, cli, text):
    read = auditcore.reads(f"r{text}", name=f"read{text}")(lambda: {text: text})
    write = auditcore.writes(f"w{text}", name=f"write{text}", relies_on={"r": f"r{text}"}, key=f"k{text}")(
        lambda x: x
    )
    with auditcore.capture(text, task=text, conversation=text, labels={text: text}):
        read()
        assert write({text: [text]}) == {text: [text]}
        with auditcore.audit(text, snapshot=auditcore.DependencySnapshot({text: text})):
            pass
    assert verify().problem is None
    (run,) = auditcore.runs()
    assert (run.status, len(run.steps)) == ("ok", 3)
    for command in (
        ["runs"],
        ["show", "--format", "json"],
        ["export", "--out", "b.zip"],
        ["verify", "b.zip"],
    ):
        assert cli(*command).code == 0, command


def nested(depth):
    value = []
    for _ in range(depth):
        value = [value]
    return value


@pytest.mark.parametrize(
    "members",
    [{"input": nested(300)}, {"input": nested(5000)}, {"labels": {1: "a"}}, {"task": object()}],
    ids=["deep", "too deep", "a number for a name", "not JSON"],
)
def test_an_event_is_stored_in_a_form_that_can_be_read(members):
    current_log().append([Draft(Kind.RUN_STARTED, new_id(), {"name": "kept", **members})])
    assert verify().problem is None
    assert [event.content["name"] for event in current_log().events()] == ["kept"]


def test_half_a_pair_is_stored_as_the_escape_that_the_first_release_wrote():
    (event,) = current_log().append([Draft(Kind.RUN_STARTED, new_id(), {"task": "fix \ud83d"})])
    assert event.row.content == rb'{"task":"fix \ud83d"}'
    assert auditcore.runs()[0].task == json.loads(event.row.content)["task"]
