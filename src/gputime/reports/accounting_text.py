"""Where the whole run's time went: the bar under the verdict."""

from collections.abc import Sequence

from rich.text import Text

from gputime.analyses.time.accounting import Account
from gputime.frameworks import xla
from gputime.reports.bars import bar, busy_share, legend
from gputime.reports.prose import paragraph
from gputime.units import counted, format_rough_time, format_time

_BARS_SHOWN = 2


def accounting_lines(
    accounts: Sequence[Account], width: int, brief: bool, has_no_steps: bool
) -> list[Text]:
    accounts = [each for each in accounts if each.busy_ns]
    if not accounts:
        return []
    shown = list(accounts)
    if brief and len(accounts) > _BARS_SHOWN:  # the busiest and the idlest
        shown = [choose(accounts, key=lambda each: busy_share(each.parts)) for choose in (max, min)]
    labels = [f"{_label(each, accounts)}{format_time(each.wall_ns)} " for each in shown]
    indent = max(map(len, labels))
    lines = [Text()]
    for account, label in zip(shown, labels, strict=True):
        lines.append(
            Text.assemble((label.ljust(indent), "bold"), bar(account.parts, width - indent))
        )
    lines += legend(shown[0].parts, width)
    remarks = _remarks(shown[0])
    if has_no_steps:
        remarks.append("No repeating step was found.")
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


def _remarks(account: Account) -> list[str]:
    remarks = []
    if account.compiling_idle_ns > account.wall_ns / 20:
        remarks.append(
            f"The GPU waited {format_time(account.compiling_idle_ns)} for XLA to compile."
        )
    if account.autotuning_ns > account.busy_ns / 5:
        share = account.autotuning_ns / account.busy_ns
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
        name = steady.range and (xla.function_run_in(steady.range) or steady.range)
        is_partly_recorded = steady.wall_ns < 0.9 * steady.step_ns * steady.steady_steps
        remarks.append(
            f"{repr(name[:30]) if name else 'A step'} repeats every {format_time(steady.step_ns)}{warm_up}, "
            f"with the GPU {busy_share(steady.parts):.0%} busy{' while it was recorded' * is_partly_recorded}."
        )
    return remarks
