"""Finding runs."""

from typing import Annotated

from pydantic import BaseModel, Field

from auditcore import InputError, Trace
from auditcore.adapter import Page, RunSummary
from auditcore_console._jobs.desk import Desk, finding

_Text = Annotated[str, Field(max_length=500, pattern=r"^[^\x00]*$")]


class Search(BaseModel):
    """A run must meet every condition. One that is empty is not a condition."""

    customer: _Text = Field("", description="The run's label `subject`.")
    tool: _Text = ""
    rule: _Text = Field("", description="A rule that a call did not pass.")
    outcome: _Text = Field("", description="Of a guarded call: ran, refused, held, deduplicated or shadow.")
    status: _Text = Field("", description="ok, error, paused, incomplete, or a step's, such as in_doubt.")
    label: list[_Text] = Field([], description="NAME=VALUE. It may be repeated.")
    conversation: _Text = ""
    since: _Text = Field("", description="An age such as 7d, a date, or an ISO 8601 time.")
    until: _Text = ""
    after: _Text = Field("", description="The `next` of the page before.")
    limit: int = 50


def search(desk: Desk, wanted: Search) -> Page[RunSummary]:
    labels = {}
    for text in filter(str.strip, wanted.label):
        name, paired, value = text.partition("=")
        if not paired:
            raise InputError(f"Write the label {text!r} as name=value, such as tenant=north.")
        labels[name.strip()] = value.strip()
    if customer := wanted.customer.strip():
        labels["subject"] = customer
    others = wanted.model_dump(exclude={"customer", "label", "limit"})
    given = {name: value.strip() for name, value in others.items() if value.strip()}
    return desk.reader.runs(labels=labels, limit=wanted.limit, **given)


def find(desk: Desk, run_id: str) -> Trace:
    with finding("run"):
        return desk.reader.run(run_id)
