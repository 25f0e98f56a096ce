"""The keys of the JSON outputs. Only what is listed here is written, in this order.

A key is public once it is released. It may be added to, but never renamed or removed.
"""

from dataclasses import dataclass
from typing import Any, TypeAlias

from gputime.units import TypedTime

# For an object, the schema of each key. None stands for a value that is JSON already.
Schema: TypeAlias = "dict[str, Schema] | Named | None"


@dataclass(frozen=True)
class Named:
    """A JSON object whose keys are the user's names, and whose values all have one schema."""

    values: Schema


def to_json(value: Any, schema: Schema) -> Any:
    """Returns plain dicts and lists. Each key is read from the attribute of the same name."""
    if schema is None or value is None:
        return int(value) if isinstance(value, TypedTime) else value
    if isinstance(value, list):
        return [to_json(item, schema) for item in value]
    if isinstance(schema, Named):
        return {name: to_json(item, schema.values) for name, item in value.items()}
    return {key: to_json(getattr(value, key), inner) for key, inner in schema.items()}


def _keys(names: str, **inner: Schema) -> dict[str, Schema]:
    """Returns the schema of a JSON object whose keys are the words in `names`.

    For a key that holds objects, also pass their schema as a keyword argument.
    """
    return dict.fromkeys(names.split()) | inner


_PROBLEM = _keys("id message fix")
_TOTALS = "name calls total_ns share mean_ns median_ns min_ns max_ns stddev_ns"
_HOLDER = _keys("name file line allocations bytes")
_TIMES = _keys("count total_ns min_ns max_ns")
_TRANSFERS = _keys("bytes times", times=_TIMES)
_SPREAD = _keys("name ranks calls mean_ns stddev_ns min_ns min_rank max_ns max_rank")
_PLACE = _keys("file line function")
_PART = _keys(
    "name gpu_ns share count forward_ns backward_ns type inputs flops_per_s share_of_peak",
    place=_PLACE,
)
_HOST_PART = _keys("chore name ns", place=_PLACE)
_SET_APART = _keys("count first last mean_ns name")
_STEP = _keys(
    "process device range steps chosen mean_ns median_ns min_ns max_ns parts phases whole_run",
    warm_up=_SET_APART,
    other_work=_SET_APART,
    watched=_SET_APART,
    outside_steps=_keys("share name"),
    slow=_keys(
        "count numbers slowest slowest_ns cause extra_ns name",
        line_before=_PLACE,
        line_after=_PLACE,
    ),
    flops=_keys("flops flops_per_s utilisation is_lower_bound"),
    gpu=_keys("name kind ns share calls bytes is_pageable"),
    operators=_PART,
    source_lines=_PART,
    calls=_keys("name ns calls"),
    ranges=_keys("name domain gpu_ns ns calls"),
)

RANKS = _keys(
    """count missing ended_early with_counters straggler hidden_communication_ns exposed_communication_ns
    times kernels ranges""",
    straggler=_keys("rank host extra_ns cause name function"),
    times=_keys("rank host parts hidden_communication_ns"),
    kernels=_SPREAD,
    ranges=_SPREAD,
    waiting=_keys("collectives waiting_ns transfer_ns"),
    is_straggler_changing=None,
    hang=_keys(
        "communicator sequence size unrecorded",
        entered=_keys("ranks name bytes place"),
        absent=_keys("ranks has_ended waits_in place"),
    ),
)

