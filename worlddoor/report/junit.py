"""JUnit XML, for CI systems: a suite for each scenario, with a case for each trial, or one for a gated pass rate.

A case's name depends only on its scenario and its number, so that CI can follow it from run to run.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import count, islice
from pathlib import Path
from xml.etree.ElementTree import Element, ElementTree, SubElement, indent

from door.outcomes import NoticeCode
from worlddoor.exit_status import Exit
from worlddoor.report.rates import percent
from worlddoor.report.summary import Entry, Problem, ScenarioTrials, Summary
from worlddoor.report.text import printable

MAX_NOT_BEGUN = 1000
"""The most cases for one scenario's trials that never began."""

_TAGS = {Exit.FINE: "system-out", Exit.FAILED: "failure", Exit.NO_VERDICT: "error"}


@dataclass(frozen=True, slots=True)
class _Case:
    name: str
    status: Exit
    kind: str
    message: str
    details: str = ""
    seconds: float = 0


def write(summary: Summary, path: Path) -> None:
    """All text goes through `printable`, which also escapes every character that XML forbids."""
    cases_of = _trials if summary.gate.min_pass_rate is None else _rate
    suites = [(printable(tally.scenario), list(cases_of(tally))) for tally in summary.tallies()]
    if problems := summary.problems:
        suites.append(("worlddoor", list(_problems(problems))))
    root = Element("testsuites", _totals([case for _, cases in suites for case in cases]), name="worlddoor")
    for name, cases in suites:
        SubElement(root, "testsuite", _totals(cases), name=name).extend(_element(name, case) for case in cases)
    indent(root)
    ElementTree(root).write(path, encoding="utf-8", xml_declaration=True)


def _trials(tally: ScenarioTrials) -> Iterator[_Case]:
    for entry in tally.entries:
        details = "\n".join([*_details(entry), *([f"bundle: {printable(entry.bundle)}"] if entry.status else [])])
        yield _Case(f"{tally.scenario}-{entry.number:03}", entry.status, *entry.cause, details, entry.seconds)
    begun = {entry.number for entry in tally.entries}
    for number in islice((n for n in count(1) if n not in begun), min(tally.unplayed, MAX_NOT_BEGUN)):
        yield _Case(f"{tally.scenario}-{number:03}", Exit.NO_VERDICT, "not_begun", "the trial was not begun")


def _rate(tally: ScenarioTrials) -> Iterable[_Case]:
    lines = [printable(reason := tally.reason or "")]
    if interval := tally.rate.interval():
        lines.append(f"95% interval of the pass rate: {' to '.join(map(percent, interval))}")
    if tally.unplayed:
        lines.append(f"not begun: {tally.unplayed:,}")
    for entry in tally.entries:
        if entry.status or entry.earlier:
            lines += ["", printable(": ".join([entry.bundle, *entry.cause])), *_details(entry)]
    kind, seconds = "failed" if tally.status is Exit.FAILED else "no_verdict", sum(e.seconds for e in tally.entries)
    return [_Case(tally.scenario, tally.status, kind, reason, "\n".join(lines), seconds)]


def _problems(problems: Iterable[Problem]) -> Iterator[_Case]:
    """CI keeps only one of the cases that share a name, so each name has one."""
    named = defaultdict[str, list[Problem]](list)
    for problem in problems:
        is_unused = problem.kind == NoticeCode.CHECK_SAW_NO_CALLS
        named["the agent uses the door" if is_unused else "the run is complete"].append(problem)
    for name, (first, *others) in named.items():
        details = "\n".join(printable(other.message) for other in others)
        yield _Case(name, Exit.NO_VERDICT, str(first.kind), first.message, details)


def _details(entry: Entry) -> Iterator[str]:
    yield from filter(None, [entry.details])
    yield from (printable(f"earlier attempt: {attempt.bundle}: {attempt.reason}") for attempt in entry.earlier)


def _totals(cases: list[_Case]) -> dict[str, str]:
    return {
        "tests": str(len(cases)),
        "failures": str(sum(case.status is Exit.FAILED for case in cases)),
        "errors": str(sum(case.status is Exit.NO_VERDICT for case in cases)),
        "time": f"{sum(case.seconds for case in cases):.3f}",
    }


def _element(suite: str, case: _Case) -> Element:
    element = Element("testcase", classname=suite, name=printable(case.name), time=f"{case.seconds:.3f}")
    if case.status or case.details:
        cause = {"type": case.kind, "message": printable(case.message)} if case.status else {}
        SubElement(element, _TAGS[case.status], cause).text = case.details
    return element
