"""What a scripted model says, in no framework's terms."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import count

MODEL = "gpt-4o-mini"
_ids = count(1)


class ModelDown(Exception):
    """The provider failed."""


@dataclass
class Call:
    name: str
    args: dict
    id: str = field(default_factory=lambda: f"call_{next(_ids)}")


@dataclass
class Turn:
    """One answer: `calls`, or else the final `text`."""

    text: str = ""
    calls: tuple[Call, ...] = ()
    before: Callable[[], object] | None = None
    """Runs while the model is thinking: the world moves, or the provider fails."""
    tokens_in: int | None = 100
    """Includes the cached ones. None: the provider reports no usage."""
    tokens_out: int = 10
    tokens_cached: int = 0


def call(name, /, **args):
    return Call(name, args)


def asks(*calls, **options):
    return Turn(calls=calls, **options)


def says(text, **options):
    return Turn(text, **options)


def fails():
    def raise_it():
        raise ModelDown("the provider is down")

    return Turn(before=raise_it)


class Script:
    """Hands out turns in order. `Script(alpha=[...], beta=[...])` uses the list named in the prompt."""

    def __init__(self, *turns, **by_word):
        self._left = {word: list(listed) for word, listed in (by_word or {"": turns}).items()}
        self._mutex = threading.Lock()
        self.prompts = []
        """For each request, all the text that the model was shown."""

    def answer(self, prompt):
        with self._mutex:
            self.prompts.append(prompt)
            left = next(turns for word, turns in self._left.items() if word in prompt)
            assert left, f"the model was asked more often than the script allows: {prompt}"
            turn = left.pop(0)
        if turn.before:
            turn.before()
        return turn

    @property
    def finished(self):
        return not any(self._left.values())
