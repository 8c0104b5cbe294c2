"""Draws report.png, beside this file, from the demo's own report. It needs Chromium on PATH.

python docs/render_report.py
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

DOCS = Path(__file__).resolve().parent
WIDTH = 1280
OFFLINE = [
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


def main():
    chromium = shutil.which("chromium") or sys.exit("Install Chromium, so that `chromium` is on PATH.")
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        report = Path(folder, "report.html")
        demo = [sys.executable, DOCS.parent / "examples/end_to_end.py", report]
        subprocess.run(demo, check=True, stdout=subprocess.DEVNULL)
        browser = playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu", *OFFLINE])
        page = browser.new_page(viewport={"width": WIDTH, "height": 1600}, offline=True)
        page.goto(report.as_uri())
        page.locator("#steps .row.flagged").last.click()
        page.mouse.move(0, 0)
        graph = page.locator("#steps .graph").bounding_box()
        clip = {"x": 0, "y": 0, "width": WIDTH, "height": graph["y"] + graph["height"] + 8}
        page.screenshot(path=DOCS / "report.png", clip=clip)
        browser.close()
    print(DOCS / "report.png")


if __name__ == "__main__":
    main()
