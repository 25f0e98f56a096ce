"""nvprof's section on clocks, temperature and power."""

from collections.abc import Iterator, Mapping

from gputime.analyses.counters.samples import samples_in_windows
from gputime.nvprof.layout import Column, Raw, Style, header_lines, row_line
from gputime.profile.profile import Profile

_GAUGES = {
    "sm_clock": ("SM Clock (MHz)", 1),
    "memory_clock": ("Memory Clock (MHz)", 1),
    "temperature": ("Temperature (C)", 1),
    "power": ("Power (mW)", 1000),
    "fan": ("Fan (%)", 1),
}


def system_lines(process: Profile, style: Style, devices: Mapping[int, str]) -> Iterator[str]:
    rows = process.rows(
        f"""SELECT device, name, count(*), avg(value), min(value), max(value)
            FROM {samples_in_windows(process)}
            WHERE value NOT NULL AND name IN {list(_GAUGES)}
            GROUP BY device, name ORDER BY device, list_position({list(_GAUGES)}, name)"""
    )
    if not rows:
        return
    yield ""
    yield f"{style.prefix}System profiling result:"
    figures = [Column("Count", 8), *(Column(title, 10) for title in ("Avg", "Min", "Max"))]
    columns = [Column("", 20), *([Column("Device")] if style.csv else []), *figures]
    for place, (device, gauge, count, *values) in enumerate(rows):
        is_new = place == 0 or (not style.csv and rows[place - 1][0] != device)
        if is_new and not style.csv:
            yield f'Device "{devices.get(device)}"'
        if is_new:
            yield from header_lines(columns, style, with_units=False)
        title, factor = _GAUGES[gauge]
        cells = [count, *(Raw(f"{value * factor:.{6 if style.csv else 2}f}") for value in values)]
        named = {column.title: cell for column, cell in zip(figures, cells, strict=True)}
        yield row_line(columns, named | {"": title, "Device": devices.get(device)}, style)
