"""Reads and works the page as a user does."""

from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import gputime
from tests.browser import settle
from tests.running import flat

DEMO = Path(gputime.__file__).parent / "demo" / "recording.zip"
GUTTER, AXIS, HEADING, ROW, GAP = 150, 22, 20, 18, 4
FIRST_ROW_Y = AXIS + HEADING + GAP // 2 + ROW // 2


def rows(page, inside="#panel"):
    settle(page)
    return page.eval_on_selector_all(
        f"{inside} tr:has(td)",
        "rows => rows.map(r => [r.cells[0].title, ...[...r.cells].slice(1).map(c => c.textContent)])",
    )


def figures(page, inside="#panel"):
    return {name: cells for name, *cells in rows(page, inside)}


def open_tab(page, title):
    page.click(f"[role=tab]:text-is('{title}')")
    settle(page)


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)
    settle(page)


def details(page):
    settle(page)
    return flat(page.inner_text("#details"))


def window(page):
    settle(page)
    return page.inner_text("#window")


def in_address(page, key):
    page.wait_for_timeout(250)  # the address lags behind
    text = parse_qs(urlsplit(page.evaluate("location.href")).fragment).get(key, [""])[0]
    return [int(each) for each in text.split("_") if each]


def x_of(page, ns, view):
    width = page.locator("canvas").bounding_box()["width"]
    return GUTTER + (width - GUTTER) * (ns - view[0]) / (view[1] - view[0])


def watch_drawing(page):
    """Returns a function that gives the texts, with their y, and the outlines of one fresh drawing."""
    page.evaluate(
        """() => {
            const pen = document.querySelector("canvas").getContext("2d");
            const wrap = (name, note) => {
                const real = pen[name].bind(pen);
                pen[name] = (...given) => (note(...given), real(...given));
            };
            wrap("setTransform", () => (window.drawn = {texts: [], outlines: [], dimmed: []}));
            wrap("fillText", (text, x, y) => drawn.texts.push([text, y]));
            wrap("strokeRect", (...box) => pen.lineWidth < 3 && drawn.outlines.push(box));
            wrap("fillRect", (...box) => pen.globalAlpha > 0.79 && pen.globalAlpha < 0.81 && drawn.dimmed.push(box));
        }"""
    )

    def drawn():
        settle(page)
        page.evaluate("dispatchEvent(new Event('resize'))")
        settle(page)
        found = page.evaluate("drawn")
        return found | {"texts": dict(found["texts"])}

    return drawn
