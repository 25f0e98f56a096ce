"""Variables that would set another tool against us."""

from collections.abc import Iterator, Mapping

from gputime.profile.metadata import Problem
from gputime.system.platform_names import unset_command

INJECTION_VARIABLES = ("CUDA_INJECTION64_PATH", "NVTX_INJECTION64_PATH")
# With one of these set, the OpenACC runtime of NVIDIA's compilers takes CUPTI for itself.
TIMING_VARIABLES = ("PGI_ACC_TIME", "NV_ACC_TIME", "NVCOMPILER_ACC_TIME")


def other_injections(environment: Mapping[str, str]) -> Iterator[Problem]:
    if outer := environment.get("GPUTIME_PROFILE") or environment.get("CUDA_GPUTIME_PROFILE"):
        yield Problem(
            "nested",
            f"This command is already being recorded by gputime, into {outer}.",
            "Remove one of the two: the outer gputime records every child process by itself.",
        )
        return
    for name in filter(environment.get, INJECTION_VARIABLES):
        yield Problem(
            "other_injection",
            f"{name} already names another tool, {environment[name]}, and only one can be injected.",
            f"Run without that tool, for example after `{unset_command(name)}`.",
        )


def variables_left_out(environment: Mapping[str, str]) -> dict[str, Problem]:
    return {
        name: Problem(
            "variable_left_out",
            f"{name}={environment[name]} makes the OpenACC runtime take CUPTI, so gputime leaves it "
            "out of the program's environment.",
            f"To silence this, run `{unset_command(name)}`.",
        )
        for name in TIMING_VARIABLES
        if environment.get(name, "0") not in ("", "0")
    }
