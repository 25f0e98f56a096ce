"""Headless Chromium, and `gputime view` as a server. The benchmarks use these too."""

import shutil
import subprocess
import sys
from contextlib import contextmanager

CHROMIUM = (
    shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
)
LAPTOP = {"width": 1366, "height": 768}
_OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]


@contextmanager
def chromium():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=_OFFLINE)


@contextmanager
def served(path):
    command = [sys.executable, "-m", "gputime", "view", path]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as server:
        try:
            yield server.stdout.readline().strip()
        finally:
            server.kill()


def settle(page):
    """Returns once the timeline is drawn in full detail."""
    page.evaluate(
        """async () => {
            do await new Promise(requestAnimationFrame);
            while (document.getElementById("lanes")?.ariaBusy !== "false");
        }"""
    )
