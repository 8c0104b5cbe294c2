import runpy

from support.pages import ROOT, run_code_blocks


def test_the_readme_runs():
    finished = run_code_blocks(ROOT / "packages" / "auditcore-crewai" / "README.md")

    assert finished.returncode == 0, finished.stderr


def test_the_example_pays_once_and_is_then_stopped(capsys):
    runpy.run_path(str(ROOT / "examples" / "crewai_crew.py"), run_name="__main__")

    printed = capsys.readouterr().out
    assert "Lint: clean" in printed
    assert "get_budget ok, pay ok, get_budget ok, pay duplicate" in printed
    assert "was 800.0 when it was read, and is now 100.0" in printed
    assert printed.endswith("Playback of that run matches: True\nPayments made: 1\n")
