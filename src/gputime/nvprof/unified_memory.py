"""nvprof's unified-memory section."""

from collections.abc import Iterator, Mapping
from typing import Any

from gputime.nvprof.layout import Column, Raw, Style, header_lines, row_line
from gputime.nvprof.numbers import SIZE, TIME, Scale, fitted
from gputime.profile.profile import Profile

_ROWS = """
    WITH moves AS (FROM copies WHERE cause NOT NULL AND end_ns NOT NULL), events AS (
        SELECT 1 AS place, 'Host To Device' AS title, device, bytes, end_ns - start_ns AS ns
        FROM moves WHERE direction = 'HtoD'
        UNION ALL SELECT 2, 'Device To Host', device, bytes, end_ns - start_ns FROM moves WHERE direction = 'DtoH'
        UNION ALL SELECT 3, 'Gpu page fault groups', device, NULL, end_ns - start_ns
        FROM page_faults WHERE name = 'GPU page fault'
        UNION ALL SELECT 4, 'Page throttles', device, NULL, end_ns - start_ns
        FROM page_faults WHERE name = 'throttling' AND device NOT NULL
        UNION ALL SELECT 5, 'Memory thrashes', device, bytes, NULL
        FROM page_faults WHERE name = 'thrashing' AND device NOT NULL
        UNION ALL SELECT 6, 'Transfers from Device', source_device, bytes, end_ns - start_ns
        FROM moves WHERE direction = 'DtoD'
        UNION ALL SELECT 7, 'Transfers to Device', destination_device, bytes, end_ns - start_ns
        FROM moves WHERE direction = 'DtoD'
    )
    SELECT coalesce(device, 0), place, title, count(*),
           sum(bytes) // count(*), min(bytes), max(bytes), sum(bytes), sum(ns)
    FROM events GROUP BY ALL ORDER BY ALL"""
_LAST_FOR_ONE_GPU = 4
_FIGURES = {
    "Count": 8,
    "Avg Size": 8,
    "Min Size": 8,
    "Max Size": 8,
    "Total Size": 10,
    "Total Time": 10,
}
_ON_CPU = {"CPU page fault": "Page faults", "thrashing": "thrashes", "throttling": "throttles"}


def unified_memory_lines(
    process: Profile, style: Style, devices: Mapping[int, str], only: int | None = None
) -> Iterator[str]:
    rows = [
        row
        for row in process.rows(_ROWS)
        if only is None or (row[0] == only and row[1] <= _LAST_FOR_ONE_GPU)
    ]
    cpu_faults = "SELECT name, count(*) FROM page_faults WHERE on_cpu GROUP BY name"
    on_cpu = dict(process.rows(cpu_faults)) if only is None else {}
    if not rows and not on_cpu:
        return
    yield ""
    yield f"{style.prefix}Unified Memory profiling result:"
    figures = [Column(title, width) for title, width in _FIGURES.items()]
    header = [*figures, Column("Name")]
    if style.time_unit in TIME.units:
        figures[-1] = Column("Total Time", 10 + len(style.time_unit))
    columns = [Column("Device"), *figures, Column("")] if style.csv else [*figures, Column("Name")]
    if style.csv:
        yield from header_lines(columns, style, with_units=False)
    for place, (device, _, title, *values) in enumerate(rows):
        name = devices.get(device, f"GPU ({device})")
        if not style.csv and (place == 0 or rows[place - 1][0] != device):
            yield f'Device "{name}"'
            yield from header_lines(header, style, with_units=False)
        cells = _cells(values, style, place == 0) | {"Device": name, "Name": title, "": title}
        yield row_line(
            header if cells["Total Time"] is None and not style.csv else columns, cells, style
        )
    for name, words in _ON_CPU.items():
        if name in on_cpu:
            yield f"Total CPU {words}: {on_cpu[name]}"


def _cells(values: list[Any], style: Style, is_first: bool) -> dict[str, Any]:
    count, *sizes, total_ns = values
    if style.csv and sizes[-1] is None:  # nvprof put the count of faults where the size belongs
        count, sizes[-1] = None, count

    def written(value: int | None, scale: Scale, width: int) -> Raw | None:
        if value is None:
            return None
        unit = style.unit_for(scale, value)
        # nvprof has chosen no unit in these two places, and scripts may expect what it wrote.
        if scale is TIME and style.time_unit == "col" and not style.csv:
            return Raw(fitted(value / 1e15, width))
        if scale is TIME and style.time_unit not in TIME.units and is_first and count is None:
            return Raw(f"{value / 1e15:f}")
        if style.csv:
            return Raw(scale.in_csv(value, unit) + unit)
        if scale is TIME and style.time_unit in TIME.units:
            return Raw(scale.bare(value, unit, width) + unit)
        return Raw(scale.with_unit(value, width))

    cells = [
        count,
        *(written(size, SIZE, width) for size, width in zip(sizes, (8, 8, 8, 10), strict=True)),
    ]
    return dict(zip(_FIGURES, [*cells, written(total_ns, TIME, 10)], strict=True))
