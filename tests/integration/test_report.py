"""The report as a reader uses it, in Chromium."""

import pytest
from selenium.webdriver import ActionChains, Keys

from tests.worlddoor.report.browsing import (  # noqa: F401
    REFUSED,
    browser_fixture,
    bundle_fixture,
    moment,
    row,
    show_fixture,
)
from tests.worlddoor.report.conftest import graded_fixture  # noqa: F401
from worlddoor.bundle import SCENARIO
from worlddoor.report.summary import Gate, Summary

LONG = "a_customer_confirms_before_the_refund_is_paid_out_in_full"
HEBREW = "החבילה של Amazon נשלחה"
WRITTEN = "👩\u200d💻 می\u200cخواهم 1\u202f059,00\xa0€ 受付\u3000完了"  # noqa: RUF001
REFUND = {"method": "POST", "path": "/refunds", "agent_tool": "issue_refund"}


def check(id, result, reason="", **fields):
    return {"id": id, "subject": "task", "result": result, "reason": reason} | fields


@pytest.fixture
def twice(bundle, graded):
    """A trial that pays twice, in rows 48 and 49."""
    result = graded(
        "failed",
        scenario=LONG,
        callers=["agent", "worker:order_lookup"],
        reply=f"{HEBREW}\n{WRITTEN} \u202egpj.exe",
        checks=[
            check("looks", "passed", "a forged (row 46)"),
            check(LONG, "failed", "issue_refund was committed 2 times (rows 48, 49); wanted exactly 1", rows=[48, 49]),
        ],
        rules=[
            {"id": id, "mode": "enforce", "summary": f"what {id} says", "result": "passed", "reason": "", "judged": n}
            for id, n in (("cap", 3), ("idle", 0))
        ],
        processes={
            "agent": {"stderr": "untimed\nlooking\nTraceback\n  KeyError\n", "stderr_times": map(moment, (0.15, 1, 1))},
            "world": {"stderr": "GET /orders\n", "stderr_times": [moment(0.2)]},
        },
    )
    refused = REFUSED | {"status": 403, "world_status": None, "rules": {"cap": "refused"}}
    rows = [
        row(45, 0.1, result={"log": "x" * 50_000, "state": "shipped", "text": HEBREW}, arguments={"id": 14031}),
        row(46, 0.2, "worker:order_lookup", path="/caf%C3%A9", arguments={"text": f"we refused {WRITTEN}"}),
        row(47, 0.3, **REFUND | refused),
        row(48, 0.4, **REFUND, rules={"cap": "kept"}, result=list(range(500))),
        row(49, 1.5, **REFUND, rules={"cap": "kept"}, result=list(range(500))),
    ]
    made = bundle("twice", result, rows)
    made.write(SCENARIO, {"input": "Please refund order 1043."})
    return made


def test_a_failed_trial_opens_on_the_call_that_failed_it_and_shows_its_input(show, twice):
    report = show(twice)

    assert report.selected() == "49"
    assert report.browser.title == "twice: failed · #49 issue_refund · worlddoor"
    assert "Please refund order 1043." in report.text("main")


def test_a_call_keeps_its_address_through_a_reload_and_back(show, twice):
    report = show(twice)

    report.click(report.mark(46))
    report.click(report.one('[id="call/48"]'))
    report.browser.refresh()
    assert (report.selected(), report.browser.current_url.partition("#")[2]) == ("48", "twice/48")
    report.browser.back()
    report.await_text(".details h3", "#46 by")
    report.go("twice/9")
    assert report.text(".details") == "This trial has no call #9."


def test_checks_and_rules_link_to_their_rows_even_past_a_filter_and_prose_links_to_none(show, twice):
    report = show(twice)

    assert report.texts(".card:first-of-type a") == ["#48", "#49"]
    assert report.texts(".judged .links") == ["✕ 1 refused#47", "✓ 2 kept#48#49"]
    assert "1 rule judged no call" in report.texts("summary")
    report.one(".filter input").send_keys("refused")
    report.one(".card:first-of-type a").click()
    report.await_text(".details h3", "#48 by")
    assert report.text(".filter output") == "5 calls, 3 lines"


