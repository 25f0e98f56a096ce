"""What nvprof's flags mean: for the recording, for the rows that are kept, and for the view."""

import re
from collections.abc import Iterator

from gputime.nvprof.flags import WITHOUT_EFFECT, Flags, NvprofError, Scope
from gputime.nvprof.layout import Style
from gputime.nvprof.result import View
from gputime.nvprof.trace import Traced
from gputime.profile.database import literal, literals
from gputime.profile.metadata import RecordingOptions
from gputime.profile.profile import Profile

_SUMMARIES = (
    "print-summary",
    "print-gpu-summary",
    "print-api-summary",
    "print-openacc-summary",
    "print-summary-per-gpu",
)
_TRACES = ("print-gpu-trace", "print-api-trace", "print-openacc-trace")


def warnings(flags: Flags) -> Iterator[str]:
    for name in flags.values:
        if name in WITHOUT_EFFECT:
            yield f"--{name} has no effect."
    if flags.scopes and flags.get("system-profiling") == "on":
        yield "--system-profiling has no effect beside --metrics or --events."
    if not flags.scopes and "kernels" in flags:
        yield "--kernels has no effect without --metrics or --events after it."


def prints_a_result(flags: Flags) -> bool:
    return "export-profile" not in flags or any(name in flags for name in (*_SUMMARIES, *_TRACES))


def view_of(flags: Flags) -> View:
    whole, gpu, api, openacc, per_gpu = (name in flags for name in _SUMMARIES)
    traced = Traced(*(name in flags for name in (*_TRACES, "print-openacc-constructs")))
    any_summary = whole or gpu or api or openacc or per_gpu
    if any_summary and traced.anything:
        raise NvprofError("Use either the print summary options or the print trace options.")
    whole = whole or not any_summary
    is_exclusive = flags.get("openacc-summary-mode") != "inclusive"
    return View(
        traced, whole or gpu, whole or api, whole or openacc or per_gpu, per_gpu, is_exclusive
    )


def style_of(flags: Flags, prefix: str) -> Style:
    return Style(
        prefix,
        "csv" in flags,
        flags.get("normalized-time-unit", "auto"),
        flags.get("demangling") != "off",
    )


def recording_options(flags: Flags) -> RecordingOptions:
    scopes = [_kernel_path(scope) for scope in flags.scopes]
    numbers = [int(each[3]) if each[3].isdecimal() else 0 for each in scopes]
    has_numbers = bool(numbers) and all(numbers)
    return RecordingOptions(
        calls="none" if _traces_no_calls(flags) and not scopes else "all",
        stacks="none",
        paused=flags.get("profile-from-start") == "off",
        metrics=tuple(dict.fromkeys(name for scope in flags.scopes for name in scope.names)),
        metrics_kernel="|".join(f"({each[2]})" for each in scopes)
        if all(each[2] for each in scopes)
        else "",
        metrics_first=min(numbers) if has_numbers else int(bool(scopes)),
        metrics_last=max(numbers) if has_numbers else 0,
        rerun=flags.get("replay-mode") == "application",
        one_pass=flags.get("replay-mode") == "disabled",
        sample_gauges=flags.get("system-profiling") == "on" and not scopes,
        serial_kernels=flags.get("concurrent-kernels") == "off",
        device_buffer_bytes=int(flags.get("device-buffer-size", "0")) << 20,
    )


def as_nvprof_records(process: Profile, flags: Flags) -> Profile:
    """Returns the profile without the rows that nvprof would not have recorded with these flags."""
    hidden = ["allocations"] if flags.get("track-memory-allocations") != "on" else []
    if flags.get("openacc-profiling") == "off":
        hidden.append("openacc")
    if _traces_no_calls(flags):
        hidden.append("calls")
    if flags.scopes and process.has("metrics"):
        if "trace" not in flags:
            hidden += ["calls", "copies", "memsets", "ranges", "page_faults", "openacc"]
        process = _in_scope(process, flags.scopes)
    elif flags.get("trace") == "api":
        hidden += ["kernels", "copies", "memsets", "page_faults"]
    if flags.get("unified-memory-profiling") == "off":
        hidden.append("page_faults")
        process = process.where("cause IS NULL", "copies")
    if (api := flags.get("profile-api-trace")) in ("runtime", "driver"):
        process = process.where(f"starts_with(name, 'cuda') = {api == 'runtime'}", "calls")
    return process.where("false", *hidden)


def _traces_no_calls(flags: Flags) -> bool:
    return flags.get("profile-api-trace") == "none" or flags.get("trace") == "gpu"


def _kernel_path(scope: Scope) -> list[str]:
    """Context, stream, name and invocation. A name alone may have `::` in it."""
    parts = re.fullmatch(r"([^:]*):([^:]*):(.*):([^:]*)", scope.kernels)
    is_path = parts and not re.fullmatch(r"\w+(::[^:]+)+", scope.kernels)
    path = list(parts.groups()) if parts and is_path else ["", "", scope.kernels, ""]
    for pattern in path:
        try:
            re.compile(pattern)
        except re.error as error:
            raise NvprofError(
                f"--kernels {scope.kernels} is not a regular expression: {error}."
            ) from None
    return path


def _in_scope(process: Profile, scopes: list[Scope]) -> Profile:
    """Every scope's counters were measured on every scope's kernels. This keeps each to its own."""
    launches = process.rows(
        """
        SELECT correlation, device, context, stream, streams.name, kernels.name, symbol,
               row_number() OVER (PARTITION BY kernels.name ORDER BY correlation)
        FROM kernels LEFT JOIN streams USING (stream)
        """
    )
    conditions = []
    for scope in scopes:
        context, stream, kernel, invocation = _kernel_path(scope)
        chosen = [
            correlation
            for correlation, device, in_context, on_stream, stream_name, name, symbol, number in launches
            if (scope.devices == "all" or str(device) in scope.devices.split(","))
            and _matches(context, in_context, None)
            and _matches(stream, on_stream, stream_name)
            and _matches(invocation, number, str(number))
            and (re.search(kernel, name) or re.search(kernel, symbol or ""))
        ]
        tests = [
            {
                "all": "NOT starts_with(name, 'event:') AND name <> 'duration'",
                "event:all": "starts_with(name, 'event:')",
            }.get(name, f"name = {literal(name)} OR starts_with(name, {literal(name + '.')})")
            for name in scope.names
        ]
        conditions.append(
            f"({' OR '.join(tests)}) AND correlation IN ({literals(chosen or [None])})"
        )
    return process.where(" OR ".join(conditions), "metrics")


def _matches(pattern: str, number: int | None, name: str | None) -> bool:
    if pattern.isdecimal():
        return int(pattern) == number
    return not pattern or bool(name and re.fullmatch(pattern, name))
