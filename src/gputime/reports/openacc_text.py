"""OpenACC's regions, as tables."""

from collections.abc import Sequence

from gputime.analyses.totals.openacc import Region, Times, Transfers
from gputime.reports.names import launch_shape
from gputime.reports.tables import NOT_IN_BRIEF, Row, Table
from gputime.symbols.spelling import bare_name
from gputime.units import counted, format_bytes, format_time


def openacc_tables(regions: Sequence[Region]) -> list[Table]:
    def moved(transfers: Transfers | None) -> str:
        return format_bytes(transfers.bytes) if transfers and transfers.times.count else "-"

    def shape(region: Region) -> str:
        if len(region.launches) != 1:
            return counted(len(region.launches), "launch shape") if region.launches else ""
        (launch,) = region.launches
        return launch_shape(launch.grid, launch.block)

    overview = [
        Row(
            [
                format_time(each.elapsed.total_ns),
                format_time(each.device_ns),
                f"{each.reached:,}",
                moved(each.uploads),
                moved(each.downloads),
            ],
            each.name,
            shape(each),
        )
        for each in regions
    ]
    details = [row for region in regions for row in _details(region)]
    return [
        Table(
            "OpenACC regions", ("Elapsed", "Device", "Reached", "Upload", "Download"), overview, 4
        ),
        Table("OpenACC in detail", ("Total", "Count", "Mean", "Min", "Max"), details, NOT_IN_BRIEF),
    ]


def _details(region: Region) -> list[Row]:
    parts: list[tuple[str, Times]] = [("elapsed", region.elapsed)]
    parts += [
        (bare_name(each.kernel) + launch_shape(each.grid, each.block), each.times)
        for each in region.launches
    ]
    for words, transfers in (("upload", region.uploads), ("download", region.downloads)):
        if transfers and transfers.times.count:
            parts.append((f"{words} {format_bytes(transfers.bytes)}", transfers.times))
    return [
        Row(
            [
                format_time(each.total_ns),
                f"{each.count:,}",
                *map(format_time, (each.total_ns / each.count, each.min_ns, each.max_ns)),
            ],
            region.name,
            words,
        )
        for words, each in parts
    ]
