"""Packs a recording for the repository, without its machine's paths and names.

Usage: python scripts/bundle_recording.py NAME.gputime TARGET.zip WORD...

The words replace the recorded command. The demo's recording is made by
    python scripts/bundle_recording.py demo-JOB.gputime src/gputime/demo/recording.zip python demo.py
The two llama recordings beside it are of examples/unfused_attention.py.
"""

import re
import sys
import tempfile
from pathlib import Path

from msgspec.structs import replace

from gputime.exporters.own_format import sample_parts, table_batches, write_zip
from gputime.profile.database import connect
from gputime.profile.folder import invocation_file, part_folder
from gputime.profile.metadata import write_json
from gputime.profile.parts import PartIndex, Rows, write_part
from gputime.profile.schema import TABLES
from gputime.profile.writer import ProfileWriter
from gputime.sources.opening import open_profile

SOURCE, TARGET, *COMMAND = sys.argv[1:]
# These folders tell gputime whose code a file is.
KEPT_PART = re.compile(r"/(site-packages|lib/python[\d.]+(?!.*/site-packages)|torchinductor\w*)/.*")


def shortened(path: str) -> str:
    if kept := KEPT_PART.search(path):
        return f"...{kept[0]}"
    return "/".join(["...", *Path(path).parts[-3:]]) if path.startswith("/") else path


def without_machine(columns: dict) -> dict:
    for name in columns.keys() & {"file", "generated_file", "module", "stalled_file"}:
        columns[name] = columns[name].map(shortened)
    return {name: column for name, column in columns.items() if name not in ("uuid", "command")}


with open_profile(Path(SOURCE)) as profile, tempfile.TemporaryDirectory() as scratch:
    folder = Path(scratch, f"{Path(TARGET).stem}.gputime")
    connection = connect(Path(scratch), folders=[folder])
    writer = ProfileWriter(folder, connection, origin_ns=0)
    for _, own in profile.each_process():
        state = own.only_process.state
        notes = {name: shortened(value) for name, value in state.notes.items()}
        process = writer.add_process(
            replace(state, host="host", command=COMMAND, notes=notes, variables={})
        )
        for table in filter(own.has, TABLES):
            for columns in table_batches(own, table):
                writer.add(process, table, without_machine(dict(columns)))
    for name, state, parts in sample_parts(profile, profile.manifest):
        (folder / name).mkdir()
        for number, part in enumerate(parts):
            rows = [Rows(each.table, without_machine(dict(each.columns))) for each in part]
            index = PartIndex([], replace(state, host="host", command=[], variables={}))
            write_part(connection, part_folder(folder / name, number), rows, index)
    writer.finish(profile.manifest)
    # The report compares this path with the one that the process used, so both are shortened alike.
    cupti = profile.invocations[0].cupti
    invocation = replace(
        profile.invocations[0], host="host", command=COMMAND, cupti=cupti and shortened(cupti)
    )
    write_json(invocation_file(folder, invocation.id), invocation)
    write_zip(folder, Path(TARGET))
