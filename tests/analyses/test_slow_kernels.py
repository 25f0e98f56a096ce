"""The findings about a busy GPU, on made-up steps and on real recordings. Times are in microseconds."""

import pytest

from gputime.frameworks import slow_kernels
from gputime.frameworks.framework import KernelKind
from gputime.model.kernel_kinds import kernel_kind
from gputime.units import format_time_range
from tests.profiles import MS, RECORDINGS, SHARED, call, kernel, needs_shared, span
from tests.staging import US

H100, V100 = ("NVIDIA H100 80GB HBM3", 9), ("Tesla V100-SXM2-16GB", 7)
FAST = "nvjet_sm90_tst_256x128_64x4_1x2_h_bz_coopA_NNT"
FP32 = "sm80_xmma_gemm_f32f32_f32f32_f32_tn_n_tilesize64x64x8_stage3_ffma_aligna4_alignc4_execute_kernel__5x_cublas"
TF32 = "void cutlass::Kernel2<cutlass_80_tensorop_s1688gemm_128x128_16x5_nt_align4>(Params)"
ODD = "void cutlass::Kernel2<cutlass_75_tensorop_bf16_s1688gemm_bf16_128x128_tn_align1>(Params)"
CONVOLUTION = "sm90_xmma_fprop_implicit_gemm_f32f32_tf32f32_f32_nhwckrsc_nhwc_tilesize256x64x32"
TO_NHWC = "void cudnn::engines_precompiled::nchwToNhwcKernel<float, float>(Params)"
SOFTMAX = "void (anonymous namespace)::softmax_warp_forward<float, float, float, 10, false, false>(float*)"
LOG_SOFTMAX = SOFTMAX.replace("10, false", "10, true")
TOP_K = "void at::native::sbtopk::gatherTopK<float>(Info)"
ADD, MUL, EXP = (
    f"void at::native::vectorized_elementwise_kernel<4, {each}>(int)"
    for each in ("Add", "Mul", "Exp")
)
ADAM = [
    (f"void at::native::multi_tensor_apply_kernel<{each}>()", 200)
    for each in ("Lerp", "Sqrt", "Div", "Add")
]


def steps(*work, gpu=H100, launch_us=5, inputs=None):
    """Ten steps, in each of which the CPU launches the work at that pace and then waits for it."""
    rows, now, id = [("devices", {"device": 0, "name": gpu[0], "compute_major": gpu[1]})], 0, 0
    for _ in range(10):
        start, free = now, now
        for name, us in work:
            id, begins = id + 1, max(free, now + 5 * US)
            rows += [
                call(now, now + 4 * US, correlation=id),
                kernel(begins, begins + us * US, name, id),
            ]
            if inputs and name in inputs:
                rows.append(
                    span(
                        now - 1, now + 4 * US + 1, "aten::mm", kind="operator", inputs=inputs[name]
                    )
                )
            now, free = now + launch_us * US, begins + us * US
        rows += [
            call(now, max(now, free) + 5 * US, "cudaDeviceSynchronize"),
            span(start, max(now, free) + 5 * US),
        ]
        now = max(now, free) + 6 * US
    return rows


FLAWED = {
    "no_tensor_cores": ([(FP32, 1000), (FAST, 3000)], 1000),
    "unaligned_matmul": ([(FAST, 3000), (ODD, 1000)], 1000),
    "layout_conversions": ([(TO_NHWC, 1000), (CONVOLUTION, 3000)], 1000),
    "unfused_attention": (
        [(FAST, 100), (MUL, 200), (SOFTMAX, 600), (FAST, 100), (TF32, 3000)],
        1000,
    ),
    "unfused_elementwise": ([(FAST, 3000), (ADD, 300), (MUL, 300), (EXP, 400)], 1000),
}
HEALTHY = {
    "TF32 is allowed, and one shape is faster without": steps((TF32, 3000), (FP32, 1000)),
    "a GPU without tensor cores": steps((FP32, 4000), gpu=("NVIDIA GeForce GTX 1660", 7)),
    "an unknown GPU": steps(("volta_sgemm_128x64_nn", 4000), gpu=(None, None)),
    "a product with a vector": steps(("void gemv2T_kernel_val<int, float, float>(cublasGemvParams)", 4000)),
    "the user's own sgemm": steps(("my_sgemm_kernel(float*)", 4000)),
    "doubles": steps(("void cutlass::Kernel2<cutlass_80_tensorop_d884gemm_64x32_16x4_nn_align1>(P)", 4000)),
    "only the input is converted": steps((TO_NHWC, 100), (CONVOLUTION, 3900)),
    "a loss": steps((FAST, 500), (LOG_SOFTMAX, 3000), (FAST, 500)),
    "a router": steps((FAST, 500), (SOFTMAX, 2000), (TOP_K, 1000), (FAST, 500)),
    "a small softmax": steps((FAST, 2000), (SOFTMAX, 30), (FAST, 2000)),
    "one operation on many tensors": steps((FAST, 2000), *[(ADD, 400)] * 5),
    "one pass and its statistics": steps((FAST, 2000), (ADD, 2000), (MUL, 10), (EXP, 10)),
    "compiled code": steps((FAST, 1000), *[(f"triton_poi_fused_add_{each}", 1000) for each in range(3)]),
    "a fused optimizer": steps((FAST, 2000), *[("void at::native::multi_tensor_apply_kernel<FusedAdam>()", 500)] * 4),
}  # fmt: skip


