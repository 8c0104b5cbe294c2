"""A diff as JUnit XML: one test case for each task."""

from xml.etree.ElementTree import Element, SubElement, indent, tostring

from auditcore._regress.choices import FailOn
from auditcore._regress.diff.findings import Diff
from auditcore._report.diff.terminal import label
from auditcore._report.text import printable


def diff_junit(diff: Diff, fail_on: FailOn) -> str:
    name = _text(diff.suite or "auditcore diff")
    root = Element("testsuites")
    suite = SubElement(root, "testsuite", name=name)
    for task in diff.tasks:
        case = SubElement(suite, "testcase", classname=name, name=_text(task.task))
        lines = [(f.fails(fail_on), _text(f"{label(f)}: {change.text}")) for f, change in task.findings]
        lines += [(False, _text(f"Unconfirmed: {change.text}")) for _, change in task.unconfirmed]
        if failing := [line for fails, line in lines if fails]:
            SubElement(case, "failure", message=failing[0]).text = "\n".join(failing)
        if others := [line for fails, line in lines if not fails]:
            SubElement(case, "system-out").text = "\n".join(others)
    for tasks, side in ((diff.tasks_added, "the current run"), (diff.tasks_removed, "the baseline")):
        for lone in tasks:
            case = SubElement(suite, "testcase", classname=name, name=_text(lone))
            SubElement(case, "skipped", message=f"only in {side}")
    for count, path in (("tests", "testcase"), ("failures", "*/failure"), ("skipped", "*/skipped")):
        suite.set(count, str(len(suite.findall(path))))
    suite.set("errors", "0")
    indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{tostring(root, encoding="unicode")}\n'


def _text(text: str) -> str:
    """XML has no way to write U+FFFE and U+FFFF."""
    return printable(text).replace("\ufffe", r"\ufffe").replace("\uffff", r"\uffff")
