import re

from auditcore._cli import app


def test_help_puts_every_command_under_a_task(cli):
    shown = cli("--help").out
    assert "Other:" not in shown
    assert re.search(r"^Test a change:\n  suite .*\n  run .*\n  diff ", shown, re.MULTILINE)


def test_a_command_whose_package_is_missing_says_how_to_install_it(cli, monkeypatch):
    real = app.entry_points
    monkeypatch.setattr(app, "entry_points", lambda group: real(group="nothing"))
    for words, package in [("serve --port 80", "auditcore-console"), ("mcp proxy -- cat", "auditcore-mcp")]:
        result = cli(*words.split())
        assert (result.code, f"pip install {package}" in result.err) == (2, True)
