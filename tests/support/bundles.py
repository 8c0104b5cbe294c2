"""Opening and changing evidence bundles, and the verifier that docs/format.md prints."""

import ast
import csv
import io
import json
import re
import sys
import zipfile
from pathlib import Path

ROLES = ["record", "approve", "erase"]


def files_of(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def repack(path, files, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(path, "w", compression) as archive:
        for name, data in files.items():
            archive.writestr(name, data)


def lines_of(path):
    return [json.loads(line) for line in files_of(path)["events.jsonl"].splitlines()]


def envelope(line):
    return json.loads(line["envelope"])


def rows_of(path):
    return list(csv.DictReader(io.StringIO(files_of(path)["actions.csv"].decode("utf-8-sig"))))


def documented_verifier():
    page = (Path(__file__).parents[2] / "docs" / "format.md").read_text("utf-8")
    source = re.search(r"```python\n(.*?)```", page, re.DOTALL)[1]
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import | ast.ImportFrom):
            module = getattr(node, "module", node.names[0].name).partition(".")[0]
            assert module in {"cryptography", *sys.stdlib_module_names}
    exec(source, names := {})
    return names["verify_bundle"]
