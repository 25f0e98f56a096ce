"""nvprof's traces: a row for each event, in order of time."""

import heapq
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from gputime.exporters.nvprof import first_contexts
from gputime.nvprof.layout import Column, Raw, Style, table_lines
from gputime.nvprof.names import device_names, kernel_name
from gputime.nvprof.numbers import RATE, SIZE, TIME
from gputime.nvprof.nvtx import UNNAMED
from gputime.nvprof.rows import CALLS, RANGES, WORK, openacc_events
from gputime.profile.profile import Profile

Row = dict[str, Any]

_VALID = "WHERE end_ns > start_ns"
_ON_GPU = """start_ns, end_ns - start_ns AS ns, coalesce(correlation, 0) AS correlation, coalesce(device, 0) AS device,
             coalesce(context, coalesce(device, 0) + 1) AS context, coalesce(stream, 0) AS stream"""
_MEMORIES = {None: "Unknown", "static": None, "static managed": None}
_FAULTS = {
    "CPU page fault": "CPU page faults", "GPU page fault": "GPU page faults", "thrashing": "page thrash",
    "throttling": "page throttle", "remote map": "remote map",
}  # fmt: skip
_LONGEST_CALL = 255
_AXES = [f"{part} {axis}" for part in ("Grid", "Block") for axis in "XYZ"]
_KERNEL_LEGEND = (
    "Regs: Number of registers used per CUDA thread. This number includes registers used internally by the "
    "CUDA driver and/or tools and can be more than what the compiler shows.",
    "SSMem: Static shared memory allocated per CUDA block.",
    "DSMem: Dynamic shared memory allocated per CUDA block.",
)
_COPY_LEGEND = (
    "SrcMemType: The type of source memory accessed by memory operation/copy",
    "DstMemType: The type of destination memory accessed by memory operation/copy",
)


@dataclass(frozen=True)
class Traced:
    gpu: bool = False
    api: bool = False
    openacc: bool = False
    constructs: bool = False

    @property
    def anything(self) -> bool:
        return self.gpu or self.api or self.openacc


def trace_lines(process: Profile, style: Style, traced: Traced) -> Iterator[str]:
    """Yields the trace's lines. It reads the rows twice, as the columns and units depend on all rows."""
    source = _TraceRows(process, style, traced)
    largest: dict[str, Any] = {}
    first_ns = None
    for row in source.rows():
        first_ns = row["Start"] if first_ns is None else first_ns
        for title, value in row.items():
            counts = "Correlation_ID" in row or (row.get("is_openacc") and title != "Size")
            size = (len(value) if isinstance(value, str) else value or 0) if counts else 0
            if counts and title == "Start":
                size -= first_ns
            largest[title] = max(largest.get(title, 0), size)
    if first_ns is None:
        yield "No kernels were profiled."
        return
    rows = (row | {"Start": row["Start"] - first_ns} for row in source.rows())
    yield from table_lines(
        _columns(largest, style, traced, max(map(len, source.streams.values()), default=0)),
        rows,
        style,
    )
    if traced.gpu and not style.csv:
        yield from ("", *_KERNEL_LEGEND)
        if "Throughput" in largest:
            yield from _COPY_LEGEND


