"""The collector stops tracing copies between GPUs in a process that uses graphs."""

from gputime.profile.metadata import Problem
from gputime.profile.profile import Profile
from gputime.units import counted

_WHY = "they are not traced once a CUDA graph is made, since that can crash the program"
_FIX = "To see them, run without graphs."


def peer_copy_gaps(profile: Profile) -> tuple[list[Problem], list[Problem]]:
    """Problems and notes. A plain cudaMemcpy may go between GPUs too, and nothing tells if it did."""
    affected = profile.of_processes(
        number for number, each in profile.processes.items() if "peer_copies" in each.state.notes
    )
    if not affected.processes:
        return [], []
    (missing,) = affected.row(
        """SELECT count(*) FROM calls ANTI JOIN copies USING (process, correlation)
           WHERE name LIKE '%Memcpy%Peer%' AND NOT nested AND error IS NULL"""
    )
    if missing:
        message = f"{counted(missing, 'copy', 'copies')} between GPUs left no record: {_WHY}."
        return [Problem("missing_peer_copies", message, _FIX)], []
    several_gpus = """
        FROM (SELECT process, device FROM gpu_work UNION SELECT process, device FROM memory_events)
        SELECT process GROUP BY process HAVING count(device) > 1"""
    note = Problem("no_peer_copies", f"Copies between GPUs may be missing: {_WHY}.", _FIX)
    return [], [note] if affected.rows(several_gpus) else []
