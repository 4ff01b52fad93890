import json
from urllib.parse import quote

import pytest
from selenium.webdriver import Keys

from tests.worlddoor.exploring.agents import retries_blindly
from tests.worlddoor.exploring.model import REFUNDS, Explored, scenario
from tests.worlddoor.report.browsing import REFUSED, browser_fixture, bundle_fixture, encoded, moment, row, show_fixture  # noqa: F401
from worlddoor.bundle import ACTIONS, RESULT


@pytest.fixture
def story(bundle, graded, failed_worker_check):
    result = graded(
        "failed",
        callers=["agent", "worker:idle", "worker:refund", "actor:warehouse"],
        deadlines={"refund": moment(1), "idle": moment(600)},
        reply="I could not refund it.",
        checks=[failed_worker_check],
        notices=[{"code": "fault_not_applied", "detail": "issue_refund never failed"}],
        workers={"refund": {"status": "deadline_passed", "cleanup": "killed"}},
        changes={"actor:warehouse": {"committed": [{"id": 3, "tool": "ship", "effect": "write", "arguments": {}}]}},
        state_changes=[{"pointer": "/shipped", "change": "added", "after": True}],
    )
    rows = [
        row(1, 0.1, outcome="faulted", fault="unavailable"),
        row(2, 0.5, "worker:refund", arguments={"order_id": "1043"}, result={"total": 59}),
        row(3, 0.6, "actor:warehouse", agent_tool="ship", method="POST", parent_id=2),
        row(4, 1.5, "worker:refund", agent_tool="issue_refund", **REFUSED),
        row(5, 1.8, None, outcome="unknown"),
    ]
    return bundle("story", result, rows)


def test_a_trial_shows_its_verdict_and_all_that_led_to_it(show, story):
    text = show(story).text("main")

    told = ["why it is failed", "call 8 wrote", "issue_refund never failed", "cleanup: killed", "not enforced"]
    told += ["cooperative attribution", "I could not refund it.", "/shipped: added true"]
    assert [part for part in told if part not in text] == []


def test_an_isolated_trial_is_not_called_cooperative(show, bundle, graded):
    boundaries = dict.fromkeys(["identity", "evaluator_files", "execution_timeout", "world_unreachable"], True)

    text = show(bundle("a", graded(enforcement="isolated", boundaries=boundaries))).text("main")

    assert "isolated" in text
    assert "cooperat" not in text


def test_each_call_is_in_its_callers_lane_and_on_its_side_of_the_deadline(show, story):
    report = show(story)

    lanes = {lane.text: lane.rect for lane in report.all(".lane")}
    assert list(lanes) == ["agent", "worker:idle", "worker:refund", "actor:warehouse", "unattributed"]
    [line] = report.all(".deadline line")
    early, late, lane = report.mark(2).rect, report.mark(4).rect, lanes["worker:refund"]
    assert early["x"] < line.rect["x"] < late["x"]
    assert all(lane["y"] < mark["y"] < lane["y"] + lane["height"] for mark in (early, late))
    assert "deadline 600.00 s →" in report.text(".plot")


def test_faults_refusals_and_doubt_differ_from_other_calls_in_shape(show, story):
    report = show(story)

    assert len({report.mark(id).get_attribute("d") for id in (1, 2, 4, 5)}) == 4


def test_a_click_shows_a_calls_arguments_and_answer(show, story):
    report = show(story)

    report.click(report.mark(2))

    assert [body.text for body in report.all(".details pre")] == ['{\n  "order_id": "1043"\n}', '{\n  "total": 59\n}']


def test_a_change_leads_to_the_actors_step_and_the_step_to_its_cause(show, story):
    report = show(story)

    report.one(".columns a").click()
    report.await_text(".details h3", "#3 by actor:warehouse")
    report.one(".details dl a").click()

    report.await_text(".details h3", "#2 by worker:refund")
    assert len(report.all(".plot .link")) == 1


def test_any_of_ten_thousand_calls_is_within_reach_of_the_keyboard(show, bundle, graded):
    rows = [row(id, id / 10_000, **(REFUSED if id == 7000 else {})) for id in range(1, 10_001)]
    report = show(bundle("busy", graded(), rows))

    assert len(report.all("main *")) < 2000
    assert "refund is past its deadline" in report.text(".details")
    report.one(".list").send_keys(Keys.END, Keys.UP)
    assert "#9999 " in report.text(".details h3")
    assert report.one("[aria-selected=true]").get_attribute("id") == "call/9999"

    report.one('[aria-label^="Zoom in"]').send_keys(Keys.ENTER * 5)
    assert report.mark(9998).rect["x"] + 10 < report.mark(9999).rect["x"]

    report.one(".filter input").send_keys("refused")
    assert [option.get_attribute("id") for option in report.all("[role=option]")] == ["call/7000"]


