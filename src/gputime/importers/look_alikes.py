"""Recognises files that people mistake for profiles, to say what they are and what to open instead."""

import re
from dataclasses import dataclass


@dataclass(frozen=True)
class LookAlike:
    what: str  # completes a sentence that starts with the file's path
    fix: str


ROCPROF_TRACE = r'"CPU (HIP|HSA) API"|"BeginNs"\s*:|"cat"\s*:\s*"hip_api"|"rocprofiler-sdk-tool"'
_ROCPROF = LookAlike(
    "is from AMD's rocprof",
    "gputime reads AMD GPUs only from torch.profiler: call its export_chrome_trace.",
)
_XPLANE = LookAlike(
    "is the binary profile of JAX's or TensorFlow's profiler",
    "Open the .trace.json.gz file that JAX writes beside it.",
)
_PROTON = LookAlike(
    "is a summary by Triton's Proton, with no row for each kernel launch",
    "Record the program with `gputime PROGRAM`, or with torch.profiler.",
)
_PERFETTO = LookAlike(
    "is a binary Perfetto trace", "Open the profile or the JSON trace that it was made from."
)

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
    rf'{ROCPROF_TRACE}|"?KernelName"?,"?gpu-id|"?Kind"?,"?Agent_Id': _ROCPROF,
    r'"frame"\s*:\s*\{\s*"name"\s*:\s*"ROOT"': _PROTON,
    r"Start \(\w+\) +Duration \(\w+\) +CorrId": LookAlike(
        "is a table of `nsys stats` for people to read", "Run it again with `--format csv`."
    ),
    r"Start \(\w+\)\W+Duration \(\w+\)\W+Name|API Start \(\w+\)": LookAlike(
        "is a report of `nsys stats`, but not its GPU trace",
        "Run it with `--report cuda_gpu_trace --format csv`, or open the .sqlite file.",
    ),
    r"Metric Name\W+Metric Unit\W+Minimum": LookAlike(
        "is a summary by Nsight Compute, with no row for each kernel launch",
        "Run ncu without `--print-summary`, or open the .ncu-rep file.",
    ),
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
}
BY_SUFFIX = {
    ".qdstrm": LookAlike(
        "is an unfinished Nsight Systems recording", "Convert it with QdstrmImporter."
    ),
    ".xplane.pb": _XPLANE,
    ".hatchet": _PROTON,
    ".pftrace": _PERFETTO,
    ".perfetto-trace": _PERFETTO,
    ".pickle": LookAlike(
        "is a pickle, such as PyTorch's memory snapshot, which gputime never loads",
        "Record the program with `gputime --memory PROGRAM`.",
    ),
    **dict.fromkeys(
        (".zst", ".xz", ".bz2", ".tar", ".tgz", ".tar.gz", ".7z"),
        LookAlike("is packed in a way that gputime does not unpack", "Unpack it first."),
    ),
}


def look_alike_in(text: str, is_start_of_file: bool) -> LookAlike | None:
    for pattern, look_alike in _BY_CONTENT.items():
        if (is_start_of_file or r"\A" not in pattern) and re.search(pattern, text):
            return look_alike
    return None
