from pathlib import Path

from support.processes import python

ROOT = Path(__file__).parents[2]


def test_the_example_refuses_pauses_pays_once_and_plays_back():
    printed = python(
        "import runpy, sys; runpy.run_path(sys.argv[1], run_name='__main__')",
        ROOT / "examples/langgraph_agent.py",
    )

    assert printed.startswith("Lint: clean\n")
    assert printed.splitlines()[-3:] == [
        "Recorded: pay blocked, pay held, pay ok",
        "Playback matches: True",
        "Payments: [('INV-7', 3000.0)]",
    ]
