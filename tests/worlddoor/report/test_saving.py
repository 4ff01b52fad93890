"""A run's outputs tell one story, and it is the right one."""

import errno
import io
import json
import re
from fractions import Fraction
from xml.etree import ElementTree

from hypothesis import example, given, settings
from hypothesis import strategies as st
from rich.console import Console

from tests.worlddoor.report.saved import KINDS, NOT_BEGUN, RETRIED, saved_run
from worlddoor.exit_status import Exit
from worlddoor.report import saved_runs, saving, terminal
from worlddoor.report.summary import Problem

WORDS = ["Passed.", "Failed.", "Nothing ran.", "No verdict."]
# Most mixes of every letter have no verdict, so half the scenarios draw only from those that give one.
TRIALS = st.one_of(
    st.text(letters, min_size=1, max_size=4) for letters in ("....FXRDwx0r", ".F", [*KINDS, NOT_BEGUN, RETRIED])
)


def right_status(scenarios, strict, rate, stop):
    """From the manual alone."""
    trials = "".join(scenarios.values())
    begun = trials.replace(NOT_BEGUN, "")
    if stop == 2 and not begun:
        return 2
    if stop or set(trials) & set("?HCI-") or set(begun) <= {"0"}:
        return 3
    failures, unsafe = ("FXRD1wx", "XRx") if strict else ("FXRD1", "XR")
    shares = [Fraction(sum(letter not in failures for letter in own), len(own)) for own in scenarios.values()]
    return max(
        1 if set(own) & set(unsafe) or share < Fraction(rate or 1) else 3 * bool(set(own) & set("D1"))
        for own, share in zip(scenarios.values(), shares, strict=True)
    )


def page_document(out):
    return json.loads(re.search(r'id="run">(.*)', (out / "report.html").read_text(encoding="utf-8"))[1])


@settings(derandomize=True, max_examples=40, deadline=None)
@given(
    scenarios=st.dictionaries(st.sampled_from(["a", "b", "受付"]), TRIALS),
    strict=st.booleans(),
    rate=st.sampled_from([None, None, "0", "0.5", "0.75", "1"]),
    stop=st.sampled_from([None] * 6 + [2, 3]),
)
@example({"a": "..." + "." * 4 + "FFF"}, False, "0.7", None)
@example({"a": "...X"}, False, "0", None)
@example({"a": "...R"}, False, "0", None)
@example({"a": "...D"}, False, "0.5", None)
@example({"a": "...x"}, False, "0.5", None)
@example({"a": "...x"}, True, "0.5", None)
@example({"a": "...w"}, True, "0.75", None)
@example({"a": "....", "b": ".FFF"}, False, "0.5", None)
@example({"a": "...I"}, False, "0.5", None)
@example({"a": ".--", "b": "--"}, False, None, None)
@example({"a": "--"}, False, None, 2)
@example({"a": "00"}, False, "0.5", None)
def test_every_output_tells_the_same_story(tmp_path_factory, scenarios, strict, rate, stop):
    out, status = tmp_path_factory.mktemp("run"), right_status(scenarios, strict, rate, stop)
    problem, gate = stop and Problem("error", "it broke", Exit(stop)), rate and float(rate)

    summary = saved_run(out, scenarios, stop=problem, strict_workers=strict, min_pass_rate=gate)

    document, junit = json.loads((out / "summary.json").read_text()), ElementTree.parse(out / "junit.xml").getroot()
    screen = Console(file=io.StringIO(), width=200)
    screen.print(terminal.summary(summary))
    assert summary.exit_status == document["exit_status"] == status
    assert screen.file.getvalue().splitlines()[-1] == document["headline"]
    assert document["headline"].startswith(WORDS[status])
    assert page_document(out).items() >= document.items()
    assert saved_runs.read([out]).document() == document

    found = [len(junit.findall(f".//{tag}")) for tag in ("testcase", "failure", "error")]
    assert [int(junit.get(total)) for total in ("tests", "failures", "errors")] == found
    assert (3 if found[2] else 1 if found[1] else 0) == (3 if status == 2 else status)
    for name, letters in scenarios.items():
        assert len(junit.findall(f".//testcase[@classname='{name}']")) == (1 if rate else len(letters))
    assert document["unplayed"] == "".join(scenarios.values()).count(NOT_BEGUN)
    assert ("not begun" in screen.file.getvalue()) == bool(document["unplayed"])


def test_a_report_that_cannot_be_written_leaves_no_other_that_says_passed(tmp_path, monkeypatch):
    def fills_the_disk(_, path):
        path.write_text("half a page")
        raise OSError(errno.ENOSPC, "No space left on device")

    summary = saved_run(tmp_path, {"a": "."})
    monkeypatch.setitem(saving._WRITERS, saving.PAGE, fills_the_disk)

    problem = saving.save(summary, tmp_path)

    assert problem.message == f"{tmp_path}/report.html cannot be written: No space left on device"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a-001", "junit.xml", "summary.json"]
    assert summary.exit_status == json.loads((tmp_path / "summary.json").read_text())["exit_status"] == 3
    assert ElementTree.parse(tmp_path / "junit.xml").find(".//error").get("message") == problem.message
