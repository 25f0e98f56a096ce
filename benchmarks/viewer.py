"""The viewer, in headless Chromium with software drawing. This needs no GPU."""

import subprocess
import time
from pathlib import Path

from benchmarks.tools import GPUTIME, spread
from gputime.analyses.sweep.live import store_summaries
from gputime.sources.opening import open_profile
from tests.browser import LAPTOP, chromium, served, settle

_DRAW_MS = """() => {
    const began = performance.now();
    document.querySelector("canvas").getContext("2d").getImageData(0, 0, 1, 1);  // makes it paint
    return performance.getEntriesByName("draw")[0].duration + performance.now() - began;
}"""


def measure(folder: Path, rounds: int) -> None:
    from benchmarks.generated import write_training_profile

    large, small, file = folder / "large.gputime", folder / "small.gputime", folder / "small.html"
    write_training_profile(large, 10**7)
    with open_profile(large) as profile:  # as a recording has them
        store_summaries(profile)
    write_training_profile(small, 10**5)
    subprocess.run([*GPUTIME, "view", small, "-o", file], check=True)
    first, tables, zooms = [], [], []
    with chromium() as browser:
        page = browser.new_page(viewport=LAPTOP)
        for _ in range(rounds):
            began = time.monotonic()
            with served(large) as url:
                page.goto(url)
                settle(page)
                first.append(time.monotonic() - began)
                page.wait_for_selector("#overview h2", timeout=120_000)
                tables.append(time.monotonic() - began)
                page.keyboard.press("0")
                settle(page)
                zooms += [_zoom(page) for _ in range(40)]
        page.goto(file.as_uri())
        page.wait_for_selector("#overview h2")
        page.keyboard.press("0")
        frames = []
        page.evaluate(_DRAW_MS)  # the first reading moves the canvas out of the GPU process
        for _ in range(30):
            frames.append(page.evaluate(_DRAW_MS))
            _zoom(page)
    print(f"\n10 million launches, served\n  seconds to the timeline  {spread(first)}")
    print(f"  seconds to the tables    {spread(tables)}")
    print(
        f"  ms for a zoom            {spread(zooms, '.0f')}, 95% within {sorted(zooms)[len(zooms) * 95 // 100]:.0f}"
    )
    print(f"100,000 launches, as a file of {file.stat().st_size / 1e6:.2f} MB")
    print(f"  ms for a frame           {spread(frames, '.1f')}, at most {max(frames):.1f}")


def _zoom(page) -> float:
    began = time.monotonic()
    page.keyboard.press("w")
    settle(page)
    return 1000 * (time.monotonic() - began)
