"""A report in Chromium, and bundles to fill one with."""

import base64
import os
import shutil
from datetime import UTC, datetime, timedelta

import pytest
from selenium import webdriver
from selenium.webdriver import ActionChains
from selenium.webdriver.common.by import By
from selenium.webdriver.support.wait import WebDriverWait

from sealing.formats.records import row_keys, timestamp
from worlddoor.bundle import RESULT, Bundle
from worlddoor.report import page, saved_runs

FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking"
    " --disable-component-update --disable-sync --window-size=1440,1200"
)
REFUSED = {"outcome": "refused", "refusal_code": "deadline_passed", "refusal": "refund is past its deadline"}


def moment(seconds):
    return timestamp(datetime(2026, 1, 1, tzinfo=UTC) + timedelta(seconds=seconds))


def row(id, seconds, caller="agent", **fields):
    plain = {"method": "GET", "path": "/orders/1043", "query": "", "agent_tool": "get_order", "outcome": "committed"}
    plain |= {"status": 200, "world_status": 200}
    empty = dict.fromkeys(row_keys(1)) | {"arguments": {}, "argument_conflicts": [], "flags": []}
    return empty | plain | {"id": id, "at": moment(seconds), "caller": caller} | fields


def encoded(data):
    return base64.b64encode(data).decode()


class Report:
    """A page in the browser."""

    def __init__(self, browser):
        self.browser = browser

    def all(self, selector):
        return self.browser.find_elements(By.CSS_SELECTOR, selector)

    def one(self, selector):
        return self.browser.find_element(By.CSS_SELECTOR, selector)

    def text(self, selector):
        return self.one(selector).text

    def texts(self, selector):
        """Exactly as they are in the page, shown or not."""
        script = "return [...document.querySelectorAll(arguments[0])].map((node) => node.textContent)"
        return self.browser.execute_script(script, selector)

    def selected(self):
        return self.one("[aria-selected=true]").get_attribute("id").removeprefix("call/")

    def go(self, fragment):
        script = 'addEventListener("hashchange", () => arguments[1](), { once: true }); location.hash = arguments[0]'
        self.browser.execute_async_script(script, fragment)

    def press(self, *keys):
        """Returns what then has the focus."""
        ActionChains(self.browser).send_keys(*keys).perform()
        return self.browser.switch_to.active_element

    def mark(self, id):
        return self.one(f'[data-call="{id}"] .shape')

    def click(self, element):
        ActionChains(self.browser, duration=0).click(element).perform()

    def await_text(self, selector, text):
        WebDriverWait(self.browser, 10, poll_frequency=0.02).until(lambda _: text in "".join(self.texts(selector)))

    def follow(self, link):
        main = self.one("main")
        link.click()
        WebDriverWait(self.browser, 10, poll_frequency=0.02).until(lambda _: self.one("main") != main)


@pytest.fixture(name="browser", scope="module")
def browser_fixture():
    chromium, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (chromium and driver):
        pytest.skip("needs chromium and chromedriver")
    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    options.set_capability("goog:loggingPrefs", {"browser": "SEVERE"})
    for flag in FLAGS.split() + ["--no-sandbox"] * (os.geteuid() == 0):
        options.add_argument(flag)
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as browser:
        yield browser


@pytest.fixture(name="bundle")
def bundle_fixture(tmp_path):
    def make(name, result, rows=()):
        (tmp_path / name).mkdir()
        bundle = Bundle(tmp_path / name)
        bundle.write(RESULT, result.model_dump(mode="json"))
        bundle.write_rows(rows)
        return bundle

    return make


@pytest.fixture(name="show")
def show_fixture(browser, tmp_path):
    """Opens the page of some bundles. Any error in the browser's console fails the test."""

    def open(*bundles, fragment="", summary=None, exploration=None):
        summary = summary or saved_runs.read([bundle.folder for bundle in bundles])
        page.write(summary, tmp_path / "report.html", exploration)
        browser.get(f"{(tmp_path / 'report.html').as_uri()}#{fragment}")
        return Report(browser)

    yield open
    assert browser.get_log("browser") == []
