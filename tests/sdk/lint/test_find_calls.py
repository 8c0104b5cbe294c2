import functools
from types import SimpleNamespace

import pytest

from auditcore.adapter import find_calls


class Tool:
    def __init__(self, name):
        self.name = name

    def invoke(self, *arguments):
        raise AssertionError("nothing may run")

    __call__ = invoke


quote, pay = Tool("quote"), Tool("pay")
kit = SimpleNamespace(pay=pay)


def names(function):
    return find_calls(function, lambda value: value.name if isinstance(value, Tool) else None)


def nested(state):
    return pay.invoke(quote(state))


def helped(state):
    helped(quote())
    return [kit.pay(item) for item in state]


async def through_a_helper(state):
    return nested(state)


def passed(executor):
    executor.submit(quote)
    functools.partial(pay, 1)


def given(first, state, second=pay):
    return second(first())


def closed(tool):
    return lambda state: pay(tool())


@functools.cache
def decorated():
    quote()
    pay()


class Node:
    def __init__(self):
        self.tool = quote

    @property
    def trap(self):
        raise AssertionError("nothing may run")

    def __call__(self, state):
        self.tool.invoke(self.trap.invoke())
        self.finish()

    def finish(self):
        pay()


@pytest.mark.parametrize(
    "function",
    [
        nested,
        helped,
        through_a_helper,
        passed,
        functools.partial(given, quote),
        closed(quote),
        decorated,
        Node(),
    ],
)
def test_calls_come_in_the_order_in_which_they_happen(function):
    assert names(function) == ["quote", "pay"]


def test_lambdas_on_one_line_are_told_apart():
    first, second = (lambda: quote()), (lambda: pay())
    assert (names(first), names(second)) == (["quote"], ["pay"])


def test_a_local_name_hides_a_global_one():
    assert names(lambda pay: pay()) == []


def test_without_source_it_is_unknown():
    assert names(eval("lambda: pay()")) is None
    assert names(len) is None