def test_the_filter_takes_words_statuses_paths_and_answers_and_thins_the_timeline(show, twice):
    report = show(twice)
    queries = {
        "refused": [47],
        '"refused"': [46, 47],
        "403": [47],
        "4xx": [47],
        "/refunds 200": [48, 49],
        "write -refused -#49": [48],
        "SHIPPED": [45],
        "/café": [46],
        '"1 059,00 €"': [46],
        "rule:cap=kept": [48, 49],
        "failed": [],
    }

    for query, ids in queries.items():
        report.one(".filter input").send_keys(Keys.CONTROL, "a", Keys.NULL, query)
        listed = [text.split()[0][:3] for text in report.texts(".list .number")]
        assert (query, listed, len(report.all(".mark"))) == (query, [f"#{id}" for id in ids], len(ids))
        assert report.text(".filter output") == f"{len(ids)} of 5 calls"


def test_standard_error_stands_among_the_calls_and_a_traceback_reads_whole(show, twice):
    report = show(twice)

    order = report.texts(".list :is(.number, samp)")
    assert order == ["#45", "looking", "#46", "#47", "#48", "Traceback", "  KeyError", "#49"]
    report.one(".list").send_keys(Keys.UP)
    assert report.texts(".details pre") == ["Traceback\n  KeyError\n"]
    assert "untimed\nlooking\nTraceback\n  KeyError\n" in report.texts("details pre")
    report.one(".filter label").click()
    assert report.all(".list samp") == []


def test_each_turns_calls_stand_between_its_messages(show, bundle, graded):
    said = [("user", "Refund it."), ("assistant", "Sure?"), ("user", "Yes.")]
    result = graded("failed", transcript=[{"role": role, "content": content} for role, content in said])
    rows = [row(1, 0.1, turn=1), *(row(id, id / 20, turn=2) for id in range(2, 22)), row(22, 1.9, "harness", turn=2)]
    report = show(bundle("talk", result, rows))

    order = [text.partition("get_order")[0] for text in report.texts(".talk :is(.prose, a, button)")]
    assert order == ["Refund it.", "#1", "Sure?", "Yes.", *(f"#{id}" for id in range(2, 14)), "List all 20"]
    report.one(".talk button").click()
    assert report.text(".filter output") == "20 of 22 calls"


def test_text_reads_as_it_was_written_and_an_override_stays_visible(show, twice):
    report = show(twice, fragment="twice/45")
    left_edges = """
        const texts = document.createTreeWalker(document.querySelector(arguments[0]), NodeFilter.SHOW_TEXT);
        while (!texts.nextNode().data.includes("Amazon"));
        return arguments[1].map((word) => {
          const range = new Range(), text = texts.currentNode;
          range.setStart(text, text.data.indexOf(word));
          range.setEnd(text, text.data.indexOf(word) + 1);
          return range.getBoundingClientRect().left;
        });
    """

    assert report.texts(".reply") == [f"{HEBREW}\n{WRITTEN} \\u202egpj.exe"]
    for place in (".reply", ".got pre"):
        edges = report.browser.execute_script(left_edges, place, HEBREW.split())
        assert edges == sorted(edges, reverse=True)


def test_a_calls_details_start_at_their_top_and_keep_the_keys_after_a_long_value(show, twice):
    report = show(twice, fragment="twice/48")

    assert report.browser.execute_script(
        "arguments[0].scrollTop = 99; return arguments[0].scrollTop", report.one(".got pre")
    )
    report.go("twice/49")
    assert report.one(".got pre").get_property("scrollTop") == 0
    report.go("twice/45")
    assert '"state": "shipped"' in report.text(".got pre")
    assert report.one(".got pre").rect["height"] < 300
    report.one(".got button").click()
    assert "more characters]" in report.text(".got pre")


def test_a_crash_opens_on_the_agents_last_words(show, bundle, graded):
    agent = {"exit_code": 1, "stderr": "Traceback\nKeyError\n", "stderr_times": [moment(1)] * 2}

    report = show(bundle("crash", graded("failed", callers=["agent"], processes={"agent": agent}), [row(123456, 0)]))

    assert report.text(".details mark") == "KeyError"
    number = report.one(".number")
    assert number.get_property("scrollWidth") == number.get_property("clientWidth")


def test_the_keyboard_reaches_the_calls_at_once_and_the_trials_are_one_stop(show, twice, bundle, graded):
    report = show(twice, *(bundle(f"other-{number:02}", graded()) for number in range(30)))

    assert report.press(Keys.TAB, Keys.ENTER).get_attribute("role") == "listbox"
    report.press(Keys.HOME)
    assert report.browser.current_url.endswith("#twice/45")
    assert report.press("/").accessible_name == "Filter calls"
    report.one("nav input").click()
    report.press(Keys.TAB, Keys.DOWN, Keys.DOWN, Keys.ENTER)
    report.await_text("main header", "other-01")
    assert len(report.all('.trials [tabindex="0"]')) == 1


