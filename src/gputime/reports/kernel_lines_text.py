"""The table of the hottest lines inside kernels."""

from collections.abc import Iterator, Sequence

from gputime.model.source_lines import Place
from gputime.reports.names import short_names
from gputime.reports.tables import Row, Table
from gputime.reports.wording.kernel_lines import KernelLines
from gputime.units import counted, format_share

_WEIGHT, _BRIEF_ROWS, _BRIEF_SHARE = 12, 4, 0.05


def kernel_lines_table(kernels: Sequence[KernelLines], brief: bool) -> Table:
    names = short_names([each.name for each in kernels], 50)
    rows = [row for each in kernels for row in _rows(each, names[each.name], brief)]
    return Table("Lines inside kernels", ("Share", "Main reason"), rows, _WEIGHT)


def _rows(kernel: KernelLines, name: str, brief: bool) -> Iterator[Row]:
    parts = [
        (
            each.share,
            each.reasons[0].reason,
            f"  {Place(each.file, each.line, None)}  {each.text or ''}".rstrip(),
        )
        for each in kernel.lines
    ] or [(each.share, each.reason, "") for each in kernel.reasons]
    if brief:
        parts = parts[:1] + [each for each in parts[1:_BRIEF_ROWS] if each[0] >= _BRIEF_SHARE]
    yield Row(["", ""], name, counted(kernel.samples, "sample"))
    yield from (Row([format_share(share), reason], text) for share, reason, text in parts)
    if kernel.next_step:
        yield Row(["", ""], f"  {kernel.next_step}")
