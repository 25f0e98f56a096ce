"""The cross-rank report."""

from collections.abc import Sequence

from rich.text import Text

from gputime.analyses.ranks.comparison import Ranks, Spread, Straggler
from gputime.reports.names import elide
from gputime.reports.prose import paragraph
from gputime.reports.tables import NOT_IN_BRIEF, Row, Table
from gputime.symbols.spelling import bare_name
from gputime.units import format_share, format_time, listed

_CAUSES = {
    "kernels": "its kernels take longer",
    "copies": "its copies take longer",
    "idle_in_cuda_calls": "its GPU waits for CUDA calls",
}
_SPREAD = ("Mean", "Stddev", "Min", "at rank", "Max", "at rank")


def rank_lines(ranks: Ranks | None, width: int) -> list[Text]:
    if not ranks:
        return []
    sentences = [_straggling(ranks.straggler) if ranks.straggler else "No rank stands out."]
    if ranks.with_counters:
        sentences = ["Counters slow a rank down, so record without --metrics to find a straggler."]
    hidden, exposed = ranks.hidden_communication_ns, ranks.exposed_communication_ns
    if hidden or exposed:
        sentences.append(
            f"Of the communication, {format_share(hidden / (hidden + exposed))} is hidden behind kernels, "
            f"and {format_time(exposed / len(ranks.times))} a rank is exposed."
        )
    for title, numbers in (("Missing", ranks.missing), ("Ended early", ranks.ended_early)):
        if numbers:
            sentences.append(f"{title}: rank {listed(list(map(str, numbers)), 8)}.")
    count = (
        f"{ranks.count:,} of {ranks.count + len(ranks.missing):,}"
        if ranks.missing
        else f"{ranks.count:,}"
    )
    return [Text(), *paragraph(f"{count} ranks: ", " ".join(sentences), width, limit=5)]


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
    where = ""
    if straggler.name:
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
