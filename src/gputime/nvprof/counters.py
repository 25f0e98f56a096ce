"""nvprof's metric and event results."""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from typing import Any

from gputime.cuda.nvprof_metrics import EVENT, UNITS, NvprofMetric, find_nvprof_metric
from gputime.nvprof.layout import Column, Raw, Style, header_lines, row_line
from gputime.nvprof.names import device_names, kernel_name
from gputime.nvprof.numbers import RATE, fitted, whole
from gputime.profile.profile import Profile

_LEVELS = ("Idle", *["Low"] * 3, *["Mid"] * 3, *["High"] * 3, "Max")
_KINDS = {unit: kind for kind, unit in UNITS.items()}
_MEASURED = """(
    SELECT coalesce(device, 0) AS device, kernels.name AS kernel, symbol, correlation, context, stream,
           metrics.name AS metric, unit, position, value, end_ns - start_ns AS ns
    FROM metrics JOIN kernels USING (correlation) WHERE metrics.name NOT NULL AND isfinite(value))"""


def counter_summary_lines(process: Profile, style: Style) -> Iterator[str]:
    # A throughput's mean is by time, of amounts that nvprof cut to whole bytes per millisecond.
    rows = process.rows(
        f"""
        SELECT device, kernel, symbol, metric, any_value(unit), min(position), count(*), min(value), max(value),
               if(any_value(unit) = 'byte/second' AND count(ns) = count(*) AND sum(ns) > 0,
                  floor(sum(floor(value * ns / 1e6)) * 1e6 / sum(ns)), avg(value)), sum(value)
        FROM {_MEASURED} GROUP BY device, kernel, symbol, metric
        ORDER BY device, min(min(correlation)) OVER (PARTITION BY device, kernel, symbol), min(position)
        """
    )
    devices = device_names(process)
    events, metrics = (
        [row for row in rows if row[3].startswith(EVENT) == wanted] for wanted in (True, False)
    )
    if events:
        yield f"{style.prefix}Event result:"
        yield from _summary(
            events, [Column("Event Name", 40)], ("Min", "Max", "Avg", "Total"), devices, style
        )
        if metrics:
            yield ""
    if metrics:
        longest = max(len(_described(*row[3:6]).title) + 1 for row in metrics)
        names = [
            Column("Metric Name", max(40, *(len(row[3]) for row in metrics))),
            Column("Metric Description", max(40, longest)),
        ]
        yield f"{style.prefix}Metric result:"
        yield from _summary(metrics, names, ("Min", "Max", "Avg"), devices, style)


def _summary(
    rows: Sequence[Any],
    names: list[Column],
    figures: Sequence[str],
    devices: Mapping[int, str],
    style: Style,
) -> Iterator[str]:
    columns = [Column("Invocations", 11), *names, *(Column(title, 10) for title in figures)]
    if style.csv:
        columns = [Column("Device"), Column("Kernel"), *columns]
    yield from header_lines(columns, style, with_units=False)
    for device, of_device in groupby(rows, lambda row: row[0]):
        if not style.csv:
            yield f'Device "{devices[device]}"'
        for (name, symbol), of_kernel in groupby(of_device, lambda row: row[1:3]):
            kernel = kernel_name(name, symbol, style.demangles)
            if not style.csv:
                yield f"    Kernel: {Column('').text(kernel, style)}"
            for *_, metric_name, unit, position, count, least, most, mean, total in of_kernel:
                metric = _described(metric_name, unit, position)
                values = (_written(each, metric.kind, style) for each in (least, most, mean, total))
                cells = {"Device": devices[device], "Kernel": kernel, "Invocations": count}
                cells |= dict(
                    zip(
                        (each.title for each in names),
                        (metric.name.removeprefix(EVENT), metric.title),
                        strict=False,
                    )
                )
                yield row_line(columns, cells | dict(zip(figures, values, strict=False)), style)


def counter_trace_lines(process: Profile, style: Style) -> Iterator[str]:
    described = process.rows(
        f"""SELECT metric, any_value(unit), min(position), max(value) FROM {_MEASURED}
            GROUP BY metric ORDER BY NOT starts_with(metric, '{EVENT}'), min(position)"""
    )
    metrics = {name: _described(name, unit, position) for name, unit, position, _ in described}
    figures = {
        name: Column(
            name.removeprefix(EVENT),
            max(10, len(name.removeprefix(EVENT))),
            unit={"percent": "%", "throughput": RATE.unit_for(largest)}.get(metrics[name].kind, ""),
        )
        for name, _, _, largest in described
    }
    places = [Column("Device", 15), Column("Context", 8), Column("Stream", 8), Column("Kernel", 20)]
    if style.csv:
        places.append(Column("Correlation_ID"))
    yield from header_lines([*places, *figures.values()], style, with_units=True)

    devices, separator = device_names(process), "," if style.csv else "  "
    for device, context, stream, name, symbol, correlation, values in process.stream(
        f"""SELECT device, coalesce(context, device + 1), coalesce(stream, 0), kernel, symbol, correlation,
                   list((metric, value)) FROM {_MEASURED} GROUP BY ALL ORDER BY correlation"""
    ).rows:
        place = (
            devices[device],
            str(context),
            str(stream),
            kernel_name(name, symbol, style.demangles),
            correlation,
        )
        cells = [
            row_line(
                places, {each.title: cell for each, cell in zip(places, place, strict=False)}, style
            )
        ]
        for metric, column in figures.items():
            value = dict(values).get(metric)
            cell = None if value is None else _written(value, metrics[metric].kind, style, column)
            cells.append(row_line([column], {column.title: cell}, style))
        yield separator.join(cells)


def _described(name: str, unit: str | None, position: int | None) -> NvprofMetric:
    """Today's counters get the nearest of nvprof's kinds."""
    if known := find_nvprof_metric(name, position):
        return known
    is_count = name.endswith(".sum") or name.startswith(EVENT)
    return NvprofMetric(name, name, _KINDS.get(unit or "", "count" if is_count else "real"), 0)


def _written(value: float, kind: str, style: Style, column: Column | None = None) -> str:
    """With a column, the unit is in that column's heading."""
    width = column.width if column else 10
    if kind == "level":
        level = max(0, min(10, math.floor(value) or math.ceil(value)))
        return f"{_LEVELS[level]} ({level})"
    if kind == "count":
        return Raw(int(value) if style.csv else whole(value, width))
    if kind == "percent":
        return Raw(f"{value:.{6 if style.csv else 2}f}{'' if column else '%'}")
    if kind == "throughput":
        unit = column.unit if column else RATE.unit_for(value)
        if style.csv:
            return Raw(RATE.in_csv(value, unit) + ("" if column else unit))
        return Raw(RATE.bare(value, unit, width) if column else RATE.with_unit(value, width))
    return Raw(f"{value:f}" if style.csv else fitted(value, width, scientific_below=-math.inf))
