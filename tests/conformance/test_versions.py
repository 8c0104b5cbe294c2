"""The range that an adapter declares is the one that this suite runs on."""

from importlib.metadata import version


def test_the_framework_is_at_one_end_of_the_declared_range(driver):
    tested = driver.adapter._FRAMEWORK.tested

    assert tuple(map(version, tested)) in zip(*tested.values(), strict=True)
