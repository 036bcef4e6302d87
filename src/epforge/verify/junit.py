"""Smoke results as JUnit XML, which CI systems show."""

from collections.abc import Mapping
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from epforge.base.text import printable
from epforge.verify.result import SmokeResult


def render_junit(results: Mapping[str, SmokeResult]) -> str:
    """A suite for each provider, and a case for each model."""
    root = Element("testsuites", name="epforge smoke")
    for provider, result in results.items():
        suite = SubElement(root, "testsuite", name=provider)
        properties = SubElement(suite, "properties")
        for name in ("ran_on", "device", "ort_version"):
            SubElement(properties, "property", name=name, value=printable(getattr(result, name)))
        cases = [(m.name, "" if m.passed else "failure", m.message) for m in result.models]
        # A crash after the last model, or before the first, belongs to none of them.
        if result.status != "passed" and all(model.passed for model in result.models):
            cases.append(
                ("smoke", "error" if result.status == "failed" else "skipped", result.message)
            )
        for name, outcome, message in cases:
            # Many viewers show no properties, and a result must say that it is emulated.
            classname = provider + (".emulated" if result.ran_on == "emulated" else "")
            case = SubElement(suite, "testcase", classname=classname, name=printable(name))
            if outcome:
                lines = [printable(line) for line in message.split("\n")]
                SubElement(case, outcome, message=" ".join(lines)).text = "\n".join(lines)
    for group in (root, *root):
        counted = {
            "tests": "testcase",
            "failures": "failure",
            "errors": "error",
            "skipped": "skipped",
        }
        for attribute, tag in counted.items():
            group.set(attribute, str(len(list(group.iter(tag)))))
    indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{tostring(root, encoding="unicode")}\n'
