from pathlib import Path

from gputime.importers.nsys.database import import_nsys_database, is_nsys_database
from gputime.importers.nsys.gpu_trace import import_gpu_trace, is_gpu_trace
from gputime.importers.nsys.report import export_to_sqlite
from gputime.importers.shared.format import BinaryFormat, SqliteFormat, TextFormat, sqlite_reader
from gputime.importers.shared.sink import Sink

_read_export = sqlite_reader(import_nsys_database)


def _read_report(path: Path, sink: Sink) -> None:
    _read_export(export_to_sqlite(path, sink.scratch), sink)


FORMATS = (
    BinaryFormat(
        "Nsight Systems report",
        _read_report,
        export_suffix=".sqlite",
        magic=b"NVIDIA Tegra Profiler Report",
    ),
    SqliteFormat("Nsight Systems export", _read_export, recognises=is_nsys_database),
    TextFormat("Nsight Systems GPU trace", import_gpu_trace, recognises=is_gpu_trace),
)
