from collections import defaultdict
from typing import Any

from gputime.importers.shared.sink import Sink
from gputime.profile.writer import NewProcess, columns_from_records

_ROWS_A_BATCH = 100_000


class RecordBatches:
    """Collects one process's rows one at a time, and passes them to the sink as columns."""

    def __init__(self, sink: Sink, process: NewProcess) -> None:
        self.process = process
        self._sink = sink
        self._records: defaultdict[str, list[dict[str, Any]]] = defaultdict(list)

    def add(self, table: str, record: dict[str, Any]) -> None:
        records = self._records[table]
        records.append(record)
        if len(records) >= _ROWS_A_BATCH:
            self._pass_on(table)

    def finish(self) -> None:
        for table in list(self._records):
            self._pass_on(table)

    def _pass_on(self, table: str) -> None:
        self._sink.add(self.process, table, columns_from_records(table, self._records.pop(table)))