REPORT = _keys(
    "profile",
    run=_keys("source command wall_ns status calls_recorded metrics"),
    selection=_keys("kernel range device process from_ns to_ns layer"),
    capture=_keys(
        "complete problems notes counts launches launches_without_work gpus",
        problems=_PROBLEM,
        notes=_PROBLEM,
    ),
    last_seen=_keys(
        "process label time_ns threads last_work last_work_end_ns",
        threads=_keys("thread call in_call_ns place ranges"),
        stacks=_keys("thread state for_ns", frames=_PLACE),
    ),
    accounting=_keys(
        """process device wall_ns parts host_waiting_ns profiler_ns steady_state warm_up_idle_ns compiling_idle_ns
        autotuning_ns""",
        steady_state=_keys("""range steps warm_up_steps warm_up_ns step_ns wall_ns parts steady_steps
            mean_step_ns median_step_ns min_step_ns max_step_ns stddev_step_ns"""),
    ),
    step=_STEP,
    step_change=_keys("time_ns before_ns after_ns gpu_change_ns layer name own_change_ns"),
    host=_keys("process", start_up=_HOST_PART, warm_up=_HOST_PART, functions=_HOST_PART),
    breakdown=_keys("by steps", rows=_PART),
    findings=_keys(
        "id message fix at_stake_ns place evidence process device steps cause step_after_fix_ns",
        example=_keys("start_ns end_ns"),
    ),
    ranks=RANKS,
    collectives=_keys("process name bytes ranks count ns bus_bytes_per_s exposed_share"),
    critical_path=_keys(
        "process steps parts guesses_events guesses_callbacks",
        breakdown=_keys("by steps", rows=_PART),
    ),
    what_if=_keys(
        "changes wall_ns projected_ns low_ns high_ns assumptions",
        capped_kernels=_keys("name total_ns speed_up"),
        step=_keys("mean_ns low_ns high_ns"),
    ),
    gpu=_keys(f"{_TOTALS} kind bytes pageable_bytes bytes_per_s kernel_kind elapsed_ns"),
    source_lines=_keys("file line function backward launches total_ns share"),
    calls=_keys(f"{_TOTALS} errors by_library"),
    ranges=_keys(f"{_TOTALS} domain is_mark gpu_ns"),
    memory=_keys(
        """process memory device allocations peak_bytes peak_ns pool_peak_bytes at_peak never_freed_bytes
        never_freed cached_by""",
        at_peak=_HOLDER,
        never_freed=_HOLDER,
    ),
    tensor_memory=_keys(
        "process device tensors peak_bytes peak_ns reserved_peak_bytes",
        by_layer=_HOLDER,
        by_line=_HOLDER,
        surviving=_HOLDER,
    ),
    unified_memory=_keys(
        "migrations faults stalled_ns",
        migrations=_keys("direction cause count bytes min_bytes max_bytes total_ns"),
        faults=_keys("name count faults total_ns"),
        kernels=_keys("name launches kernel_ns stalled_ns fault_groups bytes"),
        allocations=_keys(
            "name allocations bytes to_device_bytes to_host_bytes gpu_fault_groups cpu_faults thrashing"
        ),
    ),
    openacc=_keys(
        "name kind file line function reached elapsed device_ns",
        elapsed=_TIMES,
        launches=_keys("kernel grid block", times=_TIMES),
        uploads=_TRANSFERS,
        downloads=_TRANSFERS,
    ),
    counters=_keys(
        "plan passes",
        kernels=_keys(
            "name launches measured",
            metrics=Named(_keys("unit mean min max")),
            roofline=_keys(
                """bound limit share_of_peak dram_share compute_share flops_per_byte flops_per_s dram_bytes_per_s
                peak_flops_per_s peak_bytes_per_s"""
            ),
        ),
        ranges=_keys("name kernels measured estimated", metrics=Named(_keys("unit value"))),
    ),
    kernel_lines=_keys(
        "name total_ns samples next_step",
        reasons=_keys("reason share"),
        lines=_keys("file line text share", reasons=_keys("reason share")),
    ),
    samples=_keys("name process device unit mean min max over_time"),
    why_null=None,
)

_COMPARED = _keys("profile kernels estimated total_ns status has_ended", problems=_PROBLEM)
_STEP_SIDE = _keys("steps mean_ns stddev_ns")
_SIDE = _keys("calls total_ns mean_ns stddev_ns")

DIFF = _keys(
    "old new change_ns change_percent",
    old=_COMPARED,
    new=_COMPARED,
    kernels=_keys(
        "name status cause beyond_spread change_ns from_count_ns from_time_per_call_ns",
        old=_SIDE,
        new=_SIDE,
    ),
    step=_keys("change_ns change_percent margin_ns", old=_STEP_SIDE, new=_STEP_SIDE),
    memory=_keys("of old_bytes new_bytes change_percent line"),
    by=None,
    parts=_keys("name old_ns new_ns change_ns place"),
    work=_keys("old_names new_names origin old_ns new_ns change_ns old_calls new_calls"),
    findings=_keys("status id cause place message"),
    why_null=None,
)
