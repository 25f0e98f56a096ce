from contextlib import nullcontext

import pytest

from tests.staging import Stage

ALL_REDUCE = "ncclDevKernel_AllReduce_Sum_f32_RING_LL"


def training(count, us, where=lambda stage: nullcontext()):
    stage = Stage()
    for _ in range(10):
        with stage.range("step"):
            with stage.layer("Model", 1):
                stage.forward()
            with stage.at(20), stage.frame(kind="backward", function="MmBackward0"):
                stage.launch("gradient", 3000)
            with where(stage):
                for _ in range(count):
                    stage.launch(ALL_REDUCE, us, line=25)
            stage.update()
    return stage.rows


@pytest.mark.parametrize(
    ("count", "us", "expected"), [(4, 700, "exposed_communication"), (60, 30, "small_collectives")]
)
def test_gradients_that_are_reduced_by_hand_are_a_finding(make, count, us, expected):
    finding = make(training(count, us)).report["findings"][0]

    assert (finding["id"], finding["place"]) == (expected, "train.py:25")
    assert finding["evidence"]["collectives"] == count * finding["steps"]


@pytest.mark.parametrize(
    "rows",
    [
        training(1, 3000),
        training(4, 700, lambda stage: stage.layer("RowParallelLinear", 2)),
        training(4, 700, lambda stage: stage.frame(kind="backward", function="AccumulateGrad")),
    ],
    ids=["the loss", "tensor parallel", "in the backward pass"],
)
def test_collectives_that_cannot_be_moved_are_none(make, rows):
    assert not make(rows).findings.keys() & {"exposed_communication", "small_collectives"}
