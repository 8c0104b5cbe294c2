"""Draws console.png, beside this file, from the console's demo. It needs Chromium on PATH.

python docs/render_console.py
"""

import base64
import os
import shutil
import signal
import subprocess
import sys

from playwright.sync_api import sync_playwright
from render_report import DOCS, OFFLINE

HEIGHT = 940
FRAME = """<body style="margin: 0; padding: 20px; display: flex; gap: 20px; background: #dde3ea">
<style>img {{ border-radius: 12px; box-shadow: 0 2px 12px #0003 }}</style>{}"""


def draw(browser, link):
    pictures = []
    for width, scheme in ((1060, "light"), (390, "dark")):
        page = browser.new_page(viewport={"width": width, "height": HEIGHT}, color_scheme=scheme)
        page.goto(link)
        if scheme == "light":
            page.get_by_role("link", name="Issue refund").first.click()
            page.get_by_label("Reason").fill("The return has arrived.")
        pictures.append(f'<img src="data:image/png;base64,{base64.b64encode(page.screenshot()).decode()}">')
    page = browser.new_page(viewport={"width": 1060 + 390 + 60, "height": HEIGHT + 40})
    page.set_content(FRAME.format("".join(pictures)))
    page.screenshot(path=DOCS / "console.png")


def main():
    chromium = shutil.which("chromium") or sys.exit("Install Chromium, so that `chromium` is on PATH.")
    demo = [sys.executable, DOCS.parent / "examples/console/main.py", "--port", "0"]
    environment = {**os.environ, "LOGNAME": "finance-desk"}
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu", *OFFLINE])
        with subprocess.Popen(demo, stdout=subprocess.PIPE, text=True, env=environment) as console:
            try:
                draw(browser, console.stdout.readline().split()[-1])
            finally:
                console.send_signal(signal.SIGINT)
        browser.close()
    print(DOCS / "console.png")


if __name__ == "__main__":
    main()
