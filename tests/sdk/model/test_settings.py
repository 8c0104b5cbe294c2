from pathlib import Path

import pytest

import auditcore
from auditcore._model.settings import settings
from support.processes import python


def test_configure_wins_over_the_environment_which_wins_over_pyproject(monkeypatch, tmp_path):
    Path("pyproject.toml").write_bytes(
        b'\xef\xbb\xbf[tool.auditcore]\r\nstore = "a.db"\r\nlock-timeout = 3\r\n'
    )
    Path("inner").mkdir()
    monkeypatch.chdir("inner")
    assert (settings().store, settings().lock_timeout) == (str(tmp_path / "a.db"), 3)
    monkeypatch.setenv("AUDITCORE_STORE", "b.db")
    assert settings().store == str(tmp_path / "inner/b.db")
    auditcore.configure(store="c.db")
    assert settings().store == str(tmp_path / "inner/c.db")
    auditcore.configure(store=None)
    assert settings().store == str(tmp_path / "inner/b.db")


def test_a_change_of_folder_does_not_move_the_store(monkeypatch, tmp_path):
    before = settings().store
    monkeypatch.chdir(tmp_path.parent)
    auditcore.configure(lock_timeout=5)
    assert settings().store == before


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"stroe": "x.db"}, "did you mean 'store'"),
        ({"lock_timeout": -1}, "above zero"),
        ({"shadow": "maybe"}, "true or false"),
        ({"store": "mysql://x"}, "postgresql://"),
    ],
)
def test_a_bad_setting_is_named(options, message):
    with pytest.raises(auditcore.InputError, match=message):
        auditcore.configure(**options)


def test_recording_and_gating_load_no_heavy_library():
    loaded = python("""
        import sys, auditcore
        auditcore.writes("x")(lambda: None)()
        auditcore.audit, auditcore.replay
        print([name for name in ("networkx", "numpy", "rich", "jinja2") if name in sys.modules])
    """)
    assert loaded == "[]"
