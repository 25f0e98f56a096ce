"""Findings about moving data."""

from collections.abc import Iterator

from gputime.analyses.findings.finding import Finding, Subject
from gputime.units import counted, format_bytes

_SMALL_BYTES = 64 << 10
_MANY_SMALL, _SEVERAL_LARGE = 50, 4
_PINNED_SPEED_UP = 2  # where the profile has no pinned copy to go by

_CROSSES_THE_BUS = "direction IN ('HtoD', 'DtoH') AND cause IS NULL AND end_ns NOT NULL"
_LARGE = f"{_CROSSES_THE_BUS} AND bytes > {_SMALL_BYTES}"
_PAGEABLE = f"{_LARGE} AND 'pageable' IN (source_memory, destination_memory)"
_PINNED = f"{_LARGE} AND 'pinned' IN (source_memory, destination_memory)"
_SMALL = f"{_CROSSES_THE_BUS} AND bytes <= {_SMALL_BYTES} AND graph IS NULL"
COPIES_BEHIND = {
    "pageable_copies": _PAGEABLE,
    "small_copies": _SMALL,
    "copies_not_overlapped": _LARGE,
}


def copy_findings(subject: Subject) -> Iterator[Finding]:
    if not subject.process.has("copies"):
        return
    sums = ", ".join(
        f"""(count(*) FILTER ({each}), coalesce(sum(bytes) FILTER ({each}), 0),
             coalesce(sum(end_ns - start_ns) FILTER ({each}), 0))"""
        for each in (_LARGE, _PAGEABLE, _PINNED, _SMALL)
    )
    large, pageable, pinned, small = subject.process.row(
        f"SELECT {sums} FROM copies WHERE {subject.on_device}"
    )
    yield from _pageable(
        subject, *pageable, pinned_ns_per_byte=pinned[2] / pinned[1] if pinned[1] else None
    )
    yield from _small(subject, *small)
    yield from _not_overlapped(subject, large[0], large[2])


def _pageable(
    subject: Subject, count: int, size: int, ns: int, *, pinned_ns_per_byte: float | None
) -> Iterator[Finding]:
    pinned_ns = ns / _PINNED_SPEED_UP if pinned_ns_per_byte is None else size * pinned_ns_per_byte
    saved_ns = min(round(ns - pinned_ns), subject.time.account.parts["copies"])
    if count and subject.matters(saved_ns):
        place, where = subject.whereabouts(subject.ns_by_stack("copies", _PAGEABLE))
        yield Finding(
            "pageable_copies",
            f"{counted(count, 'copy', 'copies')}{where} moved {format_bytes(size)} of pageable memory, "
            f"at {format_bytes(size * 1e9 / ns)}/s.",
            "Pin the host buffers (cudaMallocHost, pin_memory=True) and reuse them.",
            saved_ns,
            place,
            {"copies": count, "bytes": size, "copy_ns": ns},
        )


def _small(subject: Subject, count: int, size: int, ns: int) -> Iterator[Finding]:
    gaps = subject.time.gaps.copying
    lost_ns = min(ns, subject.time.account.parts["copies"]) + gaps.ns * min(
        count, gaps.count
    ) // max(1, gaps.count)
    if count - subject.runtime_chores() >= _MANY_SMALL and subject.matters(lost_ns):
        place, where = subject.whereabouts(subject.ns_by_stack("copies", _SMALL))
        yield Finding(
            "small_copies",
            f"{count:,} copies{where} moved only {format_bytes(size / count)} each, so their time is overhead.",
            "Gather the data and copy it in one go.",
            lost_ns,
            place,
            {"copies": count, "bytes": size, "copy_ns": ns},
        )


def _not_overlapped(subject: Subject, count: int, ns: int) -> Iterator[Finding]:
    parts = subject.time.account.parts
    beside_ns = subject.time.compute_beside_copies_ns
    hideable_ns = min(ns - beside_ns, parts["copies"], parts["kernels"] - beside_ns)
    if count >= _SEVERAL_LARGE and hideable_ns > beside_ns and subject.matters(hideable_ns):
        place, where = subject.whereabouts(subject.ns_by_stack("copies", _LARGE))
        yield Finding(
            "copies_not_overlapped",
            f"{count:,} large copies{where} took turns with the kernels instead of running beside them.",
            "Copy the next piece on a second stream, from pinned memory, while this one is computed.",
            hideable_ns,
            place,
            {"copies": count, "copy_ns": ns, "overlapped_ns": beside_ns},
        )
