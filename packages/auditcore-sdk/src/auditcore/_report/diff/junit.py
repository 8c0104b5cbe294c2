"""A diff as JUnit XML: one test case for each task."""

from xml.etree.ElementTree import Element, SubElement, indent, tostring

from auditcore._regress.choices import FailOn
from auditcore._regress.diff.findings import Diff
from auditcore._report.diff.words import label, not_compared, rows
from auditcore._report.text import printable


def diff_junit(diff: Diff, fail_on: FailOn) -> str:
    name = _text(diff.suite or "auditcore diff")
    root = Element("testsuites")
    suite = SubElement(root, "testsuite", name=name)
    properties = SubElement(suite, "properties")
    for metric, before, after, moved in rows(diff.scoreboard):
        SubElement(properties, "property", name=_text(metric), value=f"{before} → {after}: {moved}")
    for note in filter(None, (*diff.warnings, not_compared(diff))):
        SubElement(properties, "property", name="Note", value=_text(note))
    found: dict[str, list[tuple[bool, str]]] = {}
    for finding in (*diff.findings, *diff.unconfirmed):
        for change in finding.changes:
            text = f"{label(finding)}: {change.text}"
            found.setdefault(change.task, []).append((finding.fails(fail_on), _text(text)))
    for task in diff.tasks:
        _case(suite, task.task, found.get(task.task, []))
    for tasks, side in ((diff.tasks_added, "the current run"), (diff.tasks_removed, "the baseline")):
        for lone in tasks:
            _case(suite, lone, found.get(lone, []), f"only in {side}")
    for count, path in (("tests", "testcase"), ("failures", "*/failure"), ("skipped", "*/skipped")):
        suite.set(count, str(len(suite.findall(path))))
    suite.set("errors", "0")
    indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{tostring(root, encoding="unicode")}\n'


def _case(suite: Element, task: str, lines: list[tuple[bool, str]], skipped: str | None = None) -> None:
    case = SubElement(suite, "testcase", classname=suite.attrib["name"], name=_text(task))
    if failing := [line for fails, line in lines if fails]:
        SubElement(case, "failure", message=failing[0]).text = "\n".join(failing)
    elif skipped:
        SubElement(case, "skipped", message=skipped)
    if others := [line for fails, line in lines if not fails]:
        SubElement(case, "system-out").text = "\n".join(others)


def _text(text: str) -> str:
    """XML has no way to write U+FFFE and U+FFFF."""
    return printable(text).replace("\ufffe", r"\ufffe").replace("\uffff", r"\uffff")
