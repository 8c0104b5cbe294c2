"""JUnit XML, as CI servers read it."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from auditcore._report.text import printable


class Case(NamedTuple):
    name: str
    failures: Sequence[str] = ()
    output: Sequence[str] = ()
    skipped: str | None = None


def junit(name: str, cases: Iterable[Case], properties: Iterable[tuple[str, str]] | None = None) -> str:
    root = Element("testsuites")
    suite = SubElement(root, "testsuite", name=_text(name))
    if properties is not None:
        listed = SubElement(suite, "properties")
        for key, value in properties:
            SubElement(listed, "property", name=_text(key), value=_text(value))
    for case in cases:
        element = SubElement(suite, "testcase", classname=_text(name), name=_text(case.name))
        if failures := list(map(_text, case.failures)):
            SubElement(element, "failure", message=failures[0]).text = "\n".join(failures)
        if case.skipped:
            SubElement(element, "skipped", message=_text(case.skipped))
        if case.output:
            SubElement(element, "system-out").text = "\n".join(map(_text, case.output))
    for count, path in (("tests", "testcase"), ("failures", "*/failure"), ("skipped", "*/skipped")):
        suite.set(count, str(len(suite.findall(path))))
    suite.set("errors", "0")
    indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{tostring(root, encoding="unicode")}\n'


def _text(text: str) -> str:
    """XML has no way to write U+FFFE and U+FFFF."""
    return printable(text).replace("\ufffe", r"\ufffe").replace("\uffff", r"\uffff")
