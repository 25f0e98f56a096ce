"""Headless browsers, and `gputime view` as a server. The benchmarks use these too."""

import os
import shutil
import subprocess
import sys
from contextlib import contextmanager

from tests.running import wait_for

FIREFOX = shutil.which("firefox-esr") or shutil.which("firefox")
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
def firefox(folder):
    """Playwright drives only its own build of Firefox, so this uses Mozilla's Marionette."""
    from marionette_driver.marionette import Marionette

    (folder / "firefox").mkdir()
    (folder / "firefox/user.js").write_text('user_pref("marionette.port", 0);')
    command = [FIREFOX, "--headless", "--offline", "--marionette", "--profile", folder / "firefox"]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, env=os.environ | {"HOME": str(folder)}, **quiet) as process:
        try:
            port = folder / "firefox/MarionetteActivePort"
            wait_for(lambda: port.exists() and port.read_text())
            browser = Marionette("127.0.0.1", int(port.read_text()))
            browser.start_session()
            yield browser
            browser.delete_session()
        finally:
            process.kill()


@contextmanager
def served(*arguments):
    command = [sys.executable, "-m", "gputime", "view", *arguments]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as server:
        try:
            yield server.stdout.readline().strip()
        finally:
            server.kill()


def settle(page):
    """Returns once the timeline is drawn in full detail, and the panels are filled."""
    page.evaluate(
        """async () => {
            do await new Promise(requestAnimationFrame);
            while (document.querySelector("[aria-busy=true]"));
        }"""
    )
