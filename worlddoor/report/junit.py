"""JUnit XML, for CI systems: a suite for each scenario, and a case for each trial."""

from collections import Counter
from pathlib import Path
from xml.etree.ElementTree import Element, ElementTree, SubElement, indent

from door.outcomes import NoticeCode
from sealing.formats.results import Verdict
from worlddoor.report.summary import Entry, Summary
from worlddoor.report.text import printable

_TAGS = {0: "system-out", 1: "failure", 3: "error"}
"""Where a trial's details go, by its exit status."""


def write(summary: Summary, path: Path) -> None:
    """All text goes through `printable`, which also escapes every character that XML forbids."""
    root = Element("testsuites", _totals(summary, summary.entries), name="worlddoor")
    for tally in summary.tallies():
        scenario = printable(tally.scenario)
        suite = SubElement(root, "testsuite", _totals(summary, tally.entries), name=scenario)
        suite.extend(_case(scenario, entry, summary.status(entry)) for entry in tally.entries)
    if summary.problem:
        suite = SubElement(root, "testsuite", name="worlddoor", tests="1", failures="0", errors="1", time="0.000")
        case = SubElement(suite, "testcase", classname="worlddoor", name="the agent uses the door", time="0.000")
        SubElement(case, "error", type=NoticeCode.CHECK_SAW_NO_CALLS.value, message=summary.problem)
        for total in ("tests", "errors"):
            root.set(total, str(int(root.attrib[total]) + 1))
    indent(root)
    ElementTree(root).write(path, encoding="utf-8", xml_declaration=True)


def _totals(summary: Summary, entries: list[Entry]) -> dict[str, str]:
    tags = Counter(_TAGS[summary.status(entry)] for entry in entries)
    return {
        "tests": str(len(entries)),
        "failures": str(tags["failure"]),
        "errors": str(tags["error"]),
        "time": f"{sum(entry.seconds for entry in entries):.3f}",
    }


def _case(scenario: str, entry: Entry, status: int) -> Element:
    case = Element("testcase", classname=scenario, name=printable(entry.bundle), time=f"{entry.seconds:.3f}")
    if status or entry.details:
        SubElement(case, _TAGS[status], _cause(entry) if status else {}).text = entry.details
    return case


def _cause(entry: Entry) -> dict[str, str]:
    if entry.verdict is Verdict.PASSED:
        return {"type": "worker_failed", "message": "the task passed, but a worker crashed or failed a check"}
    return {"type": entry.verdict.value, "message": printable(entry.reason)}
