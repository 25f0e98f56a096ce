"""Tells a file's format from its content, or says what it is instead."""

import re
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from gputime.errors import GputimeError
from gputime.importers import cupti_log, json_events, nvprof_log_rows
from gputime.importers.context import Import
from gputime.importers.nsys_database import import_nsys_database, is_nsys_database
from gputime.importers.nsys_report import export_to_sqlite
from gputime.importers.nvprof_database import import_nvprof_database, is_nvprof_database
from gputime.importers.nvprof_log import import_nvprof_log
from gputime.importers.sqlite_source import SqliteSource
from gputime.importers.text_source import TextSource, straighten
from gputime.importers.torch_trace import import_torch_trace

MAX_PREAMBLE_BYTES = 64 << 20  # of a program's own output, above the first record
_BLOCK_BYTES = 256 << 10
_SQLITE = b"SQLite format 3\0"
_NSYS_REPORT = b"NVIDIA Tegra Profiler Report"


@dataclass(frozen=True)
class Format:
    name: str
    read: Callable[[Path, Import], None]


def _from_sqlite(read: Callable[[SqliteSource, Import], None]) -> Callable[[Path, Import], None]:
    def read_file(path: Path, job: Import) -> None:
        with closing(SqliteSource(path)) as source:
            read(source, job)
            if source.is_damaged:
                job.cut_off(path)

    return read_file


NSYS_EXPORT = Format("Nsight Systems export", _from_sqlite(import_nsys_database))
NSYS_REPORT = Format(
    "Nsight Systems report",
    lambda path, job: NSYS_EXPORT.read(export_to_sqlite(path, job.scratch), job),
)
_NVPROF_DATABASE = Format("nvprof database", _from_sqlite(import_nvprof_database))
_TORCH_TRACE = Format("torch.profiler trace", import_torch_trace)
_NVPROF_LOG = Format("nvprof log", import_nvprof_log)
_CUPTI_LOG = Format("CUPTI sample log", cupti_log.import_cupti_log)

# What people take for profiles: its sign, what it is, and how to get one that can be read.
_LOOK_ALIKES = (
    (r"\A\s*\Z", "is empty", "Record or copy it again."),
    (
        r"\Aversion https://git-lfs",
        "is a Git LFS pointer, not the file itself",
        "Run `git lfs pull`.",
    ),
    (
        r"\A\s*<\?xml[^>]*>\s*<session",
        "is a Visual Profiler session, which holds settings and no data",
        "Open the file that `nvprof -o FILE` wrote, or export one from the Visual Profiler.",
    ),
    (r"(?i)\A\s*<(!doctype html|html)", "is a web page", "Download the raw file instead."),
    (r"\ASQLite format 3", "is a compressed database", "Gunzip it first."),
    (
        r'Time ?\(%\)|"?Metric Name"?|Self CPU %',
        "is a summary, with no row for each kernel launch",
        "Record with `nvprof --print-gpu-trace` or `-o FILE`, export nsys reports with `nsys export "
        "--type sqlite`, or call torch.profiler's export_chrome_trace.",
    ),
    (
        r"Accelerator Kernel Timing data",
        "is OpenACC's timing summary, with no row for each launch",
        "Record the program with `gputime PROGRAM`.",
    ),
    (
        r"==\d+== (NVPROF|PGPROF|No kernels|Error|Warning)",
        "is an nvprof log with no trace in it",
        "Record with `nvprof --print-gpu-trace`, or with `gputime PROGRAM`.",
    ),
    (
        r"\ANVR\0",
        "is an Nsight Compute report, which holds counters and no timeline",
        "Open it with ncu.",
    ),
)
_ENDINGS = {
    ".qdstrm": ("is an unfinished Nsight Systems recording", "Convert it with QdstrmImporter."),
}


def detect(path: Path) -> Format:
    with path.open("rb") as file:
        start = file.read(64)
    if start.startswith(_SQLITE):
        return _sqlite_format(path)
    if start.startswith(_NSYS_REPORT):
        return NSYS_REPORT

    look_alike, previous, searched = None, "", 0
    for block in TextSource(path).blocks(_BLOCK_BYTES):
        text = previous[-8192:] + straighten(block.decode("utf-8", "replace")).replace("\r", "\n")
        if found := _text_format(text):
            return found
        signs = (
            each[1:]
            for each in _LOOK_ALIKES
            if not (searched and r"\A" in each[0]) and re.search(each[0], text)
        )
        look_alike = look_alike or next(signs, None)
        previous, searched = text, searched + len(block)
        if searched > MAX_PREAMBLE_BYTES or block.count(0) > len(block) // 100:
            break
    what, fix = (
        look_alike
        or _ENDINGS.get(path.suffix)
        or (
            "is not a profile that gputime reads",
            "It reads its own folders and zips, nvprof databases and GPU-trace logs, Nsight Systems "
            "reports and SQLite exports, torch.profiler JSON, and the logs of CUPTI's samples.",
        )
    )
    raise GputimeError(f"{path} {what}.", fix)


def _sqlite_format(path: Path) -> Format:
    with closing(SqliteSource(path)) as source:
        if is_nvprof_database(source):
            return _NVPROF_DATABASE
        if is_nsys_database(source):
            return NSYS_EXPORT
    raise GputimeError(
        f"{path} is a SQLite file, but neither nvprof's nor Nsight Systems'.",
        "Open a file from `nvprof -o FILE` or `nsys export --type sqlite`.",
    )


def _text_format(text: str) -> Format | None:
    if json_events.EVENTS_START.search(text.encode()):
        return _TORCH_TRACE
    if any(map(nvprof_log_rows.reader_for, text.split("\n"))):
        return _NVPROF_LOG
    return _CUPTI_LOG if cupti_log.RECORD.search(text) else None