@pytest.mark.parametrize(
    ("verdicts", "fragment", "opened"),
    [
        (["passed", "held", "failed"], "", "2 é#%"),
        (["passed", "passed"], "", "0 é#%"),
        (["failed", "passed"], quote("1 é#%"), "1 é#%"),
    ],
)
def test_the_open_trial_is_the_fragments_or_else_the_first_that_failed(
    show, bundle, graded, verdicts, fragment, opened
):
    bundles = [bundle(f"{number} é#%", graded(verdict)) for number, verdict in enumerate(verdicts)]

    report = show(*bundles, fragment=fragment)

    assert report.text("[aria-current] .bundle") == opened
    assert opened in report.text("main header")


def test_a_fragment_that_names_no_trial_shows_no_other_in_its_place(show, story):
    assert show(story, fragment="gone%").text("main") == "This report has no trial named gone%."


def test_a_thousand_trials_are_summed_up_and_can_be_searched(show, bundle, graded):
    report = show(*(bundle(f"refund-{n:03}", graded("failed" if n % 10 == 9 else "passed")) for n in range(1000)))

    report.follow(report.one(".overview"))
    cells = [cell.text for cell in report.all(".rates [data-label]")]
    assert cells == ["✓ 900", "✕ 100", "90%", "88% to 92%", "81%", "59%", "0%"]
    report.one("nav input").send_keys("998")
    [link] = report.all(".trials a:not([hidden])")
    report.follow(link)
    assert "refund-998" in report.text("main header")


@pytest.mark.parametrize(
    ("file", "content", "why"),
    [
        (RESULT, "{", "result.json is not valid JSON"),
        (ACTIONS, json.dumps(row(1, 0)) + '\n{"id": 2}\n', "actions.jsonl: at: Field required"),
    ],
)
def test_an_unreadable_bundle_says_why_and_is_never_passed(show, bundle, graded, file, content, why):
    broken = bundle("broken", graded("passed"))
    (broken.folder / file).write_text(content)

    text = show(broken).text("body")

    assert "the bundle is unreadable" in text
    assert why in text
    assert "passed" not in text


def test_a_run_with_no_trial_has_a_page(show):
    assert "0 trials of 0 scenarios" in show().text("main")


def test_a_long_body_is_cut_and_says_so(show, bundle, graded, tmp_path):
    call = row(1, 0, response_body=encoded(b"\xff" + b"x" * 999_996), flags=["response_cut"])

    details = show(bundle("long", graded(), [call])).text(".details")

    assert r"\xffxxx" in details
    assert "[cut: 996,000 more characters]" in details
    assert "response_cut" in details
    assert (tmp_path / "report.html").stat().st_size < 100_000


def test_what_the_agent_and_the_world_say_stays_text(show, bundle, graded):
    text = "<!--<script></script><img src=x onerror=alert(1)>$data&amp;\u202e"
    said = {"scenario": text, "reason": text, "reply": text, "notices": [{"code": "odd", "detail": text}]}
    call = row(1, 0, text, path=text, agent_tool=None, arguments={text: 1}, request_body=encoded(text.encode()))

    report = show(bundle('"><img src=x>', graded(**said), [call]))

    spelled = text.replace("\u202e", r"\u202e")
    assert report.all("img") == []
    for place in ("h1", ".reason", ".reply", ".notice", ".lane", ".details h3", ".sent"):
        assert spelled in report.one(place).get_attribute("textContent")


def test_the_page_may_load_nothing(show, story, browser, tmp_path):
    (tmp_path / "extra.css").write_text("body { display: none }")
    show(story)

    blocked = browser.execute_async_script("""
        const done = arguments[0];
        addEventListener("securitypolicyviolation", (event) => done(event.effectiveDirective));
        document.head.append(Object.assign(document.createElement("link"), { rel: "stylesheet", href: "extra.css" }));
    """)

    assert blocked == "style-src-elem"
    assert ["extra.css" in entry["message"] for entry in browser.get_log("browser")] == [True]


def test_the_page_follows_the_readers_choice_of_light_or_dark(show, story, browser):
    body = show(story).one("body")

    backgrounds = set()
    for scheme in ("dark", "light"):
        features = [{"name": "prefers-color-scheme", "value": scheme}]
        browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})
        backgrounds.add(body.value_of_css_property("background-color"))

    assert len(backgrounds) == 2


def test_a_search_opens_on_its_findings_and_each_cell_of_its_grid_opens_a_trial(bundle, show):
    explored = Explored(retries_blindly, scenario(REFUNDS, name="<b>task"), budget=6, confirm=1)
    bundles = [bundle(run.bundle, run.result) for run in explored.runs]

    report = show(*bundles, exploration=explored.account)

    assert explored.findings[0]["sentence"] in report.text(".told")
    assert "<b>task" in [heading.text for heading in report.all("main h2")]
    assert [cell.text for cell in report.all(".fault-grid .cell")] == ["✕", "✕", *"…" * 5]
    report.follow(report.all(".fault-grid a")[1])
    assert "<b>task.refund.commit_after_timeout" in report.text("main h1")
