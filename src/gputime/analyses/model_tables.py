"""The tables `steps`, `origins` and `collectives`, which are not stored, but worked out when a query names them."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial

import numpy as np

from gputime.analyses.sweep.process_sweep import EVERYTHING
from gputime.analyses.sweep.summary import summarise
from gputime.model.collectives import COLLECTIVES_SQL
from gputime.model.events import NONE
from gputime.model.kernel_kinds import work_kind_name
from gputime.model.origin_table import ORIGIN_COLUMNS, origin_table
from gputime.model.steps import StepKind
from gputime.profile.database import literals, rows_sql
from gputime.profile.profile import Profile
from gputime.profile.renaming import nonce
from gputime.profile.schema import GPU_WORK_TABLES


def with_model_tables(profile: Profile) -> Profile:
    stored_steps = cache(partial(_store_steps, profile))
    queries: dict[str, Callable[[], str]] = {
        "steps": lambda: _steps_sql(stored_steps()),
        "origins": cache(lambda: _origins_sql(profile, stored_steps())),
        "collectives": lambda: _collectives_sql(profile),
    }
    return replace(profile, added_views=queries)


def _store_steps(profile: Profile) -> str:
    table = f"own.steps_{nonce()}"
    profile.rows(
        f"""CREATE TABLE {table} (process INTEGER, device INTEGER, step INTEGER, start_ns BIGINT, end_ns BIGINT,
                                  kind INTEGER)"""
    )
    for number, process in summarise(profile, EVERYTHING).processes.items():
        if not (steps := process.steps):
            continue
        for device in process.coverage.devices:
            columns = {
                "process": np.full(len(steps), number),
                "device": np.full(len(steps), device),
                "step": np.arange(len(steps)),
                "start_ns": steps.edges[:-1],
                "end_ns": steps.edges[1:],
                "kind": steps.kinds,
            }
            profile.insert(table, columns)
    return table


def _steps_sql(stored: str) -> str:
    return f"""
        SELECT process, nullif(device, {NONE}) AS device, step, start_ns, end_ns,
               kind = {StepKind.WARM_UP:d} AS warm_up, [{literals(map(str, StepKind))}][kind + 1] AS kind
        FROM {stored}"""


def _origins_sql(profile: Profile, stored_steps: str) -> str:
    work = " UNION ALL ".join(
        f"SELECT process, '{kind}' AS work, name, start_ns, end_ns, device, stream, correlation, stack FROM {table}"
        for kind, table in GPU_WORK_TABLES.items()
    )
    names = profile.rows(f"SELECT DISTINCT work, name FROM ({work})")
    kinds = f"own.kinds_{nonce()}"
    columns = dict.fromkeys(("work", "name", "kind"), "VARCHAR")
    rows = [(kind, name, work_kind_name(kind, name or "")) for kind, name in names]
    profile.rows(f"CREATE TABLE {kinds} AS {rows_sql(columns, rows)}")
    return f"""
        SELECT this.process, this.name, this.start_ns, this.end_ns, this.device, this.stream, this.correlation,
               if(this.start_ns < step.end_ns, step.step, NULL) AS step, known.kind,
               {", ".join(f'origin."{name}"' for name in ORIGIN_COLUMNS)}
        FROM ({work}) AS this
        {origin_table(profile).joined_to("this")}
        LEFT JOIN {kinds} AS known ON known.work = this.work AND known.name = this.name
        ASOF LEFT JOIN (SELECT DISTINCT process, step, start_ns, end_ns FROM {stored_steps} WHERE end_ns > start_ns)
            AS step ON step.process = this.process AND this.start_ns >= step.start_ns"""


def _collectives_sql(profile: Profile) -> str:
    return f"""
        SELECT this.* EXCLUDE (stack, launch_stack), origin.phase, origin.layer, origin.file, origin.line
        FROM ({COLLECTIVES_SQL}) AS this {origin_table(profile).joined_to("this")}"""
