"""Compares what a CUPTI's headers declare with what its library exports."""

import re
from collections.abc import Iterator
from pathlib import Path

from gputime.doctor.check import Check
from gputime.system.places import under
from gputime.system.platform_names import IS_WINDOWS

_FIRST_EXPORTED = {
    "cuptiProfilerIsPassCollected": ("12.6.37", "nvidia-cuda-cupti-cu12"),
    "cuptiIsTracingSessionRunning": ("13.3.35", "nvidia-cuda-cupti"),
}
_COMMENT = re.compile(r"/\*.*?\*/|//[^\n]*", re.DOTALL)
_DECLARATION = re.compile(r"\b(?:CUPTIAPI|CUptiResult)\s+(cupti\w+)\s*\(")


def header_checks(library: Path) -> Iterator[Check]:
    if IS_WINDOWS:
        from gputime.doctor.pe import exports
    else:
        from gputime.doctor.elf import exports

    depth = 3 if IS_WINDOWS else 2  # there it may lie in bin\x86_64
    roots = [*library.parents[1:depth], *library.resolve().parents[1:depth]]
    headers = under(roots, "include/cupti*.h")
    if not headers:
        yield Check(
            "no_headers", "info", f"There are no headers beside {library} to compare it with."
        )
        return
    texts = (_COMMENT.sub("", header.read_text("utf-8", errors="replace")) for header in headers)
    declared = {name for text in texts for name in _DECLARATION.findall(text)}
    exported = exports(library).union(
        *map(exports, under([library.parent], "libcheckpoint.so", "checkpoint.dll"))
    )
    for name in sorted(declared - exported):
        release, wheel = _FIRST_EXPORTED.get(name, (None, None))
        yield Check(
            "declared_not_exported",
            "warning",
            f"The headers declare {name} and the library lacks it, so a program that calls it fails to "
            f"link (undefined reference). gputime does not use it.",
            found=f"no {name}",
            needed=f"CUPTI {release}, the first to export it"
            if release
            else "a release that exports it",
            fix=f"Link with a newer one: `pip install '{wheel}>={release}'`."
            if wheel
            else "Remove the call.",
        )
    if declared <= exported:
        yield Check(
            "headers_match",
            "ok",
            f"It exports all {len(declared)} functions that its headers declare.",
        )
