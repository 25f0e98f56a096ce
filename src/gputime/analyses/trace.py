"""Every event as a row, in time order."""

from dataclasses import dataclass

from gputime.profile.profile import Profile, Result


@dataclass(frozen=True)
class Trace:
    events: Result
    names: list[str]


def trace(profile: Profile, limit: int | None) -> Trace:
    times = "process, name, start_ns, end_ns - start_ns AS duration_ns"
    on_gpu = f"{times}, device, stream, correlation"
    events = f"""
        SELECT 'kernel' AS kind, {on_gpu},
               grid_x || 'x' || grid_y || 'x' || grid_z AS grid,
               block_x || 'x' || block_y || 'x' || block_z AS block,
               registers, static_shared_bytes + dynamic_shared_bytes AS shared_bytes
        FROM kernels
        UNION ALL BY NAME
        SELECT 'copy' AS kind, {on_gpu}, bytes,
               source_memory || ' to ' || destination_memory AS memory
        FROM copies
        UNION ALL BY NAME SELECT 'graph' AS kind, {on_gpu} FROM graphs
        UNION ALL BY NAME SELECT 'memset' AS kind, {on_gpu}, bytes, memory FROM memsets
        UNION ALL BY NAME
        SELECT 'call' AS kind, {times}, thread, correlation, error FROM calls WHERE NOT nested
        UNION ALL BY NAME
        SELECT CASE kind WHEN 'mark' THEN kind ELSE 'range' END AS kind, {times}, thread FROM ranges
    """
    rows = profile.stream(
        f"FROM ({events}) ORDER BY start_ns, duration_ns DESC {f'LIMIT {limit}' if limit else ''}"
    )
    return Trace(rows, [name for (name,) in profile.rows("SELECT DISTINCT name FROM kernels")])
