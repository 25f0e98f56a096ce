import re
from itertools import count
from threading import Thread

import pytest

from gputime.sources.opening import open_profile
from gputime.viewer.page import page as empty_page
from gputime.viewer.routes import Routes
from gputime.viewer.server import Server
from gputime.viewer.standalone import standalone_page
from tests.browser import CHROMIUM, LAPTOP, chromium, settle


@pytest.fixture(scope="module")
def browser():
    if not CHROMIUM:
        pytest.skip("no chromium on PATH")
    with chromium() as launched:
        yield launched


@pytest.fixture
def visit(browser, resources):  # so that pages close before their servers
    """Fails on any console error, and on any request beyond the page's own server."""
    context, wrong = browser.new_context(viewport=LAPTOP), []

    def opened(url):
        page, home = context.new_page(), re.split(r"[?#]", url)[0]
        page.on("console", lambda message: wrong.append(message.text))
        page.on("pageerror", wrong.append)
        page.on(
            "request", lambda each: each.url.startswith((home, "data:")) or wrong.append(each.url)
        )
        page.goto(url)
        page.wait_for_selector("#overview h2")
        settle(page)
        return page

    yield opened
    context.close()
    assert wrong == []


@pytest.fixture
def serve(resources):
    def url_of(*paths):
        routes = Routes(resources.enter_context(open_profile(*paths)))
        resources.callback(routes.close)
        server = resources.enter_context(Server(0, empty_page(), routes.by_path))
        Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        resources.callback(server.shutdown)
        return server.url

    return url_of


@pytest.fixture
def write(tmp_path):
    numbers = count()

    def url_of(*paths):
        file = tmp_path / f"page{next(numbers)}.html"
        with open_profile(*paths) as profile:
            file.write_text(standalone_page(profile)[0], "utf-8")
        return file.as_uri()

    return url_of


@pytest.fixture(params=["write", "serve"])
def view(request, visit):
    """Opens a profile as a file, and as a served page. `address` is what follows the #."""
    url_of = request.getfixturevalue(request.param)
    return lambda *paths, address="": visit(f"{url_of(*paths)}#{address}")
