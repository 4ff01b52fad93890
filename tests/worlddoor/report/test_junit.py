from xml.etree import ElementTree

import pytest

from worlddoor.report import junit
from worlddoor.report.summary import Problem


@pytest.fixture
def written(tmp_path, summarised):
    def write(*results, **gate):
        summary = summarised(*results, **gate)
        junit.write(summary, tmp_path / "junit.xml")
        return ElementTree.parse(tmp_path / "junit.xml").getroot()

    return write


def test_a_failed_trial_is_a_failure_and_one_with_no_trustworthy_verdict_an_error(written, graded):
    errors = ["inconclusive", "held", "cancelled", "infrastructure_failure"]

    root = written(*map(graded, ["passed", "failed", *errors]))

    causes = [[(cause.tag, cause.get("type")) for cause in case] for case in root.iter("testcase")]
    assert causes == [[], [("failure", "failed")], *([("error", verdict)] for verdict in errors)]
    assert root.attrib == {"name": "worlddoor", "tests": "6", "failures": "1", "errors": "4", "time": "12.000"}


def test_each_scenario_is_a_suite_with_its_own_totals(written, graded):
    root = written(graded("failed", scenario="b"), graded(scenario="a"), graded(scenario="b"))

    assert [(s.get("name"), s.get("tests"), s.get("failures")) for s in root] == [("a", "1", "0"), ("b", "2", "1")]


@pytest.mark.parametrize(("strict", "tag"), [(False, "system-out"), (True, "failure")])
def test_a_workers_failure_is_always_told_but_fails_the_case_only_when_strict(
    written, graded, failed_worker_check, strict, tag
):
    root = written(graded(checks=[failed_worker_check]), strict_workers=strict)

    assert root.findtext(f".//{tag}").splitlines()[0] == "failed: never_writes (worker:lookup): call 8 wrote"


def test_a_gated_rate_is_one_case_that_tells_of_each_failure(written, graded):
    rule = {"id": "limit", "mode": "observe", "summary": "", "result": "failed", "reason": "it was 600", "judged": 1}

    [case] = written(graded(), graded("failed", rules=[rule]), min_pass_rate=0.5).iter("testcase")

    assert case.findtext("failure").splitlines() == [
        "1 of 2 trials passed, but trial-1 broke a rule or made a call that it must not, which fails at any rate",
        "95% interval of the pass rate: 9% to 91%",
        "",
        "trial-1: failed: why it is failed",
        "failed: limit (rule): it was 600",
    ]


def test_the_xml_is_valid_whatever_the_agent_printed(written, graded):
    text = '\x00\x1b[2J\ud800\uffff]]></failure>&"é'

    root = written(graded("failed", scenario=text, reason=text, notices=[{"code": "odd", "detail": text}]))

    spelled = r'\x00\x1b[2J\ud800\uffff]]></failure>&"é'
    assert root.find(".//failure").get("message") == root[0].get("name") == spelled
    assert root.findtext(".//failure") == f"notice: odd: {spelled}\nbundle: trial-0"


def test_two_errors_of_a_run_share_one_case_and_both_are_told(tmp_path, summarised):
    summary = summarised()
    summary.stops = [Problem("error", "no bundle fits"), Problem("error", "no page fits")]

    junit.write(summary, tmp_path / "junit.xml")

    [error] = ElementTree.parse(tmp_path / "junit.xml").iter("error")
    assert (error.get("message"), error.text) == ("no bundle fits", "no page fits")
