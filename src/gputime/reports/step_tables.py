"""The tables that give the time of one step, and those that group GPU time by its origin."""

import re
from collections.abc import Sequence

from gputime.analyses.origins.breakdown import Breakdown, Part
from gputime.analyses.steps.cost import StepCost
from gputime.analyses.steps.per_step import StepRange, StepWork
from gputime.reports.range_names import is_worth_a_row, range_title
from gputime.reports.tables import Row, Table
from gputime.symbols.spelling import without_signature
from gputime.units import format_bytes, format_measure, format_share, format_time

_TITLES = {
    "layer": "Layers",
    "operator": "Operators",
    "line": "Source lines",
    "phase": "Phases",
    "kind": "Kinds of work",
}
_NAMELESS = {"layer": "(no layer)", "operator": "(no operator)", "line": "(no line of yours)"}


def step_tables(step: StepCost, has_layers: bool, sort: str, brief: bool) -> list[Table]:
    work = sorted(step.gpu, key=lambda row: _order(row, sort))
    has_shapes = step.watched or any(each.flops_per_s for each in step.operators)
    operators = Breakdown("operator", step.steps, step.operators if has_shapes or not brief else [])
    all_ns = sum(each.ns for each in work)
    ranges = [
        each
        for each in step.ranges
        if not brief or is_worth_a_row(each.name, each.domain, each.gpu_ns, all_ns)
    ]
    return [
        breakdown_table(operators, 3),
        Table(
            "GPU work",
            ("Per step", "Share", "Calls", "Kind"),
            list(map(_work_row, work)),
            3 if has_layers else 4,
            ("Kind",),
            has_kernel_names=True,
        ),
        breakdown_table(Breakdown("line", step.steps, step.source_lines), 1 if has_layers else 2),
        Table(
            "Ranges, per step", ("GPU time", "CPU time", "Calls"), list(map(_range_row, ranges)), 2
        ),
        Table(
            "CUDA calls",
            ("Per step", "Calls", "Mean"),
            [
                Row(
                    [format_time(row.ns), _count(row.calls), format_time(row.ns / row.calls)],
                    row.name,
                )
                for row in step.calls
            ],
            1,
        ),
    ]


def breakdown_table(breakdown: Breakdown, weight: int) -> Table:
    rows = breakdown.rows
    columns = {
        "Per step" if breakdown.steps else "GPU time": [format_time(row.gpu_ns) for row in rows],
        "Share": [format_share(row.share) for row in rows],
    }
    has_flops = any(row.flops_per_s for row in rows)
    if any(row.backward_ns for row in rows) and breakdown.by != "phase" and not has_flops:
        if breakdown.by == "layer":  # whose names need the room
            del columns["Share"]
        columns["Forward"] = [format_time(row.forward_ns or None) for row in rows]
        columns["Backward"] = [format_time(row.backward_ns or None) for row in rows]
    else:
        columns["Count"] = [_count(row.count) for row in rows]
    if has_flops:
        del columns["Share"]
        columns["Rate"] = [format_measure(row.flops_per_s, "flop/second") for row in rows]
        columns["Of peak"] = [format_share(row.share_of_peak) for row in rows]
    figures = zip(*columns.values(), strict=True)
    return Table(
        _TITLES[breakdown.by],
        list(columns),
        [_part_row(row, breakdown.by, own) for row, own in zip(rows, figures, strict=True)],
        weight,
        [each for each in ("Share", "Count") if each in columns],
    )


def _part_row(row: Part, by: str, figures: Sequence[str]) -> Row:
    place = f"{row.package}'s {row.place}" if row.package else row.place
    name = row.name or _NAMELESS[by]
    remark = ", ".join(str(each) for each in (row.type, place) if each)
    if by == "line":
        remark = without_signature(row.place.function or "")[:40] if row.place else ""
        name = name if row.name or row.backward_ns < row.gpu_ns else "PyTorch's backward pass"
    elif by == "operator" and row.inputs:
        name, remark = f"{name.removeprefix('aten::')} {_shapes(row.inputs)}", ""
    elif by in ("phase", "kind"):
        remark = ""
    return Row(figures, name, remark)


def _shapes(inputs: str) -> str:
    """Returns `bfloat16[8,512] [512,64]`: no scalars, and a tensor's type only if it changes."""
    tensors = re.findall(r"(\w+)(\[[\d,]+\])", inputs)
    types = ["", *(type_ for type_, _ in tensors)]
    return " ".join(
        type_ * (type_ != before) + shape
        for (type_, shape), before in zip(tensors, types, strict=False)
    )


def _order(row: StepWork, sort: str) -> str | float:
    return (
        row.name
        if sort == "name"
        else -{"calls": row.calls, "mean": row.ns / row.calls}.get(sort, row.ns)
    )


def _work_row(row: StepWork) -> Row:
    remark = format_bytes(row.bytes) if row.bytes is not None else ""
    if row.bytes and row.ns:
        remark += f" {format_bytes(row.bytes * 1e9 / row.ns)}/s{', pageable' * row.is_pageable}"
    kind = "-" if row.kind == "other" else row.kind
    figures = [
        format_time(row.ns),
        format_share(row.share),
        _count(row.calls),
        kind,
    ]
    return Row(figures, row.name, remark)


def _range_row(row: StepRange) -> Row:
    figures = [
        format_time(row.gpu_ns),
        format_time(row.ns),
        "-" if row.calls is None else _count(row.calls),
    ]
    return Row(
        figures,
        range_title(row.name, row.domain),
        "captured in a graph" if row.calls is None else "",
    )


def _count(count: float) -> str:
    if 0 < count < 0.01:
        return "<0.01"
    return f"{count:,.0f}" if count >= 10 else f"{count:.2g}"
