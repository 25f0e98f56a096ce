from tests.profiles import MS, kernel
from tests.viewer.pages import open_tab


def test_a_kernels_lines_have_their_text_and_their_reasons(make, view):
    at_load = {
        "name": "k",
        "file": "/src/k.cu",
        "line": 7,
        "text": "x = a[i] < b; // <b>",
        "unit": "global",
    }
    run = make(
        [
            kernel(0, 5 * MS),
            kernel(5 * MS, 6 * MS, "plain"),
            ("kernel_lines", at_load | {"reason": "long_scoreboard", "samples": 900}),
            ("kernel_lines", at_load | {"reason": "selected", "samples": 100}),
            ("kernel_lines", {"name": "plain", "reason": "barrier", "samples": 10}),
        ]
    )
    page = view(run.path)

    open_tab(page, "Inside kernels")
    assert page.locator(".inside tbody td").all_text_contents() == [
        "k.cu:7  x = a[i] < b; // <b>",
        "100.0%",
        "90.0% waiting for global memory, 10.0% computing",
    ]
    assert (
        "100.0% waiting at a barrier. For its lines, build it with -lineinfo."
        in page.inner_text("body")
    )
