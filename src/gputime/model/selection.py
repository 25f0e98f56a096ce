"""Narrows a profile to the part that the user asked about."""

from dataclasses import dataclass, replace

from gputime.errors import GputimeError
from gputime.frameworks import xla
from gputime.frameworks.framework import Phase
from gputime.model.layers import layer_matcher
from gputime.model.origin_table import origin_table
from gputime.model.ownership import owns_launch_sql
from gputime.model.run import ProcessModel, RunModel
from gputime.model.stand_ins import count_untimed, stand_ins_sql
from gputime.profile.columns import LARGEST
from gputime.profile.database import literal, literals
from gputime.profile.profile import Profile
from gputime.profile.renaming import nonce
from gputime.profile.schema import GPU_WORK_TABLES
from gputime.symbols.spelling import names_shortened_to
from gputime.units import format_time, listed

_GPU_TABLES = tuple(GPU_WORK_TABLES.values())
_TIMED_TABLES = (
    *_GPU_TABLES,
    "calls",
    "ranges",
    "overheads",
    "page_faults",
    "allocations",
    "tensors",
    "openacc",
    "samples",
    "host_samples",
    "kernel_lines",
)


@dataclass(frozen=True)
class Selection:
    kernel: str | None = None
    range: str | None = None
    device: int | None = None
    process: int | None = None
    from_ns: int | None = None
    to_ns: int | None = None
    layer: str | None = None

    @property
    def keeps_all_work(self) -> bool:
        """Returns whether the selection filters neither by kernel, nor by range or layer."""
        return self.kernel is None and self.range is None and self.layer is None


def select(profile: Profile, selection: Selection) -> Profile:
    if selection.process is not None:
        profile = profile.of_processes(_process_numbers(profile, selection.process))
        profile = replace(profile, has_all_processes=False)
    # This comes first, since origins need the calls and ranges that the other filters drop.
    if selection.layer is not None:
        profile = _in_layer(profile, selection.layer)
    if selection.range is not None:
        profile = _inside_range(profile, selection.range)
    if selection.device is not None:
        _check_device(profile, selection.device)
        profile = profile.where(f"device = {selection.device}", *_GPU_TABLES).where(
            f"coalesce(device = {selection.device}, true)", "page_faults", "allocations", "samples"
        )
    if selection.kernel is not None:
        profile = _of_kernel(profile, selection.kernel)
    return _in_time(profile, selection.from_ns, selection.to_ns)


def kernels_named(profile: Profile, text: str) -> str | None:
    """Returns an SQL condition for the kernels whose name contains the text, or None if none match.

    If no name contains it, the text is tried as a shortened name copied from a report.
    """
    if literally := _first_that_matches(profile, "kernels", [_contains("name", text)]):
        return literally
    names = profile.rows("SELECT DISTINCT name FROM kernels WHERE name NOT NULL")
    meant = names_shortened_to(text, (name for (name,) in names))
    return f"name IN ({literals(meant)})" if meant else None


def _ranges_named(profile: Profile, text: str, table: str = "ranges") -> str | None:
    shown = "concat_ws(':', domain, name)"
    xla_function = f"nullif(regexp_extract(name, {literal(xla.RUNNING_FUNCTION.pattern)}, 1), '')"
    exact = f"{literal(text)} IN (name, {shown}, {xla_function})"
    return _first_that_matches(
        profile, table, [exact, _contains("name", text), _contains(shown, text)]
    )


def _contains(name: str, text: str) -> str:
    return f"contains(lower({name}), {literal(text.lower())})"


def _first_that_matches(profile: Profile, table: str, tests: list[str]) -> str | None:
    return next(
        (test for test in tests if profile.rows(f"FROM {table} WHERE {test} LIMIT 1")), None
    )


