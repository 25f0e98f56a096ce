"""Everything that nvprof prints about one process."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from gputime.nvprof import summary
from gputime.nvprof.counters import counter_summary_lines, counter_trace_lines
from gputime.nvprof.layout import Style
from gputime.nvprof.names import device_names
from gputime.nvprof.nvtx import nvtx_lines
from gputime.nvprof.rows import openacc_events, record_warnings
from gputime.nvprof.system import system_lines
from gputime.nvprof.trace import Traced, trace_lines
from gputime.nvprof.unified_memory import unified_memory_lines
from gputime.profile.profile import Profile


@dataclass(frozen=True)
class View:
    traced: Traced = field(default_factory=Traced)
    gpu: bool = True
    api: bool = True
    openacc: bool = True
    per_gpu: bool = False
    openacc_is_exclusive: bool = True


def result_lines(process: Profile, style: Style, view: View) -> Iterator[str]:
    has_counters = bool(process.rows("FROM metrics LIMIT 1"))
    yield from record_warnings(process, style.prefix)
    yield f"{style.prefix}Profiling result:"
    if has_counters and view.traced.gpu:
        yield from counter_trace_lines(process, style)
        return
    if has_counters:
        yield from counter_summary_lines(process, style)
        if not process.rows("SELECT 1 FROM calls UNION ALL SELECT 1 FROM copies LIMIT 1"):
            return
        yield f"{style.prefix}Trace result:"
    if view.traced.anything:
        yield from trace_lines(process, style, view.traced)
    else:
        yield from _summaries(process, style, view)


def _summaries(process: Profile, style: Style, view: View) -> Iterator[str]:
    devices = device_names(process)
    events = openacc_events(process, view.traced.constructs) if view.openacc else ()
    openacc = summary.openacc_group(events, view.openacc_is_exclusive)
    if view.per_gpu:
        for device, name in devices.items():
            yield from ("", f'{style.prefix}Device "{name}"')
            yield from summary.summary_lines(
                [summary.gpu_group(process, style, device), openacc], style
            )
            yield from unified_memory_lines(process, style, devices, device)
        return
    groups = [summary.gpu_group(process, style)] if view.gpu else []
    groups += [summary.api_group(process)] if view.api else []
    yield from summary.summary_lines([*groups, openacc], style)
    if view.gpu:
        yield from system_lines(process, style, devices)
        yield from unified_memory_lines(process, style, devices)
    only_openacc = not (view.gpu or view.api)
    nothing = [summary.Group("", "No OpenACC activities were profiled in this range.")]
    yield from nvtx_lines(process, style, view.gpu, view.api, nothing * only_openacc)
