import inspect
from typing import Annotated, Literal

import pytest

import auditcore
from auditcore import adapter


def pay(invoice: str, amount: float = 1.0) -> str:
    """Pay an invoice."""


def test_the_signature_and_docstring_are_kept():
    guarded = auditcore.writes("invoice:{invoice}", key="{invoice}", review=True)(pay)
    assert (inspect.signature(guarded), guarded.__doc__) == (inspect.signature(pay), pay.__doc__)
    declared = adapter.declaration(guarded)
    assert (declared.name, declared.key, declared.review, declared.file) == (
        "pay",
        "{invoice}",
        "always",
        __file__,
    )
    assert adapter.declaration(pay) is None


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"key": "{invoce}"}, "did you mean 'invoice'"),
        ({"key": "{}"}, "no name"),
        ({"key": "{invoice"}, "template"),
        ({"cost": "amont"}, "did you mean 'amount'"),
        ({"relies_on": ["budget"]}, "maps a name"),
        ({"policy": lambda state: True}, r"policy\(state, action\)"),
        ({"review": "yes"}, r"review\(action\)"),
        ({"checks": {"cap": pay}}, "decorated with `reads`"),
        ({"checks": {"cap": auditcore.reads("cap")(pay)}}, "need a policy"),
        ({"no_effect": "declined"}, "exception types"),
        ({"injected": "db"}, "not a parameter"),
    ],
)
def test_a_mistake_is_named_where_the_function_is_defined(options, message):
    with pytest.raises(auditcore.InputError, match=message):
        auditcore.writes("x", **options)(pay)


def test_a_decorator_without_its_resource_or_on_a_generator_is_refused():
    with pytest.raises(auditcore.InputError, match="template"):
        auditcore.reads(pay)
    with pytest.raises(auditcore.InputError, match="generator"):
        auditcore.writes("x")(lambda: (yield))


def test_data_that_only_looks_injected_is_still_an_argument():
    class Runtime(str):
        pass

    @auditcore.writes("x")
    def deploy(
        config: dict, kind: Literal["Runtime"], note: Annotated[str, "the Runtime"], on: list[Runtime]
    ):
        pass

    deploy({"a": 1}, "Runtime", "n", [Runtime("python")])
    assert list(auditcore.runs()[0].steps[0].args) == ["config", "kind", "note", "on"]


def test_every_kind_of_parameter_is_read_again_as_it_was_given():
    calls = []

    @auditcore.reads("{a}")
    def read(a, /, b=2, *more, runtime=None, c, **rest):
        calls.append((a, b, more, c, rest))

    with auditcore.capture("test"):
        read(1, 5, 6, c=3, d=4)
        auditcore.writes("x", relies_on={"r": "1"})(lambda: None)()
    assert calls == [(1, 5, (6,), 3, {"d": 4})] * 2
