"""The decision as JUnit XML: one test for each check."""

import re
from collections import Counter
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from antumbra.gate.decision import Decision
from antumbra.values import shorten

_ELEMENTS = {"failed": "failure", "undecided": "error", "skipped": "skipped"}
# XML 1.0 cannot hold these, not even escaped.
_FORBIDDEN = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def render_junit(decision: Decision, *, baseline: str, candidate: str) -> str:
    """It shows a failure or an error exactly when the exit code is not 0. Save it as UTF-8."""
    counts = Counter(check.status for check in decision.checks)
    totals = {
        "tests": str(len(decision.checks)),
        "failures": str(counts["failed"]),
        "errors": str(counts["undecided"]),
        "skipped": str(counts["skipped"]),
    }
    root = Element("testsuites", totals, name="antumbra gate")
    suite = SubElement(root, "testsuite", totals, name=_text(f"{candidate} against {baseline}"))
    for check in decision.checks:
        test = SubElement(suite, "testcase", classname=f"antumbra.{check.group}", name=_text(check.name))
        message = _text(check.message)
        if check.status == "passed":
            SubElement(test, "system-out").text = message
        else:
            SubElement(test, _ELEMENTS[check.status], message=shorten(message, 300)).text = message
    indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, encoding="unicode")}\n'


def _text(text: str) -> str:
    return _FORBIDDEN.sub("\ufffd", text)
