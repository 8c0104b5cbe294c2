"""Each limit at its default, in a process whose memory and processor time are capped."""

from pathlib import Path

import pytest

from support.processes import python, start

CAPPED = """
import os, resource
os.environ["OPENBLAS_NUM_THREADS"] = "1"
resource.setrlimit(resource.RLIMIT_AS, (2**31, 2**31))
resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
"""
ALIASES = "x-0: &a0 [lol, lol, lol, lol]\n" + "".join(
    f"x-{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 15)
)


def huge(path):
    with path.open("wb") as file:
        file.write(b'[{"role": "user"')
        file.truncate(2**30 + 1)


def deep(path):
    path.write_text('{"tasks": ' + "[" * 100_000 + "]" * 100_000 + "}")


def aliased(path):
    path.write_text(ALIASES + "tasks: *a14\n")


def long(path):
    path.write_text("[" + ",".join(['{"role":"user","content":"a"}'] * 1_000_001) + "]")


@pytest.mark.parametrize(
    ("command", "name", "make", "setting"),
    [
        *((command, "given.json", huge, "max_file_bytes") for command in ("show", "lint", "suite")),
        *((command, "given.json", deep, "max_depth") for command in ("show", "lint", "suite")),
        *((command, "given.yaml", aliased, "max_file_bytes") for command in ("lint", "suite")),
        ("suite", "given.yaml", deep, "max_depth"),
        ("show", "given.json", long, "max_steps"),
    ],
)
def test_a_file_past_a_limit_is_refused_by_its_name(command, name, make, setting):
    make(Path(name))
    process = start(CAPPED + "from auditcore._cli.app import main; main()", command, name)
    _, err = process.communicate()
    Path(name).unlink()
    assert (process.returncode, name in err, setting in err) == (2, True, True), err


def test_a_huge_or_deep_value_is_captured_as_lossy():
    printed = python(
        CAPPED
        + """
import auditcore
deep = []
for _ in range(100_000):
    deep = [deep]
with auditcore.capture("test") as run:
    for value in ("token=a " * 10_000_000, deep):
        assert auditcore.reads("x")(lambda: value)() is value
print(["lossy" in str(step.result) for step in run.trace.steps], run.trace.status)
"""
    )
    assert printed == "[True, True] ok"
