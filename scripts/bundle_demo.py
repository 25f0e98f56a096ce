"""Makes a recording of `gputime demo` the one that ships, without its machine's paths and names.

Usage: python scripts/bundle_demo.py demo-JOB.gputime
"""

import sys
import tempfile
from pathlib import Path

from msgspec.structs import replace

from gputime.exporters.own_format import table_batches, write_zip
from gputime.profile.database import connect
from gputime.profile.folder import invocation_file
from gputime.profile.metadata import write_json
from gputime.profile.schema import TABLES
from gputime.profile.writer import ProfileWriter
from gputime.sources.opening import open_profile

TARGET = Path(__file__).parents[1] / "src/gputime/demo/recording.zip"
COMMAND = ["python", "demo.py"]


def without_machine(columns: dict) -> dict:
    if "file" in columns:
        columns["file"] = columns["file"].map(
            lambda path: "/".join(["...", *Path(path).parts[-3:]])
        )
    return {name: column for name, column in columns.items() if name != "uuid"}


with open_profile(Path(sys.argv[1])) as profile, tempfile.TemporaryDirectory() as scratch:
    folder = Path(scratch, "demo.gputime")
    writer = ProfileWriter(folder, connect(Path(scratch), folders=[folder]), origin_ns=0)
    state = profile.processes[0].state
    notes = state.notes | {"cupti_path": Path(state.notes["cupti_path"]).name}
    process = writer.add_process(
        replace(state, host="demo", command=COMMAND, notes=notes, variables={})
    )
    for table in filter(profile.has, TABLES):
        for columns in table_batches(profile, table):
            writer.add(process, table, without_machine(dict(columns)))
    writer.finish(profile.manifest)
    invocation = replace(profile.invocations[0], host="demo", command=COMMAND, cupti=None)
    write_json(invocation_file(folder, invocation.id), invocation)
    write_zip(folder, TARGET)
