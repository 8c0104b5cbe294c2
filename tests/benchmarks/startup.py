"""Start-up, as whole processes."""

import subprocess
import sys
from functools import partial

from measuring import interleaved, row

PROGRAMS = [
    "import pydantic\nclass Model(pydantic.BaseModel): x: int",
    "import auditcore",
    "from auditcore import capture, reads, writes",
    "from auditcore._cli.app import main; main(['--help'])",
]
run = partial(subprocess.run, check=True, stdout=subprocess.DEVNULL)
floor, bare, gate, usage = interleaved(
    9, 1, *(partial(run, [sys.executable, "-c", code]) for code in PROGRAMS)
)
row("import auditcore", bare, "pydantic and one model", floor, 2)
row("The same with the gate loaded", gate, "that", floor, 2)
row("auditcore --help", usage, "that", floor, 3)
