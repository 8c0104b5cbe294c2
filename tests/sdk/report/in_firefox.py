"""Reads two reports in Firefox, as test_reading.py does in Chromium. It is not part of the suite.

uv run --with selenium python tests/sdk/report/in_firefox.py PATH/TO/magentic-failed.jsonl

It needs `firefox-esr`, `geckodriver` and `pdftotext` on PATH.
"""

import base64
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from selenium import webdriver
from selenium.webdriver.common.print_page_options import PrintOptions

import auditcore

OFF = (
    "toolkit.telemetry.enabled",
    "toolkit.telemetry.unified",
    "datareporting.healthreport.uploadEnabled",
    "datareporting.policy.dataSubmissionEnabled",
    "app.update.enabled",
    "app.normandy.enabled",
    "extensions.update.enabled",
    "network.captive-portal-service.enabled",
    "network.connectivity-service.enabled",
)
IN_VIEW = """const { top, bottom, left } = arguments[0].getBoundingClientRect();
return [top + 3, bottom - 3].every(y => arguments[0].contains(document.elementFromPoint(left + 9, y)))"""
CLIPPED = "return [...document.querySelectorAll('.name')].some(n => n.scrollWidth > n.clientWidth + 1)"


def start():
    os.environ.update(SE_OFFLINE="true", SE_AVOID_STATS="true")
    options = webdriver.FirefoxOptions()
    options.binary_location = shutil.which("firefox-esr")
    options.add_argument("-headless")
    for name in OFF:
        options.set_preference(name, False)
    options.set_preference("network.dns.disabled", True)
    return webdriver.Firefox(options, webdriver.FirefoxService(shutil.which("geckodriver")))


def read(browser, folder):
    def find(selector):
        return browser.find_element("css selector", selector)

    def in_view(*selectors):
        return all(browser.execute_script(IN_VIEW, find(selector)) for selector in selectors)

    browser.set_window_size(1280, 800)
    browser.get((folder / "runs.html").as_uri())
    assert len(browser.find_elements("css selector", ".ending .high")) == 19
    find("input").send_keys("ResponsibleAIPolicyViolation")
    assert find("output").text == "18 of 31 shown"
    find("[id^=run-5d0080cb] > summary").click()
    find(".item[open] .trail a").click()
    step, address = browser.switch_to.active_element.text, browser.current_url
    assert step.startswith("Step 50") and "RUN.SH COMPLETE" in step and in_view(".item[open] .cards")
    browser.back()
    assert browser.switch_to.active_element.text == "step 50" and in_view(".item[open] .trail a")
    assert find("output").text == "18 of 31 shown"

    a4 = PrintOptions()
    a4.page_width, a4.page_height = 21.0, 29.7
    (folder / "runs.pdf").write_bytes(base64.b64decode(browser.print_page(a4)))
    text = subprocess.check_output(["pdftotext", "-raw", folder / "runs.pdf", "-"], text=True)
    printed = "".join(text.split())
    assert all(f"Step{idx}:" in printed for idx in range(51)) and "FINALANSWER:12.6" in printed

    browser.get((folder / "demo.html").as_uri())
    find(".trail a").click()
    assert "5 get_budget" in browser.switch_to.active_element.text
    browser.get(address)
    assert browser.switch_to.active_element.text.startswith("Step 50")

    for width in (360, 390, 820):  # A window cannot be so narrow, but a frame can.
        (folder / f"{width}.html").write_text(f"<iframe src=demo.html width={width} height=600></iframe>")
        browser.get((folder / f"{width}.html").as_uri())
        browser.switch_to.frame(0)
        find(".trail a").click()
        assert in_view("[aria-current]", ".cards") and not browser.execute_script(CLIPPED)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        demo = Path(__file__).parents[3] / "examples/end_to_end.py"
        subprocess.run([sys.executable, demo, Path(name, "demo.html")], check=True, capture_output=True)
        auditcore.AuditReport.from_source(sys.argv[1]).to_html(Path(name, "runs.html"))
        with start() as firefox:
            read(firefox, Path(name))
            print(f"All held in Firefox {firefox.capabilities['browserVersion']}.")
