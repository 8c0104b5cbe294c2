import pytest

from auditcore._log.events import Draft, Kind
from auditcore._log.index import term
from auditcore._log.log import Fence, Overtaken, Wanted, new_id
from auditcore._log.opening import current_log

KEY, UNUSED = term("key", "k"), term("key", "unused")


def undo(action="a", run=None):
    return Draft(Kind.UNDO_STARTED, run or new_id(), {}, action=action, keys=["k"], resource="budget")


def test_a_survey_answers_several_questions(store):
    log = current_log()
    first, second, third = (log.append([undo(action)])[0].seq for action in "abc")
    wanted = [Wanted(KEY), Wanted(KEY, 1), Wanted(KEY, 1, second), Wanted(KEY, 0), Wanted(UNUSED)]
    survey = log.survey(wanted, ["budget", "other"])
    found = [[event.seq for event in survey.events[asked]] for asked in wanted]
    assert found == [[third, second, first], [third], [second], [], []]
    assert survey.newest == {KEY: third, UNUSED: 0}
    assert {tag: sorted(ids) for tag, ids in survey.unsettled.items()} == {"budget": list("abc"), "other": []}


def test_a_fence_holds_until_one_of_its_terms_moves(store):
    log = current_log()
    many = [Wanted(term("key", str(number))) for number in range(1200)]
    fence = Fence(log.survey([*many, Wanted(KEY)]).newest)
    log.append([undo()], fence=fence)
    with pytest.raises(Overtaken):
        log.append([undo()], fence=fence)
    assert len(log.find(KEY)) == 1
