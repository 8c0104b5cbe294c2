"""With no outside writer, `check` on a guarded recording agrees with the live gate on every call."""

from pathlib import Path

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import auditcore
from auditcore._capture.isolation import isolated
from auditcore._rules.file.loading import load_rules
from auditcore._rules.recorded.check import check_traces
from support.ruled_shop import Shop

RULES = [
    "name: small, tools: refund, require: args.amount * 8 <= state.order.total",
    "name: identity, tools: refund, after: {tool: verify, same: [order]}",
    "name: no mail after a page, tools: send, not_after: {tool: fetch}",
    "name: one or the other, tools: send, not_after: {tool: ref*}, else: review",
    "name: agreed, tools: refund, after: user",
    "name: cap, tools: refund, limit: {sum: args.amount, max: 20, within: conversation}",
    "name: few, tools: [refund, send], limit: {max: 3, within: 1h}",
    "name: known, tools: send, sourced: [to], else: review",
    "name: seen, tools: send, require: size(seen.get_order) > 1, else: warn",
    "name: large, tools: refund, when: args.amount > 12, review: true",
    "name: verified reads, tools: get_order, when: args.order == 2, after: {tool: verify}",
]
order = st.sampled_from([1, 2])
call = st.one_of(
    st.tuples(st.sampled_from(["get_order", "get_order", "verify"]), st.fixed_dictionaries({"order": order})),
    st.tuples(
        st.just("refund"),
        st.fixed_dictionaries({"order": order, "amount": st.sampled_from([5, 9.5, 13, 14])}),
    ),
    st.tuples(st.just("send"), st.fixed_dictionaries({"to": st.sampled_from(["AC-11", "AC-123", "AC-777"])})),
    st.tuples(st.just("fetch"), st.just({"url": "a"})),
)
turn = st.one_of(st.lists(call, min_size=1, max_size=3), st.sampled_from(["Yes.", "Use AC-123."]))
run = st.tuples(st.sampled_from(["ann", "bob"]), st.lists(turn, min_size=2, max_size=8))


@settings(max_examples=40, phases=[Phase.generate])
@given(
    st.lists(st.sampled_from(RULES), min_size=1, max_size=4, unique=True),
    st.lists(run, min_size=1, max_size=3),
)
def test_check_agrees_with_the_gate(rules, runs):
    with isolated() as scratch:
        shop = Shop(*rules)
        for conversation, turns in runs:
            with shop.chat(conversation) as chat:
                chat.ask("get_order", order=1)
                for said in turns:
                    chat.run.message(said) if isinstance(said, str) else chat.turn(*said)
        traces = scratch.traces()
    check = check_traces(load_rules(shop.file), traces)
    for trace in traces:
        for step in trace.tool_calls:
            found = [
                f for f in (*check.violations, *check.unknown) if (f.run, f.step) == (trace.id, step.idx)
            ]
            outcomes = {finding.outcome for finding in found}
            expected = "blocked" if "block" in outcomes else "held" if "review" in outcomes else "allowed"
            assert (step.guard.decision if step.guard and not step.guard.shadow else "allowed") == expected
            if step.guard and step.guard.rules:
                assert {said.rule for said in step.guard.rules if said.outcome} == {f.rule for f in found}


@pytest.mark.parametrize("ids", [[], ["a"], ["a", "b"]])
def test_a_decorators_list_is_a_list_of_any_length(cli, ids):
    get = auditcore.reads("parcel:{id}", name="get")(lambda id: {"packed": True})
    ship = auditcore.writes("van", relies_on={"parcels": "parcel:{ids[*]}"}, name="ship")(lambda ids: "sent")
    test = "size(state.parcels) == size(args.ids) && state.parcels.all(p, p.packed)"
    Path("auditcore.yaml").write_text(f"rules: [{{name: packed, tools: ship, require: '{test}'}}]")
    with auditcore.capture("shipping", rules="auditcore.yaml"):
        for name in ids:
            get(name)
        assert ship(ids) == "sent"

    [tally] = cli("check", "--format", "json").json["rules"]

    assert (tally["applied"], tally["violations"], tally["unknown"]) == (1, 0, 0)