def _columns(
    largest: Mapping[str, Any], style: Style, traced: Traced, longest_stream: int
) -> list[Column]:
    def scaled(title: str, width: int, scale: Any, key: str | None = None) -> Column:
        return Column(title, width, scale, style.unit_for(scale, largest.get(key or title)))

    columns = [scaled("Start", 8, TIME), scaled("Duration", 8, TIME)]
    if traced.gpu and style.csv:
        columns += [
            *map(Column, [*_AXES, "Registers Per Thread"]),
            scaled("Static SMem", 8, SIZE),
            scaled("Dynamic SMem", 8, SIZE),
        ]
    elif traced.gpu:
        columns += [Column("Grid Size", 19), Column("Block Size", 14), Column("Regs*", 8)]
        columns += [scaled("SSMem*", 8, SIZE), scaled("DSMem*", 8, SIZE)]
    if "Size" in largest:
        columns.append(scaled("Size", 8, SIZE))
    if "Throughput" in largest:
        columns += [
            scaled("Throughput", 10, RATE),
            Column("SrcMemType", 10),
            Column("DstMemType", 10),
        ]
    if traced.gpu or traced.openacc:
        columns += [
            Column("Device", 15),
            Column("Context", 8),
            Column("Stream", max(8, longest_stream)),
        ]
    if "Src Dev" in largest:
        columns += [
            Column("Src Dev", 15),
            Column("Src Ctx", 8),
            Column("Dst Dev", 15),
            Column("Dst Ctx", 8),
        ]
    if "Unified Memory" in largest:
        columns.append(Column("Unified Memory", 20, SIZE, "B"))
        if traced.gpu:
            columns.append(Column("Virtual Address", 15))
    columns.append(Column("Name"))
    return [*columns, Column("Correlation_ID")] if style.csv else columns


