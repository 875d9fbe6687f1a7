"""The gate's result as JUnit XML: a suite for each variant, and a test case for each check."""

from __future__ import annotations

from xml.etree import ElementTree

from .images import printable
from .result import Check, GateResult
from .summary import describe_device, describe_flips, describe_runtime

_TAGS = {"failed": "failure", "skipped": "skipped"}


def junit_xml(result: GateResult) -> bytes:
    """Return the report in UTF-8."""
    root = ElementTree.Element("testsuites", _counts([check for _, check in result.all_checks()]), name="cckd check")
    for variant in result.variants:
        _add_suite(root, variant.name, variant.checks, [*describe_runtime(variant), *describe_flips(variant)])
    _add_suite(root, "bundle", result.checks, [describe_device(result), *result.notes])
    return ElementTree.tostring(root, encoding="utf-8", xml_declaration=True) + b"\n"


def _add_suite(root: ElementTree.Element, name: str, checks: list[Check], output: list[str]) -> None:
    name = printable(name)
    suite = ElementTree.SubElement(root, "testsuite", _counts(checks), name=name)
    for check in checks:
        case = ElementTree.SubElement(suite, "testcase", classname=name, name=check.name)
        message = printable(check.message)
        if check.status in _TAGS:
            ElementTree.SubElement(case, _TAGS[check.status], message=message).text = message
        else:
            ElementTree.SubElement(case, "system-out").text = message
    ElementTree.SubElement(suite, "system-out").text = "\n".join(map(printable, output))


def _counts(checks: list[Check]) -> dict[str, str]:
    statuses = [check.status for check in checks]
    return {
        "tests": str(len(statuses)),
        "failures": str(statuses.count("failed")),
        "errors": "0",
        "skipped": str(statuses.count("skipped")),
    }
