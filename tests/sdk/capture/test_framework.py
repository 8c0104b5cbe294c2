"""What an adapter's user is told about the release of the framework that they have."""

import sys
from importlib import import_module

import pytest

from auditcore import AuditError, AuditWarning
from auditcore.adapter import Framework

FRAMEWORK = Framework("auditcore-loom", {"loom": ("1.2.0", "1.10.0")})
COMMAND = 'pip install "loom>=1.2.0,<=1.10.0"'
SOURCE = """
class OnInstances:
    def __get__(self, instance, owner):
        raise AttributeError

class Agent:
    _body = OnInstances()

    def _call(self, tool, arguments, retries=0): ...
"""


@pytest.fixture
def install(tmp_path, monkeypatch):
    def install(version):
        (tmp_path / "loom.py").write_text(SOURCE)
        if version:
            (folder := tmp_path / f"loom-{version}.dist-info").mkdir()
            (folder / "METADATA").write_text(f"Name: loom\nVersion: {version}\n")
        monkeypatch.syspath_prepend(tmp_path)

    yield install
    sys.modules.pop("loom", None)


@pytest.mark.parametrize("version", ["1.2", "1.9.3", "1.10.0", "1.10.0+patched", None])
def test_a_release_in_the_range_or_bundled_without_metadata_is_taken_in_silence(install, recwarn, version):
    install(version)

    with FRAMEWORK.importing():
        import_module("loom")
    FRAMEWORK.require(["loom:Agent._body", "loom:Agent._call(tool arguments)", "loom:Agent._call()"])

    assert not recwarn.list


@pytest.mark.parametrize("version", ["1.1.12", "1.2.0rc1"])
def test_an_older_release_is_refused_before_it_is_imported(install, version):
    install(version)

    with pytest.raises(AuditError) as refused, FRAMEWORK.importing():
        import_module("loom")

    assert str(refused.value) == (
        "auditcore-loom cannot run: the installed release is too old. "
        f"You have loom {version}; it supports loom 1.2.0 to 1.10.0. Run: {COMMAND}"
    )
    assert "loom" not in sys.modules


def test_a_newer_release_works_after_one_warning(install):
    install("2.0.0")

    with pytest.warns(AuditWarning, match="You have loom 2.0.0; it supports loom 1.2.0 to 1.10.0") as warned:
        with FRAMEWORK.importing():
            import_module("loom")
        FRAMEWORK.require(["loom:Agent"])

    assert len(warned) == 1


def test_a_program_that_imports_an_adapter_only_if_it_can_still_catches_the_error():
    with pytest.raises(ModuleNotFoundError, match="You have no loom") as refused, FRAMEWORK.importing():
        import_module("loom")

    assert isinstance(refused.value, AuditError)
    assert str(refused.value).endswith(COMMAND)


def test_an_import_that_a_newer_release_breaks_is_named(install):
    install("1.11.0")
    message = r"cannot import name 'Crew'.*You have loom 1\.11\.0.*Upgrade auditcore-loom, or run"

    with pytest.raises(AuditError, match=message), FRAMEWORK.importing():
        from loom import Crew  # noqa: F401


def test_all_that_has_moved_is_named_at_once(install):
    install("1.10.0")
    moved = ["loom.gone:run", "loom:Agent._gone", "loom:Agent._call(arguments)", "loom:Agent._body(tool)"]

    with pytest.raises(AuditError) as refused:
        FRAMEWORK.require(["loom:Agent", *moved], missing=["a key"])

    assert f"it needs {', '.join(moved)}, a key, which" in str(refused.value)
