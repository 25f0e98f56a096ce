"""Ties each call into NCCL to its kernel and its communicator."""

from gputime.frameworks.communication import OPERATIONS, POINT_TO_POINT
from gputime.model.kernel_kinds import IS_COMMUNICATION_SQL
from gputime.profile.database import literal, literals

IS_POINT_TO_POINT_SQL = f"name IN ({literals(POINT_TO_POINT)})"


def _operation(column: str) -> str:
    plain = f"replace(lower(split_part({column}, '(ncclDev', 1)), '_', '')"
    cases = (
        f"WHEN regexp_matches({plain}, {literal(each)}) THEN {literal(name)}"
        for name, each in OPERATIONS.items()
    )
    return f"CASE {' '.join(cases)} ELSE 'other' END"


# A row for each call, and for each communication kernel whose call is not known. A call is tied to
# its thread's next launch, which for a group of calls lies in ncclGroupEnd; those share one kernel.
# A call whose kernel has not ended has no times. `launch_stack` is the stack of that launch.
# A graph's kernel has its calls as the innermost frames of its stack.
COLLECTIVES_SQL = f"""
    WITH RECURSIVE moving AS (
        FROM kernels WHERE name IN (SELECT name FROM (SELECT DISTINCT name FROM kernels) WHERE {IS_COMMUNICATION_SQL})
    ), sizes AS (
        SELECT process, communicator, max(ranks) AS size FROM collective_calls GROUP BY ALL
    ), marks AS MATERIALIZED (
        SELECT process, stack, parent, function, instance, try_cast(domain AS BIGINT) AS communicator
        FROM frames WHERE kind = 'collective'
    ), captured AS (
        SELECT process, stack AS node_stack, stack AS mark FROM marks
        UNION
        SELECT process, node_stack, parent FROM captured JOIN marks USING (process) WHERE stack = mark
    ), replayed AS (
        SELECT process, node_stack AS stack, function, instance AS bytes, communicator, size AS ranks
        FROM captured JOIN marks USING (process) LEFT JOIN sizes USING (process, communicator) WHERE marks.stack = mark
    ), called AS (
        SELECT own.process, {_operation("own.name")} AS name, own.start_ns AS called_ns, bytes, communicator, sequence,
               coalesce(ranks, size) AS ranks, coalesce(own.correlation, launch.correlation) AS correlation,
               launch.stack AS launch_stack, own.correlation NOT NULL AS is_imported
        FROM (FROM collective_calls WHERE bytes NOT NULL OR correlation NOT NULL) AS own
        LEFT JOIN sizes USING (process, communicator)
        ASOF LEFT JOIN (FROM calls WHERE kind = 'launch' AND NOT nested) AS launch
            ON launch.process = own.process AND launch.thread = own.thread AND launch.start_ns >= own.start_ns
        WHERE is_imported OR coalesce(own.ranks, size, 2) > 1  -- one rank alone launches nothing
    ), tied AS (
        SELECT process, coalesce(called.name, {_operation("coalesce(function, moving.name)")}) AS name,
               start_ns, end_ns, coalesce(called.bytes, moving.bytes) AS bytes,
               coalesce(called.ranks, moving.ranks) AS ranks,
               coalesce(called.communicator, moving.communicator) AS communicator, sequence, device, stream,
               correlation, called_ns, stack, launch_stack, is_imported
        FROM called FULL JOIN (FROM moving LEFT JOIN replayed USING (process, stack)) AS moving
            USING (process, correlation)
    )
    SELECT * EXCLUDE (is_imported) REPLACE (
        if(is_imported AND communicator NOT NULL AND NOT {IS_POINT_TO_POINT_SQL},
           row_number() OVER (PARTITION BY process, communicator, {IS_POINT_TO_POINT_SQL} ORDER BY correlation) - 1,
           sequence) AS sequence)
    FROM tied"""
