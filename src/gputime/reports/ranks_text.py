"""The cross-rank report."""

from collections.abc import Sequence

from rich.text import Text

from gputime.analyses.ranks.collectives import CollectiveTotal
from gputime.analyses.ranks.comparison import Ranks, Spread, Straggler
from gputime.reports.names import elide
from gputime.reports.prose import paragraph
from gputime.reports.tables import NOT_IN_BRIEF, Row, Table
from gputime.symbols.spelling import bare_name
from gputime.units import counted, format_bytes, format_measure, format_share, format_time, listed

_CAUSES = {
    "kernels": "its kernels take longer",
    "copies": "its copies take longer",
    "idle_in_cuda_calls": "its GPU waits for CUDA calls",
}
_GROUPS_SHOWN = 3
_SPREAD = ("Mean", "Stddev", "Min", "at rank", "Max", "at rank")


def rank_lines(ranks: Ranks | None, width: int) -> list[Text]:
    if not ranks:
        return []
    sentences = [_straggling(ranks.straggler) if ranks.straggler else "No rank stands out."]
    if ranks.is_straggler_changing:
        sentences = ["The ranks wait for each other, but the slowest changes from step to step."]
    if ranks.with_counters:
        sentences = ["Counters slow a rank down, so record without --metrics to find a straggler."]
    hidden, exposed = ranks.hidden_communication_ns, ranks.exposed_communication_ns
    if hidden or exposed:
        sentences.append(
            f"Of the communication, {format_share(hidden / (hidden + exposed))} is hidden behind kernels, "
            f"and {format_time(exposed / len(ranks.times))} a rank is exposed."
        )
    if waiting := ranks.waiting:
        share = format_share(waiting.waiting_ns / max(1, waiting.waiting_ns + waiting.transfer_ns))
        sentences.append(
            f"Of the collectives' time, {share} is waiting for the last rank to arrive."
        )
    for title, numbers in (("Missing", ranks.missing), ("Ended early", ranks.ended_early)):
        if numbers:
            sentences.append(
                f"{title}: rank{'s' * (len(numbers) > 1)} {listed(list(map(str, numbers)), 8)}."
            )
    count = (
        f"{ranks.count:,} of {ranks.count + len(ranks.missing):,}"
        if ranks.missing
        else f"{ranks.count:,}"
    )
    return [Text(), *paragraph(f"{count} ranks: ", " ".join(sentences), width, limit=5)]


def hang_lines(ranks: Ranks | None, width: int) -> list[Text]:
    if not (hang := ranks.hang if ranks else None):
        return []
    of = f" of {hang.size:,} ranks" if hang.size else ""
    sentences = [f"Collective {hang.sequence:,} of a communicator{of} has not ended."]
    for entered in hang.entered[:_GROUPS_SHOWN]:
        size = "" if entered.bytes is None else f" of {entered.bytes:,} bytes"
        place = f" at {entered.place}" if entered.place else ""
        sentences.append(f"{_ranks(entered.ranks)} called {entered.name}{size}{place}.")
    if len(hang.entered) > 1:
        sentences.append("These calls must be the same on every rank.")
    for absent in hang.absent[:_GROUPS_SHOWN]:
        where = (f", stuck in another {absent.waits_in}" if absent.waits_in else "") + (
            f", last seen at {absent.place}" if absent.place else ""
        )
        sentences.append(
            f"{_ranks(absent.ranks)} never called it{', and exited' if absent.has_ended else where}."
        )
    if hang.unrecorded:
        sentences.append(f"The profile lacks {counted(hang.unrecorded, 'rank')} of it.")
    elif len(hang.entered) == 1 and not hang.absent:
        sentences.append(
            "All its ranks called it alike, so look at the network and at the work before it."
        )
    return [Text(), *paragraph("Hang: ", " ".join(sentences), width, "bold red")]


def _ranks(numbers: Sequence[int]) -> str:
    return f"Rank{'s' * (len(numbers) > 1)} {listed(list(map(str, numbers)), 8)}"


def collective_table(
    totals: Sequence[CollectiveTotal], per_step: bool, is_one_of_many: bool
) -> Table:
    rows = [
        Row(
            [
                format_time(each.ns),
                f"{round(each.count, 2):,g}",
                format_bytes(each.bytes),
                format_measure(each.bus_bytes_per_s, "byte/second"),
                format_share(each.exposed_share),
            ],
            each.name,
            f"{each.ranks:,} ranks" if each.ranks else "",
        )
        for each in totals
    ]
    return Table(
        f"Collectives of process {totals[0].process}"
        if totals and is_one_of_many
        else "Collectives",
        ("Per step" if per_step else "Total", "Calls", "Size", "Bus", "Exposed"),
        rows,
        2,
    )


def rank_tables(ranks: Ranks | None, weight: int = NOT_IN_BRIEF) -> list[Table]:
    if not ranks:
        return []
    waiting_least = sorted(
        ranks.times, key=lambda each: (each.parts["communication"], -each.parts["kernels"])
    )
    rows = []
    for each in waiting_least:
        parts = each.parts
        idle_ns = sum(ns for part, ns in parts.items() if part.startswith("idle"))
        times = (
            parts["kernels"],
            parts["copies"],
            idle_ns,
            parts["communication"],
            each.hidden_communication_ns,
        )
        rows.append(Row(list(map(format_time, times)), f"rank {each.rank}", each.host or ""))
    return [
        Table("Ranks", ("Kernels", "Copies", "Idle", "Exposed", "Hidden"), rows, weight),
        Table(
            "Kernels across ranks",
            _SPREAD,
            _spread_rows(ranks.kernels),
            weight,
            has_kernel_names=True,
        ),
        Table("Ranges across ranks", _SPREAD, _spread_rows(ranks.ranges), weight),
    ]


def _straggling(straggler: Straggler) -> str:
    where = f", in {elide(straggler.function, 70)}" if straggler.function else ""
    if straggler.name and not where:
        is_kernel = straggler.cause == "kernels"
        where = f", in {elide(bare_name(straggler.name) if is_kernel else f'range {straggler.name!r}', 50)}"
    return (
        f"Rank {straggler.rank}{f' on {straggler.host}' if straggler.host else ''} holds the others back by "
        f"{format_time(straggler.extra_ns)}: {_CAUSES.get(straggler.cause, 'its GPU waits for the CPU')}{where}."
    )


def _spread_rows(spreads: Sequence[Spread]) -> list[Row]:
    return [
        Row(
            [
                format_time(each.mean_ns), format_time(each.stddev_ns), format_time(each.min_ns),
                str(each.min_rank), format_time(each.max_ns), str(each.max_rank),
            ],
            each.name,
        )
        for each in spreads
    ]  # fmt: skip
