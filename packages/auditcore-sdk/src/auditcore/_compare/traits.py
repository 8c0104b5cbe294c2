"""What is asked of each run: the traits that it has or lacks, and its measures."""

import re
from collections.abc import Callable, Iterator
from typing import Literal, NamedTuple

from auditcore._model.display import display
from auditcore._model.trace import Step, Trace, agent_calls
from auditcore._model.words import predicate, word
from auditcore._rank.analysis import analyze

Kind = Literal["tool", "error", "finding", "rule", "label", "outcome", "cost", "tokens", "length", "time"]
_LONGEST_MESSAGE = 200
# Quoted text, addresses, paths, codes in capitals, and any word that holds a digit.
_PARTICULAR = re.compile(
    r"""(?<!\w)(?:'[^']*'|"[^"]*")(?!\w|:)|[#$]?[\w.+/-]*[\d@/](?:[\w.,+/@:-]*\w)?|\b[A-Z]{6}\b"""
)
_STOPPED = ("blocked", "held", "duplicate", "undone")


class Trait(NamedTuple):
    kind: Kind
    tool: str | None
    text: str


def _seconds(trace: Trace) -> float | None:
    return None if trace.started_at is None or trace.ended_at is None else trace.ended_at - trace.started_at


def _tokens(trace: Trace) -> int | None:
    usage = trace.usage
    if usage.input_tokens is None or usage.output_tokens is None:
        return None
    return usage.input_tokens + usage.output_tokens


MEASURES: dict[Trait, Callable[[Trace], float | None]] = {
    Trait("cost", None, "cost in dollars"): lambda trace: trace.usage.cost_usd,
    Trait("tokens", None, "tokens"): _tokens,
    Trait("time", None, "seconds"): _seconds,
    Trait("length", None, "steps"): lambda trace: len(trace.steps),
    Trait("length", None, "tool calls"): lambda trace: len(agent_calls(trace)),
}


def traits_of(trace: Trace, but_label: str | None) -> set[Trait]:
    traits = {trait for step in agent_calls(trace) for trait in _of_call(step)}
    traits.update(Trait("finding", f.tool, f.rule) for f in analyze(trace).findings)
    traits.update(
        Trait("label", None, f"{name}={value}") for name, value in trace.labels.items() if name != but_label
    )
    if trace.status != "ok":
        traits.add(Trait("outcome", None, f"has the status {trace.status}"))
    if trace.error:
        traits.add(Trait("error", None, wording(trace.error)))
    return traits


def broken_rule(tool: str | None, rule: str) -> Trait:
    return Trait("rule", tool, f'breaks "{rule}"')


def _of_call(step: Step) -> Iterator[Trait]:
    yield Trait("tool", step.name, f"calls {step.name}")
    broken = [said.rule for said in step.guard.rules if said.status == "failed"] if step.guard else []
    yield from (broken_rule(step.name, rule) for rule in broken)
    if step.guard and step.guard.decision != "allowed":
        tense = "would be" if step.guard.shadow else "is"
        yield Trait(
            "rule", step.name, f"{tense} {predicate(step.guard.decision)}: {wording(step.guard.reason)}"
        )
    elif step.status in _STOPPED:
        yield Trait("rule", step.name, f"is {predicate(step.status)}")
    if step.status in ("error", "in_doubt"):
        yield Trait("error", step.name, wording(step.error or step.result or word(step.status)))


def wording(message: object) -> str:
    """A message without its particulars, so that "no order 17" and "no order 52" are one."""
    lines = display(message).strip().splitlines() or [""]
    line = lines[-1] if lines[0].startswith("Traceback") else lines[0]
    return " ".join(_PARTICULAR.sub("…", line[:_LONGEST_MESSAGE]).split())
