"""A bar that splits some time into its parts, and its legend."""

import re
from collections.abc import Mapping

from rich.text import Text

from gputime.analyses.time.accounting import BUSY_PARTS, busy_time
from gputime.units import format_time

SPARK_LEVELS = "▁▂▃▄▅▆▇█"
# A letter for each part, so that the bar reads the same with no colour.
_PARTS = {
    "start_up": ("start-up", "·", "dim"),
    "kernels": ("kernels", "█", "green"),
    "communication": ("communication", "▚", "magenta"),
    "copies": ("copies", "▓", "blue"),
    "forward": ("forward", "█", "green"),
    "backward": ("backward", "▓", "blue"),
    "optimizer": ("optimizer", "▚", "magenta"),
    "other": ("other work", "▒", "cyan"),
    "idle_in_cuda_calls": ("idle in CUDA calls", "▒", "yellow"),
    "idle_on_host": ("idle in CPU code", "░", "red"),
    "idle": ("idle", "░", "red"),
    "shutdown": ("shutdown", "·", "dim"),
}


def bar(parts: Mapping[str, int], width: int) -> Text:
    text, so_far, total = Text(), 0, sum(parts.values()) or 1
    for part, ns in parts.items():
        so_far += ns
        _, letter, style = _PARTS[part]
        text.append(letter * (round(width * so_far / total) - len(text)), style)
    return text


def legend(parts: Mapping[str, int], width: int) -> list[Text]:
    lines, total = [Text()], sum(parts.values())
    for part, ns in parts.items():
        if ns and (2000 * ns >= total or part in BUSY_PARTS):
            name, letter, style = _PARTS[part]
            percent = f"{ns / total:.0%}" if ns / total >= 0.005 else "<1%"
            item = Text.assemble("  ", (letter, style), f" {name} {format_time(ns)} ({percent})")
            if len(lines[-1]) + len(item) > width:
                lines.append(Text())
            lines[-1].append(item)
    return lines


def busy_share(parts: Mapping[str, int]) -> float:
    return busy_time(parts) / (sum(parts.values()) or 1)


def without_bars(line: str) -> str:
    """Returns the words of a line that may hold a bar or a legend, with commas between the legend's parts."""
    letters = "".join({letter for _, letter, _ in _PARTS.values()})
    return ", ".join(filter(None, map(str.strip, re.split(f"[{letters}]+", line))))
