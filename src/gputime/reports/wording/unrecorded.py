"""Sentences on processes that were not recorded, and on logs that could not be written."""

import errno
import os

from gputime.analyses.capture.unrecorded import Cause, NotRecorded
from gputime.profile.metadata import Problem
from gputime.units import listed

_MORE_MEMORY = "Raise `ulimit -v`, or leave the process more memory."
_MORE_THREADS = "Raise `ulimit -u` or the container's limit of processes; gputime needs 3 threads."
_KEEP_ACCESS = (
    "Record with -o PATH to a folder that the process can write to, as the user that it runs as."
)
_WRITE_FIXES = {
    errno.ENOSPC: "Free some space, or record to another disk with -o PATH.",
    errno.EDQUOT: "Free some of your quota, or record to another disk with -o PATH.",
    errno.EFBIG: "Raise the limit on a file's size, `ulimit -f`, to 32 MB or more.",
    errno.EMFILE: "The program had used all its file descriptors. Raise `ulimit -n`.",
    errno.ENFILE: "The system had used all its open files. Raise fs.file-max.",
    errno.ENOMEM: "Leave the process more memory.",
    errno.ENOENT: "Keep the profile's folder in place, and visible to every process of the job.",
    errno.EACCES: _KEEP_ACCESS,
    errno.EPERM: _KEEP_ACCESS,
    errno.EROFS: _KEEP_ACCESS,
}


def fix_for_write_error(number: int) -> str:
    return _WRITE_FIXES.get(number, "Record to another disk with -o PATH.")


def describe_unrecorded(observation: NotRecorded) -> Problem:
    who, number = listed(observation.processes), observation.errno
    match observation.cause:
        case Cause.NO_MEMORY:
            return _not_started(who, "there was too little memory or address space", _MORE_MEMORY)
        case Cause.NO_THREADS:
            return _not_started(who, "no more threads could be started", _MORE_THREADS)
        case Cause.NO_LOG:
            message = f"The log of {who} could not be written ({os.strerror(number)})."
            return Problem("write_failed", message, fix_for_write_error(number))
        case Cause.STARVED:
            message = f"The collector ran out of memory or threads in {who}, and lost records."
            return Problem("internal_errors", message, "Check `ulimit -v` and `ulimit -u`.")
        case Cause.NO_VARIABLES:
            reason = "gputime's environment variables were not passed on"
            fix = "Pass on all variables that begin with CUDA_ or NV when starting a process."
        case Cause.NOT_LOADED:
            reason = "the driver did not load gputime's collector"
            fix = (
                "Check that the process can read $CUDA_INJECTION64_PATH, and has memory to load it."
            )
        case Cause.OTHER_USER:
            reason = "there is no log, and gputime is not allowed to inspect the process"
            fix = "Run gputime as the same user as that process."
        case Cause.UNKNOWN:
            reason = "the collector was loaded, but no log reached this profile"
            fix = "Check that the process can write to the profile's folder."
    message = f"The GPU was used by {who} without being recorded: {reason}."
    return Problem("unrecorded_process", message, fix)


def _not_started(who: str, reason: str, fix: str) -> Problem:
    message = f"Recording could not start in {who}: {reason}. The program ran on."
    return Problem("collector_failed", message, fix)
