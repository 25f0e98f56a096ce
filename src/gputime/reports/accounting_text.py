"""The bar under the verdict."""

from collections.abc import Mapping, Sequence

from rich.text import Text

from gputime.analyses.time.accounting import Account
from gputime.frameworks import xla
from gputime.reports.prose import paragraph
from gputime.units import counted, format_rough_time, format_time

# A letter for each part, so that the bar reads the same with no colour.
_PARTS = {
    "start_up": ("start-up", "·", "dim"),
    "kernels": ("kernels", "█", "green"),
    "communication": ("communication", "▚", "magenta"),
    "copies": ("copies", "▓", "blue"),
    "idle_in_cuda_calls": ("idle in CUDA calls", "▒", "yellow"),
    "idle_on_host": ("idle in CPU code", "░", "red"),
    "idle": ("idle", "░", "red"),
    "shutdown": ("shutdown", "·", "dim"),
}
_BUSY = ("kernels", "communication", "copies")
_BARS_SHOWN = 2


def accounting_lines(accounts: Sequence[Account], width: int, brief: bool) -> list[Text]:
    accounts = [each for each in accounts if any(each.parts[part] for part in _BUSY)]
    if not accounts:
        return []
    shown = list(accounts)
    if brief and len(accounts) > _BARS_SHOWN:  # the busiest and the idlest
        shown = [
            choose(accounts, key=lambda each: _busy_share(each.parts)) for choose in (max, min)
        ]
    labels = [f"{_label(each, accounts)}{format_time(each.wall_ns)} " for each in shown]
    indent = max(map(len, labels))
    lines = [Text()]
    for account, label in zip(shown, labels, strict=True):
        lines.append(
            Text.assemble((label.ljust(indent), "bold"), _bar(account.parts, width - indent))
        )
    lines += _legend(shown[0], width)
    remarks = _remarks(shown[0])
    if len(shown) > 1:
        chosen = (
            f"The busiest and idlest of {len(accounts)}; figures"
            if len(shown) < len(accounts)
            else "Figures"
        )
        remarks.insert(0, f"{chosen} are for the first bar.")
    return lines + paragraph("  ", " ".join(remarks), width, limit=4 if brief else None)


def _label(account: Account, accounts: Sequence[Account]) -> str:
    label = f"Process {account.process} " if len({each.process for each in accounts}) > 1 else ""
    label += f"GPU {account.device} " if len({each.device for each in accounts}) > 1 else ""
    return label or "Time: "


def _bar(parts: Mapping[str, int], width: int) -> Text:
    bar, so_far, total = Text(), 0, sum(parts.values())
    for part, ns in parts.items():
        so_far += ns
        _, letter, style = _PARTS[part]
        bar.append(letter * (round(width * so_far / total) - len(bar)), style)
    return bar


def _legend(account: Account, width: int) -> list[Text]:
    lines = [Text()]
    for part, ns in account.parts.items():
        if 2000 * ns >= account.wall_ns or (ns and part in _BUSY):
            name, letter, style = _PARTS[part]
            share = ns / account.wall_ns
            percent = f"{share:.0%}" if share >= 0.005 else "<1%"
            item = Text.assemble("  ", (letter, style), f" {name} {format_time(ns)} ({percent})")
            if len(lines[-1]) + len(item) > width:
                lines.append(Text())
            lines[-1].append(item)
    return lines


def _remarks(account: Account) -> list[str]:
    remarks = []
    if account.compiling_idle_ns > account.wall_ns / 20:
        remarks.append(
            f"The GPU waited {format_time(account.compiling_idle_ns)} for XLA to compile."
        )
    busy_ns = sum(account.parts[part] for part in _BUSY)
    if account.autotuning_ns > busy_ns / 5:
        share = account.autotuning_ns / busy_ns
        remarks.append(f"{share:.0%} of the GPU's work was an autotuner's trial runs.")
    if account.warm_up_idle_ns > account.wall_ns / 20:
        remarks.append(
            f"Of the idle time, {format_time(account.warm_up_idle_ns)} is warm-up, before the main work."
        )
    if account.host_waiting_ns and account.host_waiting_ns > account.wall_ns / 100:
        remarks.append(
            f"While the GPU was busy, the CPU spent {format_time(account.host_waiting_ns)} waiting for it."
        )
    if account.profiler_ns:
        remarks.append(f"Profiling added about {format_rough_time(account.profiler_ns)}.")
    if (steady := account.steady_state) and steady.wall_ns:
        warm_up = ""
        if steady.warm_up_steps:
            warm_up = f" after {counted(steady.warm_up_steps, 'warm-up step')} ({format_time(steady.warm_up_ns)})"
        name = xla.function_run_in(steady.range) or steady.range
        steady_ns = steady.step_ns * (steady.steps - steady.warm_up_steps - 1)
        when = " while it was recorded" if steady.wall_ns < 0.9 * steady_ns else ""
        remarks.append(
            f"{name[:30]!r} repeats every {format_time(steady.step_ns)}{warm_up}, "
            f"with the GPU {_busy_share(steady.parts):.0%} busy{when}."
        )
    return remarks


def _busy_share(parts: Mapping[str, int]) -> float:
    return sum(parts[part] for part in _BUSY) / sum(parts.values())
