"""Triton. Its kernels have the names of the user's functions, so they count as the user's."""

from gputime.frameworks.framework import Framework

FRAMEWORK = Framework(
    "Triton",
    packages="triton",
    code_runners=r"triton.runtime.",
    autotuner_frames=r"triton.runtime.autotuner\.py:.*_bench$",
)
