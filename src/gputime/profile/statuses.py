"""Puts a program's exit status into words, the same on whatever system reads the profile."""

DLL_NOT_FOUND = 0xC0000135

_LINUX_SIGNALS = (
    "HUP INT QUIT ILL TRAP ABRT BUS FPE KILL USR1 SEGV USR2 PIPE ALRM TERM STKFLT CHLD CONT STOP "
    "TSTP TTIN TTOU URG XCPU XFSZ VTALRM PROF WINCH IO PWR SYS"
)
_SIGNAL_NAMES = {-number: f"SIG{name}" for number, name in enumerate(_LINUX_SIGNALS.split(), 1)}
_WINDOWS_FAULTS = {
    0xC0000005: "an access violation",
    0xC00000FD: "a stack overflow",
    DLL_NOT_FOUND: "a missing DLL",
    0xC000013A: "Ctrl-C",
    0xC0000409: "an abort",
}


def is_abrupt(status: int) -> bool:
    """Returns whether the exit status means a signal on Linux, or a fault on Windows."""
    return status < 0 or status >> 24 == 0xC0


def describe_status(status: int) -> str:
    if not is_abrupt(status):
        return f"exited with status {status}"
    if status < 0:
        return f"was killed by {_SIGNAL_NAMES.get(status, f'signal {-status}')}"
    return f"was ended by {_WINDOWS_FAULTS.get(status, 'a fault')} (0x{status:X})"
