"""Recognises files that people mistake for profiles, to say what they are and what to open instead."""

import re
from dataclasses import dataclass


@dataclass(frozen=True)
class LookAlike:
    what: str  # completes a sentence that starts with the file's path
    fix: str


# By a pattern in the file's text. The first that matches is used.
_BY_CONTENT = {
    r"\A\s*\Z": LookAlike("is empty", "Record or copy it again."),
    r"\Aversion https://git-lfs": LookAlike(
        "is a Git LFS pointer, not the file itself", "Run `git lfs pull`."
    ),
    r"\A\s*<\?xml[^>]*>\s*<session": LookAlike(
        "is a Visual Profiler session, which holds settings and no data",
        "Open the file that `nvprof -o FILE` wrote, or export one from the Visual Profiler.",
    ),
    r"(?i)\A\s*<(!doctype html|html)": LookAlike("is a web page", "Download the raw file instead."),
    r"\ASQLite format 3": LookAlike("is a compressed database", "Gunzip it first."),
    r'Time ?\(%\)|"?Metric Name"?|Self CPU %': LookAlike(
        "is a summary, with no row for each kernel launch",
        "Record with `nvprof --print-gpu-trace` or `-o FILE`, export nsys reports with `nsys export "
        "--type sqlite`, or call torch.profiler's export_chrome_trace.",
    ),
    r"Accelerator Kernel Timing data": LookAlike(
        "is OpenACC's timing summary, with no row for each launch",
        "Record the program with `gputime PROGRAM`.",
    ),
    r"==\d+== (NVPROF|PGPROF|No kernels|Error|Warning)": LookAlike(
        "is an nvprof log with no trace in it",
        "Record with `nvprof --print-gpu-trace`, or with `gputime PROGRAM`.",
    ),
    r"\ANVR\0": LookAlike(
        "is an Nsight Compute report, which holds counters and no timeline",
        "Open it with ncu.",
    ),
}
BY_SUFFIX = {
    ".qdstrm": LookAlike(
        "is an unfinished Nsight Systems recording", "Convert it with QdstrmImporter."
    ),
}


def look_alike_in(text: str, is_start_of_file: bool) -> LookAlike | None:
    for pattern, look_alike in _BY_CONTENT.items():
        if (is_start_of_file or r"\A" not in pattern) and re.search(pattern, text):
            return look_alike
    return None
