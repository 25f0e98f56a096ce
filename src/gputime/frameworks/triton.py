"""Triton. Its kernels have the names of the user's functions, so they count as the user's."""

from gputime.frameworks.framework import Chore, ChoreFrames, Framework

FRAMEWORK = Framework(
    "Triton",
    packages="triton",
    code_runners=r"triton.runtime.",
    autotuner_frames=r"triton.runtime.autotuner\.py:.*_bench$",
    chores=(
        ChoreFrames(
            Chore.COMPILING,
            "Triton",
            r"triton/compiler/compiler\.py:compile$|triton/runtime/(build\.py:|autotuner\.py:.*_bench$)",
        ),
    ),
)