class _TraceRows:
    def __init__(self, process: Profile, style: Style, traced: Traced) -> None:
        self._process = process
        self._style = style
        self._traced = traced
        self._devices = device_names(process)
        self.streams = dict(process.rows("SELECT stream, name FROM streams WHERE name NOT NULL"))

    def rows(self) -> Iterator[Row]:
        """Yields all rows by start. The order of `sources` decides between rows that start together."""
        traced = self._traced
        sources = [self._copies, self._kernels] if traced.gpu else []
        if traced.api:
            sources += [self._calls, self._markers]
        sources.append(self._unified_memory)
        if traced.openacc:
            sources.append(self._openacc)
        return heapq.merge(*(source() for source in sources), key=lambda row: row["Start"])

    def _stream(self, sql: str) -> Iterator[Any]:
        return iter(self._process.stream(sql).rows)

    def _on_gpu(
        self, start_ns: int, ns: int, correlation: int, device: int, context: int, stream: int
    ) -> Row:
        place = {
            "Device": self._devices.get(device),
            "Context": str(context),
            "Stream": self.streams.get(stream, str(stream)),
        }
        return {"Start": start_ns, "Duration": ns, "Correlation_ID": correlation, **place}

    def _copies(self) -> Iterator[Row]:
        contexts = first_contexts(self._process)
        for name, size, source, target, from_gpu, to_gpu, *work in self._stream(
            f"""
            FROM (SELECT name, coalesce(bytes, 0), source_memory, destination_memory,
                         source_device, destination_device, {_ON_GPU}
                  FROM copies {_VALID} AND cause IS NULL
                  UNION ALL SELECT name, coalesce(bytes, 0), memory, 'static', NULL, NULL, {_ON_GPU}
                  FROM memsets {_VALID})
            ORDER BY start_ns, name = 'memset', correlation
            """
        ):
            row = self._on_gpu(*work) | {"Name": f"[CUDA {name}]", "Size": size}
            row["Throughput"] = int(size * 1e9 / row["Duration"])
            for title, memory in (("SrcMemType", source), ("DstMemType", target)):
                row[title] = _MEMORIES[memory] if memory in _MEMORIES else memory.title()
            for side, device in (
                (("Src", from_gpu or 0), ("Dst", to_gpu or 0)) if name.endswith("PtoP") else ()
            ):
                row |= {
                    f"{side} Dev": self._devices.get(device),
                    f"{side} Ctx": str(contexts.get(device) or device + 1),
                }
            yield row

    def _kernels(self) -> Iterator[Row]:
        figures = [*(f"{part}_{axis}" for part in ("grid", "block") for axis in "xyz"), "registers"]
        known = ", ".join(
            f"coalesce({each}, 0)"
            for each in (*figures, "static_shared_bytes", "dynamic_shared_bytes")
        )
        for name, symbol, *values in self._stream(
            f"SELECT name, symbol, {known}, {_ON_GPU} FROM kernels {_VALID} ORDER BY start_ns, correlation"
        ):
            row = self._on_gpu(*values[9:]) | {
                "Name": kernel_name(name, symbol, self._style.demangles)
            }
            if self._style.csv:
                titles = (*_AXES, "Registers Per Thread", "Static SMem", "Dynamic SMem")
                yield row | dict(zip(titles, values, strict=False))
                continue
            shapes = ["({} {} {})".format(*values[first : first + 3]) for first in (0, 3)]
            titles = ("Grid Size", "Block Size", "Regs*", "SSMem*", "DSMem*")
            row["Name"] += f" [{row['Correlation_ID']}]"
            yield row | dict(zip(titles, [*shapes, *values[6:9]], strict=True))

    def _calls(self) -> Iterator[Row]:
        for start_ns, ns, call, correlation, name, symbol in self._stream(
            f"""
            SELECT start_ns, end_ns - start_ns, name, coalesce(correlation, 0), kernel, symbol FROM {CALLS}
            LEFT JOIN (SELECT correlation, arg_max(name, start_ns) AS kernel, arg_max(symbol, start_ns) AS symbol
                       FROM {WORK} WHERE kind = 'kernel' GROUP BY correlation) USING (correlation)
            ORDER BY start_ns, starts_with(name, 'cuda'), correlation
            """
        ):
            if name and not self._style.csv:
                call += f" ({kernel_name(name, symbol, self._style.demangles)} [{correlation}])"
                call = call[:_LONGEST_CALL]
            yield {"Start": start_ns, "Duration": ns, "Name": call, "Correlation_ID": correlation}

    def _markers(self) -> Iterator[Row]:
        for time_ns, edge, name, domain in self._stream(
            f"""
            SELECT start_ns, if(kind = 'mark', 'Marker', 'Range start'), name, domain FROM {RANGES}
            UNION ALL SELECT end_ns, 'Range end', name, domain FROM {RANGES} WHERE kind <> 'mark' AND end_ns NOT NULL
            ORDER BY 1, 2 DESC
            """
        ):
            yield {"Start": time_ns, "Name": f"[{edge}] {name} (Domain: {domain or UNNAMED})"}

    def _unified_memory(self) -> Iterator[Row]:
        for start_ns, ns, name, amount, address, device, other, on_cpu in self._stream(
            """
            SELECT start_ns, end_ns - start_ns, 'Memcpy ' || direction, bytes, address,
                   if(direction = 'DtoD', source_device, coalesce(device, 0)),
                   if(direction = 'DtoD', destination_device, NULL), false
            FROM copies WHERE cause NOT NULL AND end_ns NOT NULL
            UNION ALL
            SELECT start_ns, nullif(end_ns - start_ns, 0), name, coalesce(instruction, bytes, faults),
                   address, device, NULL, on_cpu
            FROM page_faults WHERE start_ns NOT NULL AND name NOT NULL ORDER BY 1
            """
        ):
            if name.endswith("page fault"):
                amount = (
                    f"PC {(amount or 0) & 0xFFFFFFFF:#x}"
                    if name.startswith("CPU")
                    else str(amount or 0)
                )
            elif amount is not None and not self._style.has_unit_row:
                amount = Raw(SIZE.with_unit(amount, 20))
            places = [self._devices[each] for each in (device, other) if each in self._devices]
            if on_cpu and name != "CPU page fault":
                places.insert(0, "CPU")
            row = {
                "Start": start_ns,
                "Duration": ns,
                "Device": ", ".join(places) if places and self._traced.gpu else None,
                "Unified Memory": amount,
            }
            yield row | {
                "Virtual Address": f"{address or 0:#x}",
                "Name": f"[Unified Memory {_FAULTS.get(name, name)}]",
            }

    def _openacc(self) -> Iterator[Row]:
        for event in openacc_events(self._process, self._traced.constructs):
            row = self._on_gpu(
                event.start_ns,
                event.end_ns - event.start_ns,
                0,
                event.device,
                event.context,
                event.stream,
            )
            del row["Correlation_ID"]
            yield row | {"Name": event.name, "Size": event.bytes, "is_openacc": True}