def _process_numbers(profile: Profile, wanted: int) -> list[int]:
    if wanted in profile.processes:
        return [wanted]
    if found := [number for number, each in profile.processes.items() if each.state.pid == wanted]:
        return found
    known = [f"{number} ({each.label})" for number, each in profile.processes.items()]
    raise GputimeError(
        f"There is no process {wanted}.", f"This profile has {listed(known, 8) or 'none'}."
    )


def _check_device(profile: Profile, device: int) -> None:
    used = [each for (each,) in profile.rows("SELECT DISTINCT device FROM gpu_work ORDER BY ALL")]
    if device not in used:
        raise GputimeError(
            f"No work ran on device {device}.",
            f"The devices with work are {listed(list(map(str, used)), 16) or 'none'}.",
        )


def _of_kernel(profile: Profile, text: str) -> Profile:
    if not (matches := kernels_named(profile, text)):
        raise GputimeError(
            f"No kernel's name contains {text!r}.", "List them with `--rows 0 --full-names`."
        )
    profile = profile.where(matches, "kernels").where("false", "copies", "memsets", "graphs")
    launches = _keep(profile, ["SELECT DISTINCT process, correlation FROM kernels"], [profile])
    return profile.where(launches, "calls")


def _in_layer(profile: Profile, text: str) -> Profile:
    table, matches = origin_table(profile), layer_matcher(text)
    own_row = Phase.OPTIMIZER if text.strip().lower() == Phase.OPTIMIZER.value else None
    chosen = [
        number
        for number, each in enumerate(table.origins)
        if (matches(each.layer) if each.layer else each.phase == own_row)
    ]
    if not chosen:
        has_layers = any(each.layer for each in table.origins)
        raise GputimeError(
            f"No layer's name contains {text!r}." if has_layers else "This profile has no layers.",
            "List them with `--by layer --unfold --rows 0`."
            if has_layers
            else "They come from PyTorch's modules and from XLA. Try `--by line`.",
        )
    links = f"(FROM {table.links} WHERE origin IN ({literals(chosen)}))"
    launches = _keep(profile, [f"SELECT DISTINCT process, correlation FROM {links}"], [profile])
    is_chosen = f"EXISTS (FROM {links} AS link WHERE {table.is_link_of('this', 'link')})"
    return profile.where(is_chosen, *_GPU_TABLES).where(launches, "calls")


def _inside_range(profile: Profile, name: str) -> Profile:
    """Keeps the calls made inside the range, and the work that they launched, wherever in time it ran.

    It also keeps the nodes of graphs that were captured inside the range.
    """
    processes = list(RunModel(profile).processes())
    matches = _ranges_named(profile, name)
    captured = _captured_inside(profile, processes, matches, name)
    if not (matches or captured):
        raise GputimeError(f"No range's name contains {name!r}.", "List them with `--rows 0`.")
    if profile.has("gpu_work") and not profile.has("calls"):
        raise GputimeError(
            "GPU work is tied to ranges through CUDA calls, and this profile has none.",
            "Record without `--calls none`, or select by time with --from and --until.",
        )
    scopes, matches = [process.profile for process in processes], matches or "false"
    calls = [_inside(process, "calls", matches, "correlation") for process in processes]
    ranges = [_inside(process, "ranges", matches, "thread, start_ns") for process in processes]
    is_launched = is_work = _keep(profile, calls, scopes)
    if captured:
        nodes = " UNION ".join(
            f"SELECT process, correlation FROM {each} AS this WHERE {captured}"
            for each in _GPU_TABLES
        )
        is_work, is_launched = (
            f"{is_work} OR {captured}",
            f"{is_work} OR {_keep(profile, [nodes], [profile])}",
        )
    is_nested = _keep(profile, ranges, scopes, "process, thread, start_ns")
    return (
        profile.where(is_launched, "calls").where(is_work, *_GPU_TABLES).where(is_nested, "ranges")
    )


