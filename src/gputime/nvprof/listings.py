"""What nvprof prints without running anything."""

import textwrap
from collections.abc import Iterator

from gputime.counters.catalogue import find_entries
from gputime.cuda.nvprof_metrics import EVENT, nvprof_metrics
from gputime.nvprof import flags


def help_lines() -> Iterator[str]:
    yield "Usage: nvprof [options] [application] [application-arguments]"
    yield from ("", "This is gputime, with nvprof's flags and output.", "", "Examples:")
    yield "  gputime nvprof ./app"
    yield "  gputime nvprof --print-gpu-trace --csv --log-file out.%p.csv ./app"
    yield "  gputime nvprof --kernels gemm --metrics achieved_occupancy,flop_count_sp ./app"
    yield "  gputime nvprof --install ~/.local/bin    makes an `nvprof` command there"
    for title, names in (
        ("These do what they did:", flags.WORKING),
        ("These have no effect, and say so:", flags.WITHOUT_EFFECT),
        ("These are refused:", flags.REFUSED),
    ):
        words = " ".join(f"--{name}" for name in sorted(names))
        yield from (
            "",
            title,
            *textwrap.wrap(
                words, 98, initial_indent="  ", subsequent_indent="  ", break_on_hyphens=False
            ),
        )


def available_lines(events: bool) -> Iterator[str]:
    entries, _ = find_entries("", None, None)
    yield f"Available {'Events' if events else 'Metrics'}:"
    yield f"{'Name':>32}   Description"
    for entry in entries:
        if (
            entry.kind == "nvprof"
            and "__" in entry.description
            and entry.name.startswith(EVENT) == events
        ):
            known = nvprof_metrics().get(entry.name)
            yield f"{entry.name.removeprefix(EVENT):>32}:  {(known and known.title) or entry.description}"
            yield ""
