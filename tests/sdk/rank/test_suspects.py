import pytest

from auditcore import Step, Trace, analyze_run
from support.chats import call, chat, says, user
from support.labelled_runs import hits, magentic, retail

TASK = "How many crates does the harbour need to ship the whole of the harvest?"


def first(*parts):
    return analyze_run(chat(*parts)).suspects[0]


@pytest.mark.parametrize("claim", ["42", "1,250.5", "Canberra"])
def test_an_early_claim_that_others_carry_along(claim):
    suspect = first(
        user(TASK),
        says("Let us proceed:\n1. count\n2. divide\n3. check", "Planner"),
        says(f"{claim} is what I get.", "Analyst"),
        says(f"I agree with {claim}, to within 5 percent.", "Checker"),
        says(f"So we answer {claim}, as step 2 showed.", "Planner"),
    )
    assert suspect.idx == 2
    assert suspect.reasons == (f"is the first to state {claim}, which steps 3 and 4 take up",)


def test_a_value_from_the_user_or_a_tool_is_nobody_s_claim():
    run = chat(
        user("There are 42 crates."),
        call("get_load", {"tons": 17}),
        says("42 and 17.", "A"),
        says("42, 17.", "B"),
    )
    assert not [s for s in analyze_run(run).suspects if "first to state" in " ".join(s.reasons)]


@pytest.mark.parametrize("request_", [[], user(TASK)])
def test_the_turn_that_hands_out_the_task_comes_after_the_first_answer(request_):
    suspect = first(
        request_,
        says(f"Your task: {TASK} A crate holds 30 kg.", "Manager"),
        says("At 30 kg each, I get 42.", "Analyst"),
        says("Yes, 42 crates of 30 kg.", "Checker"),
    )
    assert suspect.label == "Analyst turn"


def test_a_turn_whose_code_fails_and_a_run_that_ends_in_an_error():
    crash = says("exitcode: 1\nTraceback (most recent call last):\n  line 93", "Terminal")
    start = (user(TASK), says("Let me think.", "Planner"), says("print(crates)", "Coder"))
    assert first(*start, crash, says("We give up.", "Planner")).idx == 2
    assert first(*start, crash).reasons == ("ends the run with an error",)


def test_writes_come_before_reads_and_findings_before_both():
    run = chat(user("Order AB12345"), call("get_order", id="AB12345"), call("update_order", id="AB12345"))
    assert first(run).reasons == ("is the first write",)
    assert first(run, call("pay", card_id="card_7334")).reasons[0] == "has the finding unsourced_argument"


def test_a_write_that_makes_a_later_one_fail():
    suspect = first(
        user("Orders AB12345 and CD67890"),
        call("update_items", id="CD67890"),
        call("update_items", id="AB12345"),
        call("update_address", "Error: locked", id="AB12345"),
    )
    assert suspect.idx == 4
    assert "changed what update_address at step 6 then failed on" in suspect.reasons


def test_an_error_is_laid_at_the_innermost_step():
    steps = [Step("node", "outer", status="error"), Step("node", "inner", status="error", parent=0), Step()]
    assert analyze_run(Trace(steps)).suspects[0].label == "inner"


@pytest.mark.parametrize("top", [1, 3])
def test_suspects_beat_every_baseline_on_the_labelled_runs(shared, top):
    labelled = [*retail(shared / "traces"), *magentic(shared / "traces")]
    assert len(labelled) == 60
    assert all(right for _, right in labelled)
    baselines = hits(labelled, top)
    assert baselines.pop("suspects") > max(baselines.values())


OPENED = [("It opened in 1932.", "Historian"), ("From 1932, that is 88 years.", "Analyst")]
OPENED += [("1932 and 88 are right.", "Checker"), ("We answer 88.", "Historian")]


def test_a_first_turn_that_asks_for_nothing_is_a_claim_like_any_other():
    assert first(*(says(*turn) for turn in OPENED)).idx == 0


def test_agents_may_speak_as_named_users():
    turns = [{"role": "user", "name": name, "content": text} for text, name in OPENED]
    assert first([{"role": "user", "name": "Admin", "content": "Is it 88?"}], turns).idx == 1


@pytest.mark.parametrize("output", ["exitcode: 0\nOutput: 33", "exitcode: 1\nNameError: count"])
def test_what_code_prints_is_its_author_s_doing(output):
    run = [user(TASK), says("```python\nprint(count())\n```", "Coder"), says(output, "Terminal")]
    assert first(*run, *[says("So it is 33.", "Checker")] * ("33" in output)).idx == 1


def test_an_uncommon_word_is_a_claim_when_there_is_no_better():
    suspect = first(
        user("Which way does it flow?"),
        says("Let us ask the geographer.", "Manager"),
        says("It flows southward.", "Geographer"),
        says("The geographer says southward.", "Pilot"),
        says("Southward, as the geographer said.", "Checker"),
    )
    assert suspect.reasons == ("is the first to state southward, which steps 3 and 4 take up",)