def _captured_inside(
    profile: Profile, processes: list[ProcessModel], matches: str | None, name: str
) -> str:
    """Returns an SQL condition for the nodes that were captured inside the range, or "" if there are none."""
    if not profile.has("frames"):
        return ""
    collected = profile.collected("frames")
    frames = (
        f"(SELECT process, stack, function AS name, domain FROM {collected} WHERE kind = 'range')"
    )
    if not (matches := matches or _ranges_named(profile, name, frames)):
        return ""
    chosen = set(profile.rows(f"SELECT DISTINCT name, domain FROM {frames} WHERE {matches}"))
    conditions = []
    for process in processes if chosen else ():
        stacks = [
            stack
            for stack in process.run.sources.frames.of(process.number)
            if any(
                (each.name, each.domain) in chosen
                for each in process.origins.captured_ranges(stack)
            )
        ]
        if stacks:
            conditions.append(
                f"this.process = {process.number} AND this.stack IN ({literals(stacks)})"
            )
    return " OR ".join(conditions)


def _inside(process: ProcessModel, table: str, matches: str, key: str) -> str:
    return f"""
        WITH spans AS (
            SELECT owners.thread, start_ns,
                   max(coalesce(end_ns, {LARGEST}))
                       OVER (PARTITION BY owners.thread ORDER BY start_ns) AS reach_ns
            FROM (FROM ranges WHERE {matches}) AS chosen
            JOIN (SELECT DISTINCT thread FROM {table}) AS owners
              ON {owns_launch_sql(process, "chosen", "owners.thread")}
        )
        SELECT DISTINCT process, {key} FROM (
            SELECT rows.* FROM {table} AS rows
            ASOF JOIN spans ON rows.thread = spans.thread AND rows.start_ns >= spans.start_ns
            WHERE rows.start_ns < reach_ns)"""


def _keep(
    profile: Profile, queries: list[str], scopes: list[Profile], key: str = "process, correlation"
) -> str:
    """Returns an SQL condition that a row's key is among those that the queries give.

    The queries run now, and their keys are stored in a new table.
    """
    table = f"own.kept_{nonce()}"
    columns = key.split(", ")
    profile.rows(f"CREATE TABLE {table} ({', '.join(f'{name} BIGINT' for name in columns)})")
    for query, scope in zip(queries, scopes, strict=True):
        scope.rows(f"INSERT INTO {table} {query}")
    same = " AND ".join(f"kept.{name} = this.{name}" for name in columns)
    return f"EXISTS (FROM {table} AS kept WHERE {same})"


def _in_time(profile: Profile, from_ns: int | None, to_ns: int | None) -> Profile:
    """Keeps whatever overlaps the span, unclipped."""
    if from_ns is not None and to_ns is not None and to_ns <= from_ns:
        raise GputimeError(
            "--until is not after --from.", "Both count from the start of the profile."
        )
    last_ns = max((each.state.end_ns or 0 for each in profile.processes.values()), default=0)
    if (
        from_ns is not None
        and from_ns > last_ns
        and not profile.rows(f"FROM gpu_work WHERE end_ns > {from_ns} LIMIT 1")
    ):
        raise GputimeError(
            f"The profile ends at {format_time(last_ns)}.", "Choose an earlier --from."
        )
    limits = []
    if from_ns is not None:
        limits.append(
            f"(start_ns >= {from_ns} OR start_ns NOT NULL AND coalesce(end_ns > {from_ns}, true))"
        )
    if to_ns is not None:
        limits.append(f"start_ns < {to_ns}")
    if not limits:
        return profile
    overlaps = " AND ".join(limits)
    is_kept = overlaps
    if count_untimed(profile):
        query = f"""
            SELECT DISTINCT process, correlation FROM (
                SELECT process, correlation, start_ns, coalesce(end_ns, start_ns) AS end_ns
                FROM {stand_ins_sql(profile)}) WHERE {overlaps}"""
        is_placed = _keep(profile, [query], [profile])
        is_kept += f" OR start_ns IS NULL AND (correlation IS NULL OR {is_placed})"
    others = (table for table in _TIMED_TABLES if table != "kernels")
    return profile.where(is_kept, "kernels").where(overlaps, *others)