@pytest.mark.parametrize("id", FLAWED)
def test_each_rule_fires_alone_with_a_range_that_its_kernels_allow(make, id):
    work, slow_us = FLAWED[id]
    made = make(steps(*work))

    (finding,) = made.report["findings"]
    step_ns, (low, high) = made.report["step"]["mean_ns"], finding["step_after_fix_ns"]
    assert (finding["id"], finding["evidence"]["kernel_ns"]) == (
        id,
        slow_us * US * finding["steps"],
    )
    assert (
        0.93 * (step_ns - slow_us * US - 20 * US)
        < low
        < step_ns - finding["at_stake_ns"] / finding["steps"]
        < high
        < step_ns
    )
    assert any(line.startswith(f"{format_time_range(low, high):>14}  ") for line in made.lines())
    example = finding["example"]
    assert made.value(f"SELECT name FROM kernels WHERE start_ns = {example['start_ns']}") not in (
        FAST,
        CONVOLUTION,
    )


@pytest.mark.parametrize("case", HEALTHY)
def test_look_alikes_get_no_finding(make, case):
    assert make(HEALTHY[case]).findings == {}


def test_faster_kernels_gain_nothing_while_the_gpu_waits_for_the_cpu(make):
    work = [(FP32, 60), (FAST, 10)] * 30

    assert list(make(steps(*work)).findings) == ["no_tensor_cores"]
    assert list(make(steps(*work, launch_us=70)).findings) == ["launch_bound"]


def test_the_cpu_is_a_floor_under_the_projection(make):
    made = make(steps(*[(FP32, 100)] * 40, launch_us=70))

    finding = made.findings["no_tensor_cores"]
    # At least the 1.2 ms that the CPU waits now. At most 2.6 ms, if a profiler has doubled the CPU's time.
    assert finding["at_stake_ns"] / finding["steps"] == pytest.approx(1900 * US, rel=0.05)


def test_a_range_that_is_too_wide_is_not_given(make):
    finding = make(steps((FP32, 4000))).findings["no_tensor_cores"]

    assert finding["step_after_fix_ns"] is None
    assert finding["at_stake_ns"] > 2 * MS * finding["steps"]


@pytest.mark.parametrize(
    ("gpu", "name", "words"),
    [
        (H100, FP32, 'set_float32_matmul_precision("high")'),
        (("NVIDIA GeForce RTX 4090", 8), "ampere_sgemm_128x64_tn", "torch.bfloat16"),
        (V100, "volta_sgemm_128x64_tn", "GradScaler"),
        (H100, "cudnn_ampere_scudnn_128x64_relu_small_nn_v1", "cudnn.allow_tf32"),
    ],
)
def test_the_advice_fits_the_gpu_and_says_that_precision_changes(make, gpu, name, words):
    fix = make(steps((name, 2000), (ADD, 2000), gpu=gpu)).findings["no_tensor_cores"]["fix"]

    assert words in fix
    assert "bits of mantissa" in fix


def test_the_advice_fits_the_framework(make):
    def fix(*others):
        return make(steps((FP32, 2000), *others)).findings["no_tensor_cores"]["fix"]

    assert "CUPY_TF32=1" in fix(("cupy_add__float32_float32_float32", 10))
    assert "cublasSetMathMode" in fix()


def test_the_odd_dimension_is_named_though_the_batch_is_odd_too(make):
    inputs = {
        FAST: "bfloat16[4095,768], bfloat16[768,768]",
        ODD: "bfloat16[4095,768], bfloat16[768,50257]",
    }
    finding = make(steps((FAST, 3000), (ODD, 1000), inputs=inputs)).findings["unaligned_matmul"]

    assert "the dimension 50,257 is not a multiple of 8" in finding["message"]
    assert finding["fix"].startswith("Pad it to 50,304")