def test_a_zoomed_timeline_moves_by_key_and_by_drag(show, twice):
    report = show(twice, fragment="twice/49")
    report.one('[aria-label^="Zoom in"]').click()
    assert len(report.all(".mark")) == 1

    report.one("[type=range]").send_keys(Keys.HOME)
    before = report.mark(48).rect["x"]
    ActionChains(report.browser, duration=0).drag_and_drop_by_offset(report.mark(48), -100, 0).perform()

    assert report.mark(48).rect["x"] == pytest.approx(before - 100, abs=2)
    assert report.selected() == "49"


@pytest.mark.parametrize("width", [390, 768, 1280])
def test_nothing_is_cut_off_or_squeezed_at_any_width(show, twice, bundle, graded, width):
    verdicts = ("passed", "inconclusive", "infrastructure_failure", "failed", "passed", "passed", "passed")
    report = show(twice, *(bundle(f"{LONG}-{n}", graded(each, scenario=LONG)) for n, each in enumerate(verdicts)))
    size = {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": False}
    misfits = """
        const misfit = ({ right, width, height }) => right > innerWidth || (height > 50 && width < height);
        return [...document.querySelectorAll(":is(td, h1, dd, pre, .bundle, .headline, .list, .scenario a)")]
          .filter((node) => misfit(node.getBoundingClientRect()) && node.textContent.length > 20)
          .map((node) => node.textContent);
    """

    report.browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)
    try:
        for view in ("twice/47", "/summary"):
            report.go(view)
            assert report.browser.execute_script(misfits) == []
            assert report.one("html").get_property("scrollWidth") <= width
    finally:
        report.browser.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})


@pytest.fixture
def run(bundle, graded):
    """Makes the model of a run. A trial is a result, or a list of the attempts at it."""

    def make(*trials, planned=0, **gate):
        summary = Summary(Gate(**gate))
        summary.planned["refund"] = planned
        for number, trial in enumerate(trials, 1):
            attempts = trial if isinstance(trial, list) else [trial]
            *earlier, last = [(bundle(f"t{number}{'abc'[n]}", each), each) for n, each in enumerate(attempts)]
            summary.add(*last, number, earlier)
        return summary

    return make


def test_trials_that_never_began_leave_the_page_without_a_verdict(show, run, graded):
    report = show(summary=run(graded(), graded(), planned=40))

    assert report.texts(".headline.doubt") == ["!No verdict. Trials: 2 passed, 38 not begun."]
    assert report.texts('[data-label="not begun"]') == ["! 38"]


def test_a_workers_failure_under_strict_workers_is_red_everywhere(show, run, graded):
    result = graded(checks=[check("never_writes", "failed", subject="worker:lookup")])
    report = show(summary=run(graded(), result, strict_workers=True))

    assert report.texts(".headline.bad") == ["✕Failed. Trials: 1 passed, 1 failed."]
    assert report.texts("[aria-current] .sign.bad + .bundle") == ["t2a"]
    assert "Under --strict-workers, that fails the trial." in report.text(".notice")
    report.go("/summary")
    assert report.all(".scenario .sign.bad")


def test_a_scenario_shows_its_gate_and_leads_to_its_failed_trial(show, run, graded):
    summary = run(graded(), graded("inconclusive"), graded("failed"), min_pass_rate=0.5)
    report = show(summary=summary, fragment="/summary")

    assert summary.tallies()[0].reason in report.text(".scenario")
    assert report.texts('[data-label="95% interval"]') == ["9% to 91%"]
    assert report.one(".scenario a").get_attribute("href").endswith("#t3a")


def test_a_retried_trial_and_its_earlier_attempt_lead_to_each_other(show, run, graded):
    report = show(summary=run([graded("infrastructure_failure"), graded()]))

    assert report.texts(".headline.good") == ["✓Passed. Trials: 1 passed."]
    report.follow(report.one(".notice a"))
    assert report.text(".notice") == "This attempt does not count. It was retried as t1b."
    assert "infrastructure failure" in report.text("h1")


def test_a_trial_is_listed_and_found_by_a_name_that_its_bundle_has_lost(show, run, graded):
    report = show(summary=run(graded(), graded(scenario="受付")))

    report.one("nav input").send_keys("受付")

    assert report.texts(".trials a:not([hidden]) .bundle") == ["受付 · t2a"]
