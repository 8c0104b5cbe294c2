import gc
import weakref
from contextlib import suppress

import pytest
from crewai.events import crewai_event_bus
from crewai.flow.flow import Flow, start

from auditcore_crewai import instrument
from support.crews import agent, crew_of, task
from support.scripts import ModelDown, Script, fails


class Upload:
    pass


def failing_flow(upload):
    class Fail(Flow):
        @start()
        def fail(self):
            self.state["upload"] = self.given.pop()
            raise ModelDown

    Fail.given = [upload]
    instrument(Fail()).kickoff()


def failing_crew(upload):
    def fail():
        raise ModelDown(upload)

    turn = fails()
    turn.before = fail
    instrument(crew_of(task(agent(Script(turn), max_retry_limit=0)))).kickoff()


@pytest.mark.parametrize("run", [failing_flow, failing_crew])
def test_failed_runs_free_their_state(run):
    alive = weakref.WeakSet()
    for _ in range(6):
        alive.add(upload := Upload())
        with suppress(ModelDown):
            run(upload)
    del upload
    crewai_event_bus.flush()
    gc.collect()

    assert len(alive) <= 1
