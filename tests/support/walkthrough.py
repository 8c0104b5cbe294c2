"""Follows a page as a reader would, in the current folder.

A block with a `title` is saved under that name. In a `console` block, each `$` line is run, and the lines
below it must be in its output, in order, where `…` stands for anything.
It must exit 0, or as `# exits N` says.
"""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

_BLOCK = re.compile(r'^```(\w+)(?: title="(.+?)")?\n(.*?)^```', re.MULTILINE | re.DOTALL)


def follow(text):
    script, commands = ["exec 2>&1"], []
    for language, title, body in _BLOCK.findall(text):
        if title:
            script.append(f"printf %s {shlex.quote(body)} > {shlex.quote(title)}")
        elif language == "console":
            for given in re.split(r"^\$ ", body, flags=re.MULTILINE)[1:]:
                commands.append(given.splitlines())
                script += [commands[-1][0], "printf '\\0%s\\0' $?"]
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    done = subprocess.run(
        ["bash", "-c", "\n".join(script)], capture_output=True, text=True, env={**os.environ, "PATH": path}
    )
    parts = done.stdout.split("\0")
    assert commands
    for (command, *shown), printed, code in zip(commands, parts[:-1:2], parts[1::2], strict=True):
        assert code == (re.findall(r"# exits (\d+)", command) or ["0"])[0], f"$ {command}\n{printed}"
        _require(shown, printed, command)


def _require(shown, printed, command):
    lines = iter(" ".join(line.split()) for line in printed.splitlines())
    for wanted in filter(lambda line: line.strip("… "), shown):
        pattern = ".*".join(map(re.escape, " ".join(wanted.split()).split("…")))
        assert any(re.fullmatch(pattern, line) for line in lines), f"no {wanted!r} in\n$ {command}\n{printed}"
