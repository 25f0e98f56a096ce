"""Says which process a trace, or an event in a merged trace, belongs to."""

import re
from functools import lru_cache
from pathlib import Path

from gputime.importers.shared.format import Peek
from gputime.importers.shared.text_source import TextSource

# SGLang's merger writes "[TP00-DP01] 1234" in place of each pid, and other mergers "rank 1: 1234".
_RANK_PART = re.compile(r"(?<![a-z])(tp|dp|pp|ep|rank)[-_ ]?(\d{1,9})", re.IGNORECASE)
_MERGED_PID = re.compile(rf'"pid"\s*:\s*"[^"]{{0,40}}?{_RANK_PART.pattern}', re.IGNORECASE)
_CPU_EVENT = re.compile(
    r'"cat"\s*:\s*"(?:cpu_op|cuda_runtime|user_annotation|python_function|Operator|Runtime)"'
    r'.{0,2000}?"pid"\s*:\s*(?P<pid>\d+).{0,200}?"ts"\s*:\s*(?P<time>[\d.]+)',
    re.DOTALL,
)
_ABOUT_THE_PROCESS = (
    r'"rank"\s*:\s*(\d+)',
    r'"host_name"\s*:\s*"(.*?)"',
    r'"baseTimeNanoseconds"\s*:\s*(\d+)',
)
# As tensorboard_trace_handler names its files.
_WORKER_NAME = re.compile(r"(.*)\.\d{10,}\.pt\.trace")

# Such as (("tp", 0), ("dp", 1)); empty if the trace is not merged.
RankLabel = tuple[tuple[str, int], ...]


@lru_cache(maxsize=1 << 12)
def rank_label(pid: str) -> RankLabel:
    return tuple((kind.lower(), int(number)) for kind, number in _RANK_PART.findall(pid))


def ranks_of(labels: list[RankLabel]) -> dict[RankLabel, int]:
    """With several numbers for each process, the ranks are their places in order."""
    if len({label[0][1] for label in labels}) == len(labels) and all(
        len(each) == 1 for each in labels
    ):
        return {label: label[0][1] for label in labels}
    return {label: place for place, label in enumerate(sorted(labels, key=lambda each: each[::-1]))}


def peek(path: Path) -> Peek:
    head = TextSource(path).head()
    if _MERGED_PID.search(head):
        return Peek(is_merged=True)
    if not (event := _CPU_EVENT.search(head)):
        return Peek()
    facts = [re.search(each, head[: event.start()]) for each in _ABOUT_THE_PROCESS]
    facts.append(_WORKER_NAME.match(path.name))
    return Peek(process=(event["pid"], *(each and each[1] for each in facts)), time=event["time"])
