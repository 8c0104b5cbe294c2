"""What the pages tell a person. These need no browser."""

from support.console import TOKEN, ask, faults


def test_a_pause_of_a_misspelt_tool_says_that_it_may_hold_nothing(start, recwarn):
    client = start().client(TOKEN)
    ask(5)
    for name, is_doubted in [("refund", False), ("ref*", False), ("refnd", True)]:
        client.post("/pause", data={"scope": "tool", "name": name, "reason": "a bad feed"})
        assert ("may hold nothing" in client.get("/attention").text) is is_doubted


def test_a_lookup_that_cannot_tell_sends_nobody_to_a_terminal(start):
    client = start(has_tools=True).client(TOKEN)
    faults.update({"refund", "lookup"})
    answer = client.post(f"/api/actions/{ask(5).action_id}/settle", json={"outcome": "look_up"})
    assert answer.status_code == 409 and "auditcore resolve" not in answer.text
