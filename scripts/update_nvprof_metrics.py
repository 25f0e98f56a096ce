"""Renews src/gputime/cuda/nvprof_metrics.json from the last CUPTI that knows nvprof's metrics.

Usage: python scripts/update_nvprof_metrics.py PATH/libcupti.so.12
"""

import ctypes
import json
import sys
from pathlib import Path

NAME, TITLE, VALUE_KIND = 0, 1, 4
KINDS = ("real", "count", "percent", "throughput", "count", "level")
TARGET = Path(__file__).parents[1] / "src/gputime/cuda/nvprof_metrics.json"


def listed(count_them, list_them, *owner: int) -> list[int]:
    count = ctypes.c_uint32()
    count_them(*owner, ctypes.byref(count))
    ids = (ctypes.c_uint32 * count.value)()
    list_them(*owner, ctypes.byref(ctypes.c_size_t(ctypes.sizeof(ids))), ids)
    return list(ids)


def events(cupti: ctypes.CDLL) -> set[tuple[str, int]]:
    found, name = set(), ctypes.create_string_buffer(256)
    for domain in listed(cupti.cuptiGetNumEventDomains, cupti.cuptiEnumEventDomains):
        for id in listed(
            cupti.cuptiEventDomainGetNumEvents, cupti.cuptiEventDomainEnumEvents, domain
        ):
            cupti.cuptiEventGetAttribute(id, NAME, ctypes.byref(ctypes.c_size_t(len(name))), name)
            found.add((name.value.decode(), id))
    return found


def main(path: str) -> None:
    cupti = ctypes.CDLL(path)
    ids = listed(cupti.cuptiGetNumMetrics, cupti.cuptiEnumMetrics)

    def attribute(id: int, which: int) -> bytes:
        value = ctypes.create_string_buffer(1024)
        cupti.cuptiMetricGetAttribute(id, which, ctypes.byref(ctypes.c_size_t(len(value))), value)
        return value.value

    metrics: dict[tuple[str, str, str], list[int]] = {}
    for id in sorted(ids):
        kind = KINDS[int.from_bytes(attribute(id, VALUE_KIND), "little")]
        key = attribute(id, NAME).decode(), attribute(id, TITLE).decode(), kind
        metrics.setdefault(key, []).append(id)
    for name, id in sorted(events(cupti)):
        metrics.setdefault((f"event:{name}", "", "count"), []).append(id)
    rows = (json.dumps([*key, ids]) for key, ids in sorted(metrics.items()))
    TARGET.write_text("[\n" + ",\n".join(rows) + "\n]\n")


if __name__ == "__main__":
    main(sys.argv[1])
