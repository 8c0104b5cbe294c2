"""Real Python processes, in the test's own folder and environment."""

import subprocess
import sys
from textwrap import dedent


def start(code, *arguments, **options):
    command = [sys.executable, "-c", dedent(code), *map(str, arguments)]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    return subprocess.Popen(command, text=True, **pipes, **options)


def output_of(process):
    out, err = process.communicate(timeout=240)
    assert process.returncode == 0, err
    return out.strip()


def python(code, *arguments, **options):
    return output_of(start(code, *arguments, **options))


def together(count, prepare, code):
    """Start `count` processes, wait until each has run `prepare`, and let them all run `code` at once."""
    program = f"import sys\n{dedent(prepare)}\nprint('ready', flush=True)\ninput()\n{dedent(code)}"
    processes = [start(program, number) for number in range(count)]
    for process in processes:
        assert process.stdout.readline() == "ready\n", process.stderr.read()
    for process in processes:
        process.stdin.write("\n")
        process.stdin.flush()
    return [output_of(process) for process in processes]