def test_an_unfused_optimizer_is_its_own_finding(make):
    (finding,) = make(steps((FAST, 3000), *ADAM)).report["findings"]

    assert (finding["id"], finding["cause"]) == ("unfused_elementwise", "optimizer")
    assert "fused=True" in finding["fix"]


def test_attention_claims_its_own_kernels(make):
    work = (ODD, 400), (MUL, 500), (ADD, 500), (EXP, 500), (SOFTMAX, 500), (ODD, 400), (TF32, 2000)

    assert list(make(steps(*work)).findings) == ["unfused_attention"]


@pytest.mark.parametrize(
    ("name", "alignment"),
    [
        (ODD, (1, 2)),
        ("cutlass_80_tensorop_bf16_s16816gemm_bf16_256x128_64x3_tn_align2", (2, 2)),
        ("cutlass_80_wmma_tensorop_h161616gemm_32x32_32x1_nn_align4", (4, 2)),
        ("cutlass_80_tensorop_s1688gemm_128x64_32x6_nt_align1", (1, 4)),
        ("cutlass_80_tensorop_bf16_s16816gemm_relu_bf16_64x64_64x6_tn_align8", None),
        ("cutlass_80_simt_sgemm_256x128_8x4_nt_align1", None),
        (TF32, None),
        (FP32, None),
    ],
)
def test_alignment_is_read_from_the_name(name, alignment):
    assert slow_kernels.poor_alignment(name) == alignment


def test_kinds_of_kernels_that_only_look_like_products():
    assert kernel_kind("void fbgemm_gpu::permute_2D_data_kernel<int>(int)") == KernelKind.OTHER
    assert (
        kernel_kind("void implicit_convolve_sgemm<float, float, 128>(int)")
        == KernelKind.CONVOLUTION
    )


@pytest.mark.parametrize(
    ("recording", "id", "layer", "words"),
    [
        (
            "llama_train",
            "unfused_attention",
            "self_attn (LlamaAttention)",
            'attn_implementation="sdpa"',
        ),
        ("resnet", "layout_conversions", "BatchNorm2d", "torch.channels_last"),
        ("stencil", "unfused_elementwise", None, "@cupy.fuse()"),
    ],
)
def test_real_flaws_are_found_in_their_layers(load, recording, id, layer, words):
    finding = load(RECORDINGS / f"{recording}.zip").findings[id]

    assert finding["evidence"]["layer"] == layer
    assert words in finding["fix"]


@pytest.mark.parametrize(
    "recording", ["planted_graph", "planted_flax", "llama_generate", "fourier", "softmax"]
)
def test_real_programs_without_these_flaws_are_not_told_of_them(load, recording):
    assert not load(RECORDINGS / f"{recording}.zip").findings.keys() & {*FLAWED, "memory_growth"}


def test_the_mended_loader_lies_in_the_projected_range(load):
    low, high = load(RECORDINGS / "stall_workers.zip").findings["idle_gaps"]["step_after_fix_ns"]

    assert (
        low
        <= load(RECORDINGS / "stall_workers_fixed.zip").report["step"]["mean_ns"]
        <= high
        <= 2 * low
    )


@needs_shared
@pytest.mark.parametrize(
    ("file", "ids"),
    [
        ("kineto/ns-resolution.json.gz", ["no_tensor_cores"]),
        ("serving/qwen-with-stacks.json.gz", ["unfused_elementwise"]),
        ("kineto/cuda-graph-manual-capture.json", []),
        ("nvprof-db/v16-nccl-multigpu.nvvp", []),  # NCCL's set-up allocates and frees
        (
            "nvprof-db/v12-pyprof-nvtx.sql",
            ["needless_sync"],
        ),  # its loop over the gradients is no step
    ],
)
def test_other_peoples_files(load, file, ids):
    assert list(load(SHARED / file).findings) == ids


@pytest.mark.parametrize(
    ("low", "high", "text"),
    [
        (30.9e6, 44.1e6, "30 to 45 ms"),
        (0.955e6, 1.21e6, "0.95 to 1.3 ms"),
        (81.5e6, 101.5e6, "81 to 102 ms"),
        (223e3, 301e3, "220 to 310 µs"),
    ],
)
def test_a_range_is_rounded_outwards(low, high, text):
    assert format_time_range(low, high) == text
